package tensor_test

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

// vector returns a tensor of F32 or F64 values.
func vector(typ *codec.Type, values ...float64) *tensor.Tensor {
	var stored []byte
	for _, value := range values {
		if typ == codec.F32 {
			stored = append(stored, mt.LittleEndian(float32(value))...)
		} else {
			stored = append(stored, mt.LittleEndian(value)...)
		}
	}
	return tensor.New("w", typ, []int64{int64(len(values))}, blob.Bytes(stored))
}

func readCast(t *testing.T, from *tensor.Tensor, to *codec.Type) ([]byte, error) {
	t.Helper()
	cast, err := from.Cast(to)
	if err != nil {
		t.Fatal(err)
	}
	return blob.ReadAll(cast.Raw)
}

func TestOnlyFloatsCanBeAskedFor(t *testing.T) {
	for _, to := range []*codec.Type{codec.I32, codec.F64, codec.F8E4M3} {
		if _, err := vector(codec.F32, 1).As(to); err == nil {
			t.Errorf("As accepts %s", to.Name)
		}
		if _, err := vector(codec.F32, 1).Cast(to); err == nil {
			t.Errorf("Cast accepts %s", to.Name)
		}
	}
}

// By IEEE 754, a value rounds to an infinity from half a step above the largest finite one.
func TestCastRefusesJustWhatWouldBecomeInfinite(t *testing.T) {
	for _, c := range []struct {
		from, to       *codec.Type
		fits, tooLarge float64
	}{
		{codec.F32, codec.F16, 65519.996, 65520},
		{codec.F64, codec.F16, -65519, -1e300},
		{codec.F32, codec.BF16, 0x1.fefffep127, 0x1.ffp127},
		{codec.F64, codec.BF16, 0x1.fep127, 1e39},
		{codec.F64, codec.F32, math.MaxFloat32, 0x1.ffffffp127},
	} {
		const length = 41 // two steps of the scan, and a tail
		for at := range length {
			values := make([]float64, length)
			values[at] = c.tooLarge
			_, err := readCast(t, vector(c.from, values...), c.to)
			if want := fmt.Sprintf("at index %d,", at); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%g at %d as %s gives %v", c.tooLarge, at, c.to.Name, err)
			}
		}
		sound := vector(c.from, c.fits, math.Inf(1), math.NaN(), math.Inf(-1), 0)
		want, _ := sound.As(c.to)
		if got, err := readCast(t, sound, c.to); err != nil || !bytes.Equal(got, mt.Contents(t, want)) {
			t.Errorf("%g, Inf and NaN as %s give %x, %v", c.fits, c.to.Name, got, err)
		}
	}
}

func TestCastFindsAnOverflowAnywhereInALongRead(t *testing.T) {
	const length = 50_001
	for at := 0; at < length; at += 5000 {
		values := make([]float64, length)
		values[at] = 1e6
		_, err := readCast(t, vector(codec.F32, values...), codec.F16)
		if want := fmt.Sprintf("at index %d,", at); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("1e6 at %d gives %v", at, err)
		}
	}
}

func TestCastFindsAnOverflowInAnyBlock(t *testing.T) {
	q8, _ := codec.ByName("Q8_0")
	blocks := make([]byte, 3*q8.BlockBytes)
	last := blocks[2*q8.BlockBytes:]
	copy(last, []byte{0x00, 0x78, 1, 0xfe}) // the scale 32768, and the codes 1 and -2
	cast, err := tensor.New("w", q8, []int64{96}, blob.Bytes(blocks)).Cast(codec.F16)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := cast.Raw.ReadAt(make([]byte, 128), 0); err != nil {
		t.Errorf("the blocks before it give %v", err)
	}
	_, err = cast.Raw.ReadAt(make([]byte, 3), 129)
	if err == nil || !strings.Contains(err.Error(), `"w" has -65536 at index 65`) {
		t.Errorf("got %v", err)
	}
}

func TestAQuantizedTypeWithAnF32ScaleCanOverflowBF16(t *testing.T) {
	q8k, _ := codec.ByName("Q8_K")
	block := make([]byte, q8k.BlockBytes)
	copy(block, append(mt.LittleEndian(float32(math.MaxFloat32)), 1))
	if _, err := readCast(t, tensor.New("w", q8k, []int64{256}, blob.Bytes(block)), codec.BF16); err == nil {
		t.Error("the largest F32 became Inf")
	}
}

func TestCastOfATensorThatEndsInsideABlock(t *testing.T) {
	const oneAndTwo = 0x42 // F4 has two values in a byte, the first in its low half
	odd := tensor.New("w", codec.F4, []int64{3}, blob.Bytes{oneAndTwo, oneAndTwo})
	want := mt.LittleEndian([]uint16{0x3c00, 0x4000, 0x3c00})
	if got, err := readCast(t, odd, codec.F16); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %x, %v", got, err)
	}
}
