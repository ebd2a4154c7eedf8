package imatrix

import (
	"maps"
	"testing"
)

func TestEntriesFollowTheirLayers(t *testing.T) {
	head, first, second := new(Entry), new(Entry), new(Entry)
	m := &Matrix{entries: map[string]*Entry{"output.weight": head, "blk.0.w": first, "blk.1.w": second}}
	want := map[string]*Entry{"output.weight": head, "blk.0.w": second, "blk.1.w": second, "blk.2.w": first}
	for drafting := range 2 {
		if got := m.WithLayers([]int{1, 1, 0}, 2+drafting, drafting); !maps.Equal(got.entries, want) {
			t.Errorf("with %d drafting layers: got %v, want %v", drafting, got.entries, want)
		}
	}
	if m.WithLayers([]int{0, 2}, 3, 0) != m {
		t.Error("a matrix that was measured on the result has been changed")
	}
}
