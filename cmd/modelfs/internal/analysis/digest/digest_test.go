package digest_test

import (
	"testing"

	"modelfs/cmd/modelfs/internal/analysis/digest"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

type noProgress struct{}

func (noProgress) Add(int64) {}

// The digests are those that Python's hashlib gives for the definition in docs/reference/commands.md.
func TestDigestsNeverChange(t *testing.T) {
	ramp := make([]float32, 300_000)
	for i := range ramp {
		ramp[i] = float32(i)
	}
	tensors := []*tensor.Tensor{
		tensor.New("ramp", codec.F32, []int64{3, 100_000}, blob.Bytes(codec.Bytes(ramp))),
		tensor.New("large", codec.U64, nil, blob.Bytes("\xff\xff\xff\xff\xff\xff\xff\xff")),
	}
	for byValue, want := range map[bool]string{
		false: "d5703a68fb3c06b892f6d65626881039bd2522ba6c1be2dd0b0facb9424127e9",
		true:  "4cb49aa88bbe8994720c9d16e24c6778b6f56ce777a61ed954106f02c29b43c2",
	} {
		if got, _ := digest.Model(digest.Tensors(noProgress{}, tensors, byValue)); got.String() != want {
			t.Errorf("by value %v: got %v, want %s", byValue, got, want)
		}
	}
}
