package compare_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/digest"
	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/verify"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

type meter struct{ atomic.Int64 }

func (m *meter) Add(bytes int64) { m.Int64.Add(bytes) }

var errRead = errors.New("bad sector")

func failing(size int64) blob.Blob {
	return blob.Computed(size, 1, func([]byte, int64, *blob.Loans) error { return errRead })
}

func plain(values ...float32) *tensor.Tensor {
	return tensor.New("w", codec.F32, []int64{int64(len(values))}, blob.Bytes(codec.Bytes(values)))
}

// encoded returns a tensor whose stored form is made up, and which decodes to one value.
func encoded(value float32, layout, raw string, extra ...string) *tensor.Tensor {
	t := plain(value)
	t.DType, t.Layout, t.Raw = "CODES", layout, blob.Bytes(raw)
	for _, part := range extra {
		t.Extra = append(t.Extra, blob.Bytes(part))
	}
	return t
}

func opaque(typeID uint32, raw string, extra ...blob.Blob) *tensor.Tensor {
	t := tensor.Opaque("w", "", []int64{1}, blob.Bytes(raw), errors.New("unknown"))
	t.Attrs.Set("type_id", meta.Of(typeID))
	t.Extra = extra
	return t
}

func measure(t *testing.T, pairs ...*compare.Pair) {
	t.Helper()
	var progress meter
	total := compare.TotalBytes(pairs)
	compare.Measure(&progress, pairs)
	if progress.Load() != total {
		t.Errorf("the progress ends at %d of %d", progress.Load(), total)
	}
}

// Whatever makes diff look at the values must also change the hash.
func TestAllThatDeterminesValuesCounts(t *testing.T) {
	base := encoded(1, "g32", "ab", "cd", "e")
	otherType := encoded(2, "g32", "ab", "cd", "e")
	otherType.DType = "CODEZ"
	cases := []struct {
		name       string
		a, b       *tensor.Tensor
		status     compare.Status
		storedSame bool
	}{
		{"no decoding", base, encoded(1, "g32", "ab", "cd", "e").DecodeFrom(codec.F32, failing(4)), compare.Same, true},
		{"dtype", base, otherType, compare.Changed, false},
		{"layout", base, encoded(2, "g64", "ab", "cd", "e"), compare.Changed, false},
		{"raw", base, encoded(2, "g32", "aB", "cd", "e"), compare.Changed, false},
		{"extra", base, encoded(2, "g32", "ab", "cd", "E"), compare.Changed, false},
		{"where extra is cut", base, encoded(2, "g32", "ab", "c", "de"), compare.Changed, false},
		{"equal values stored otherwise", base, plain(1), compare.Same, false},
		{"empty", plain(), tensor.New("w", codec.I8, []int64{0}, blob.Zeros(0)), compare.Same, false},
		{"opaque", opaque(99, "ab"), opaque(99, "ab"), compare.Same, true},
		{"opaque bytes", opaque(99, "ab"), opaque(99, "aB"), compare.Changed, false},
		{"opaque type", opaque(99, "ab"), opaque(98, "ab"), compare.Changed, false},
		{"opaque extra", opaque(99, "ab", blob.Bytes("c")), opaque(99, "ab", blob.Bytes("C")), compare.Changed, false},
		{"opaque against plain", opaque(99, "\x00\x00\x00\x00"), plain(0), compare.Changed, false},
	}
	for _, c := range cases {
		p := &compare.Pair{A: c.a, B: c.b}
		measure(t, p)
		if p.Status != c.status {
			t.Errorf("%s: the status is %s, want %s", c.name, p.Status, c.status)
		}
		if p.Undecodable != nil && p.Within(1e300) != (c.status == compare.Same) {
			t.Errorf("%s: a tolerance decides for a pair without figures", c.name)
		}
		sums := digest.Tensors(new(meter), []*tensor.Tensor{c.a, c.b}, false)
		if (sums[0].Sum == sums[1].Sum) != c.storedSame {
			t.Errorf("%s: the digests are %v and %v", c.name, sums[0].Sum, sums[1].Sum)
		}
		sums = digest.Tensors(new(meter), []*tensor.Tensor{c.a, c.b}, true)
		if sums[1].Err == nil && (sums[0].Sum == sums[1].Sum) != (c.status == compare.Same) {
			t.Errorf("%s: the digests by value are %v and %v", c.name, sums[0].Sum, sums[1].Sum)
		}
	}
}

