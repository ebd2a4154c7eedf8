package source_test

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"modelfs/formats/source"
)

func TestMemoryListsFoldersOnce(t *testing.T) {
	store := source.Memory{"b": nil, "a/x": nil, "a/y": nil}
	for name, want := range map[string][]source.Entry{
		".":  {{Name: "a", IsDir: true}, {Name: "b"}},
		"a/": {{Name: "x"}, {Name: "y"}},
	} {
		if got, err := store.List(name); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
	if _, err := store.List("c"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent folder gave %v", err)
	}
	if got, err := source.Memory(nil).List("."); got != nil || err != nil {
		t.Errorf("the empty store gave %v, %v", got, err)
	}
}
