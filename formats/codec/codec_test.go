package codec_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
)

func Example() {
	q8, _ := codec.ByName("Q8_0")
	block := make([]byte, q8.BlockBytes)
	copy(block, []byte{0x00, 0x38, 1, 2, 0xFD}) // a scale of 0.5, then signed bytes
	values := make([]float32, q8.BlockLen)
	q8.Decode(values, block)
	fmt.Println(values[:4])
	// Output: [0.5 1 -1.5 0]
}

func TestByNameFindsEachTypeAndNoOther(t *testing.T) {
	for _, want := range codec.All() {
		if got, ok := codec.ByName(want.Name); !ok || got != want {
			t.Errorf("ByName(%q) finds another row", want.Name)
		}
	}
	if got, ok := codec.ByName("q4_k"); ok {
		t.Errorf("q4_k names %s", got.Name)
	}
}

func TestSizeRoundsUpToWholeBlocks(t *testing.T) {
	q4k, _ := codec.ByName("Q4_K")
	for _, c := range []struct {
		t              *codec.Type
		elements, want int64
	}{{q4k, 0, 0}, {q4k, 1, 144}, {q4k, 256, 144}, {q4k, 257, 288}, {codec.F4, 3, 2}, {codec.F4, 1<<63 - 1, 1 << 62}} {
		if got := c.t.Size(c.elements); got != c.want {
			t.Errorf("%d of %s take %d bytes, want %d", c.elements, c.t.Name, got, c.want)
		}
	}
}

// Kernels trust their lengths, so these checks are all that keeps them in bounds.
func TestMisusePanics(t *testing.T) {
	q8, _ := codec.ByName("Q8_0")
	for name, misuse := range map[string]func(){
		"short source":  func() { q8.Decode(make([]float32, 64), make([]byte, 34)) },
		"long source":   func() { q8.Decode(make([]float32, 32), make([]byte, 68)) },
		"partial block": func() { q8.Decode(make([]float32, 33), make([]byte, 34)) },
		"complex":       func() { codec.C64.Decode(make([]float32, 1), make([]byte, 8)) },
		"short output":  func() { codec.Convert(codec.F16, q8, make([]byte, 32), make([]byte, 34)) },
		"partial value": func() { codec.Convert(codec.F16, q8, make([]byte, 65), make([]byte, 34)) },
		"to an integer": func() { codec.Convert(codec.I16, q8, make([]byte, 64), make([]byte, 34)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if message, _ := recover().(string); !strings.HasPrefix(message, "codec: ") {
					t.Errorf("panicked with %q, want the package's own message", message)
				}
			}()
			misuse()
		})
	}
}

func TestNothingAllocatesOrMovesABufferToTheHeap(t *testing.T) {
	for level := range cpulevel.Each() {
		for _, from := range realTypes() {
			allocations := testing.AllocsPerRun(1, func() {
				var src [256 * 8]byte
				var values [256]float32
				stored := src[:from.Size(256)]
				from.Decode(values[:], stored)

				for _, to := range floatTypes {
					codec.Convert(to, from, codec.Bytes(values[:])[:256*to.BlockBytes], stored)
				}
			})
			if allocations != 0 {
				t.Errorf("%s, %v: %v allocations", from.Name, level, allocations)
			}
		}
	}
}

func TestDocsListEveryType(t *testing.T) {
	var want []string
	for _, ty := range codec.All() {
		want = append(want, fmt.Sprintf("`%s` %d/%d", ty.Name, ty.BlockLen, ty.BlockBytes))
	}
	docs := string(readFile(t, "../../docs/reference/formats.md"))
	listed := regexp.MustCompile("`\\w+` \\d+/\\d+").FindAllString(docs, -1)
	slices.Sort(want)
	slices.Sort(listed)
	if !slices.Equal(listed, want) {
		t.Errorf("docs/reference/formats.md lists\n%s\nbut the types are\n%s", listed, want)
	}
}
