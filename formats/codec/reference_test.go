package codec_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
)

// A reference is what another implementation made of an input: a digest for each
// type converted to. scripts/fixtures/codec.py records them.
type reference struct {
	Type, Input, Reference string
	SHA256                 map[string]string
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func references(t *testing.T) (all []reference) {
	t.Helper()
	if err := json.Unmarshal(readFile(t, "testdata/references.json"), &all); err != nil {
		t.Fatal(err)
	}
	return all
}

func TestEveryTypeEqualsItsReference(t *testing.T) {
	inputs := map[string][]byte{"awkward.bin": readFile(t, "testdata/awkward.bin")}
	for word := range 1 << 16 {
		inputs["every word"] = binary.LittleEndian.AppendUint16(inputs["every word"], uint16(word))
	}
	all := references(t)
	for _, from := range realTypes() {
		t.Run(from.Name, func(t *testing.T) {
			own := slices.DeleteFunc(slices.Clone(all), func(r reference) bool { return r.Type != from.Name })
			if len(own) == 0 {
				t.Fatal("no reference: add one to scripts/fixtures/codec.py")
			}
			for _, want := range own {
				src := inputs[want.Input]
				checkDigests(t, from, src[:len(src)-len(src)%from.BlockBytes], want)
			}
		})
	}
}

func checkDigests(t *testing.T, from *codec.Type, src []byte, want reference) {
	t.Helper()
	for level := range cpulevel.Each() {
		for _, to := range floatTypes {
			if to != from && fmt.Sprintf("%x", sha256.Sum256(convert(to, from, src))) != want.SHA256[to.Name] {
				t.Errorf("%s to %s, %v: differs from %s", want.Input, to.Name, level, want.Reference)
			}
		}
	}
}

// The products are those of x86's MULSS, by the table of NaN results in Intel's manual.
func TestScaleRoundsOnceAndPicksNaNsAsX86Does(t *testing.T) {
	for _, c := range []struct{ value, factor, want uint32 }{
		{0x3F80_0001, 0x3FC0_0000, 0x3FC0_0002}, // a tie, to even
		{0x0080_0001, 0x3F00_0000, 0x0040_0000}, // into the subnormals
		{0x7F7F_FFFF, 0xC000_0000, 0xFF80_0000}, // overflow
		{0x0000_0000, 0xBF80_0000, 0x8000_0000},
		{0x0000_0000, 0x7F80_0000, 0xFFC0_0000},
		{0x7F80_0000, 0x0000_0000, 0xFFC0_0000},
		{0x7F80_0001, 0xBF80_0000, 0x7FC0_0001},
		{0xBF80_0000, 0x7F80_0002, 0x7FC0_0002},
		{0x7FC0_0001, 0xFF80_0002, 0x7FC0_0001}, // arm64 would prefer the signalling one
	} {
		for level := range cpulevel.Each() {
			values := slices.Repeat([]float32{math.Float32frombits(c.value)}, 33)
			codec.Scale(values, math.Float32frombits(c.factor))
			for i, v := range values {
				if got := math.Float32bits(v); got != c.want {
					t.Fatalf("%v: %08x * %08x at %d is %08x, want %08x", level, c.value, c.factor, i, got, c.want)
				}
			}
		}
	}
}
