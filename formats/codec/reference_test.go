package codec_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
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
