package tensor_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

func opaque(name string, shape ...int64) *tensor.Tensor {
	return tensor.Opaque(name, "", shape, blob.Zeros(0), errors.New("unknown"))
}

func TestNewContainerHoldsToItsLimits(t *testing.T) {
	ones := slices.Repeat([]int64{1}, tensor.MaxRank)
	longest := strings.Repeat("n", tensor.MaxNameBytes)
	for i, c := range []struct {
		tensors []*tensor.Tensor
		refusal string
	}{
		{[]*tensor.Tensor{opaque(longest, ones...), opaque("empty", 0, tensor.MaxElements)}, ""},
		{[]*tensor.Tensor{opaque("a", tensor.MaxElements-1), opaque("b", 1)}, ""},
		{[]*tensor.Tensor{opaque("a", tensor.MaxElements), opaque("b", 1)}, "too large together"},
		{[]*tensor.Tensor{opaque("a", 2, tensor.MaxElements/2+1)}, "is too large"},
		{[]*tensor.Tensor{opaque("a", 0, 2, tensor.MaxElements)}, "is too large"},
		{[]*tensor.Tensor{opaque("a", -1)}, "negative"},
		{[]*tensor.Tensor{opaque("a", append(ones, 1)...)}, "rank 65"},
		{[]*tensor.Tensor{opaque(longest + "n")}, "name is longer"},
		{[]*tensor.Tensor{opaque("a"), opaque("a")}, "duplicate"},
		{[]*tensor.Tensor{tensor.New("a", codec.F32, []int64{2}, blob.Zeros(4))}, "takes 8"},
	} {
		_, err := tensor.NewContainer(tensor.Container{Tensors: c.tensors})
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("case %d: want %q, got %v", i, c.refusal, err)
		}
	}
}

func names(c *tensor.Container) string {
	var all []string
	for _, t := range c.Tensors {
		if t.MemberOf != nil {
			all = append(all, t.MemberOf.Name+"/"+t.Name)
		} else {
			all = append(all, t.Name)
		}
	}
	return strings.Join(all, " ")
}

func TestUngroupingRestoresTheOrderOfTheFile(t *testing.T) {
	stored := []*tensor.Tensor{opaque("a.scale"), opaque("b"), opaque("norm"), opaque("a.codes"), opaque("b.scale")}
	a, b := opaque("a"), opaque("b")
	a.Members, b.Members = []*tensor.Tensor{stored[3], stored[0]}, []*tensor.Tensor{stored[1], stored[4]}
	want := func(wanted string) func(*tensor.Container, error) *tensor.Container {
		return func(c *tensor.Container, err error) *tensor.Container {
			t.Helper()
			if err != nil || names(c) != wanted {
				t.Fatalf("got %s, %v; want %s", names(c), err, wanted)
			}
			return c
		}
	}
	c := want("a.scale b norm a.codes b.scale")(tensor.NewContainer(tensor.Container{Tensors: stored}))
	grouped := want("a b norm")(c.Grouped([]*tensor.Tensor{b, a}))
	want("a/a.scale b/b norm a/a.codes b/b.scale")(grouped.Stored())
	want("a b/b norm b/b.scale")(grouped.Ungroup(func(t *tensor.Tensor) bool { return t == b }))
	extended := want("a b norm new")(grouped.With(c.Metadata, append(slices.Clone(grouped.Tensors), opaque("new"))))
	want("a/a.scale b/b norm new a/a.codes b/b.scale")(extended.Stored())
}

func TestValuesLoseNothing(t *testing.T) {
	for stored, want := range map[*codec.Type]*codec.Type{
		codec.F64: codec.F64, codec.F16: codec.F32, codec.F8E4M3: codec.F32, codec.I64: codec.I64, codec.C64: codec.C64,
	} {
		values, err := tensor.New("w", stored, []int64{2, 3}, blob.Zeros(stored.Size(6))).Values()
		if err != nil || values.Type != want || values.Size() != want.Size(6) {
			t.Errorf("%s gives %v, %v", stored.Name, values, err)
		}
	}
}

func TestRawIsCompleteOnlyWithoutRulesAndOtherData(t *testing.T) {
	plain, withRules, withScales := opaque("a"), opaque("a"), opaque("a")
	withRules.Layout = tensor.LayoutBigEndian
	withScales.Extra = []blob.Blob{blob.Zeros(4)}
	if !plain.RawIsComplete() || withRules.RawIsComplete() || withScales.RawIsComplete() {
		t.Errorf("got %v, %v and %v", plain.RawIsComplete(), withRules.RawIsComplete(), withScales.RawIsComplete())
	}
}

func TestATensorRecordsOnlyAnotherTypeThatItReplaces(t *testing.T) {
	placed := vector(codec.F32, 1).InPlaceOf("Q8_0")
	for dtype, want := range map[string]string{"F16": "F16", "F32": "", "": "unknown"} {
		if got := placed.InPlaceOf(dtype).Replaces; got != want || placed.Replaces != "Q8_0" {
			t.Errorf("in place of %q it replaces %q, and its original %q", dtype, got, placed.Replaces)
		}
	}
}