func TestALateChangeIsMeasuredAgainstTheWholeTensor(t *testing.T) {
	const n = 16 * pieces.ValueStep
	values := slices.Repeat([]float32{1}, n)
	changed := slices.Clone(values)
	changed[n-2] = 1 + 0.5
	p := &compare.Pair{A: plain(values...), B: plain(changed...)}
	measure(t, p)
	f := p.Figures()
	if math.Abs(f.RelL2*f.RelL2*n-0.25) > 1e-12 || f.MaxAt != n-2 || f.Share != 1.0/n {
		t.Errorf("got %+v", f)
	}
}

func TestAnUnreadableTensorLeavesTheOthers(t *testing.T) {
	bad := tensor.New("bad", codec.F32, []int64{1}, failing(4))
	pairs := []*compare.Pair{{A: bad, B: plain(1)}, {A: encoded(1, "", "a"), B: bad}, {A: plain(1), B: plain(2)}}
	measure(t, pairs...)
	for _, p := range pairs[:2] {
		if p.Status != compare.Unreadable || !errors.Is(p.Err, errRead) || p.Within(1e300) {
			t.Errorf("got %+v", p)
		}
	}
	if pairs[2].Figures().RelL2 != 1 {
		t.Errorf("got %+v", pairs[2])
	}

	tensors := []*tensor.Tensor{bad, plain(3), opaque(99, "a", failing(1))}
	r := verify.Tensors(new(meter), new(tensor.Container), tensors)
	isSound := !r[1].Damaged() && r[1].Len == tensors[1].Elements()
	if !errors.Is(r[0].Err, errRead) || !isSound || !errors.Is(r[2].Err, errRead) {
		t.Errorf("verify gives %+v, %+v and %+v", r[0], r[1], r[2])
	}
	if _, ok := digest.Model(digest.Tensors(new(meter), tensors, false)); ok {
		t.Error("a model with an unreadable tensor has a digest")
	}
}

func TestMetadataSummaries(t *testing.T) {
	tokens := func(n int, edit ...int) meta.Value {
		words := make([]string, n)
		for i := range words {
			words[i] = fmt.Sprint("t", i)
			if slices.Contains(edit, i) {
				words[i] = "<new>"
			}
		}
		return meta.SliceOf(words)
	}
	template := strings.Repeat("{{ naïve }}\n", 100)
	cases := []struct {
		a, b meta.Value
		want string
	}{
		{meta.Of(1), meta.Of(2), "1 → 2"},
		{meta.Of(uint32(1)), meta.Of(int32(1)), "1 (u32) → 1 (i32)"},
		{tokens(2), tokens(1), `["t0", "t1"] → ["t0"]`},
		{tokens(3000), tokens(3000, 2047, 2999), `3000 entries, 2 changed, first [2047]: "t2047" → "<new>"`},
		{tokens(2048), tokens(2050), `2048 → 2050 entries, added from [2048]: "t2048"`},
		{tokens(99), tokens(0), `99 → 0 entries, removed from [0]: "t0"`},
		{
			meta.Of(template + "é"), meta.Of(template + "è!"),
			`1302 → 1303 bytes, from line 101: "… naïve }}\né" → "… naïve }}\nè!"`,
		},
	}
	for _, c := range cases {
		var a, b meta.Map
		a.Set("key", c.a)
		b.Set("key", c.b)
		a.Set("same", c.a)
		b.Set("same", c.a)
		if changes, err := compare.Metadata(a, b); err != nil || len(changes) != 1 || changes[0].Summary != c.want {
			t.Errorf("got %+v, %v; want %s", changes, err, c.want)
		}
	}
}
