package blob

import (
	"bytes"
	"errors"
	"testing"
)

func TestEqualSeesADifferenceInAnyChunk(t *testing.T) {
	data, _ := summedSample(2*MaxFill + 3)
	for _, at := range []int{0, MaxFill - 1, MaxFill, len(data) - 1} {
		other := bytes.Clone(data)
		other[at]++
		if same, err := Equal(Bytes(data), &meteredBlob{Blob: Bytes(other)}); same || err != nil {
			t.Errorf("a difference at byte %d: same is %v (error: %v)", at, same, err)
		}
	}
	if same, _ := Equal(Bytes(data[:10]), Bytes(data[:11])); same {
		t.Error("a blob equals a longer one")
	}
	if same, err := Equal(Bytes(data), &meteredBlob{Blob: Bytes(data)}); !same || err != nil {
		t.Errorf("the same bytes: same is %v (error: %v)", same, err)
	}
}

func TestABlobThatFailsEqualsNothing(t *testing.T) {
	failing := &meteredBlob{Blob: Zeros(8)}
	failing.failing.Store(true)
	for _, pair := range [][2]Blob{{failing, Zeros(8)}, {Zeros(8), failing}} {
		if same, err := Equal(pair[0], pair[1]); same || !errors.Is(err, ErrChanged) {
			t.Errorf("same is %v, with the error %v", same, err)
		}
	}
}
