package codec_test

import (
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"unsafe"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
	"modelfs/internal/kerneltest"
)

var floatTypes = []*codec.Type{codec.F32, codec.F16, codec.BF16}

// realTypes returns every type that decodes.
func realTypes() []*codec.Type {
	return slices.DeleteFunc(codec.All(), func(t *codec.Type) bool { return t.Class == codec.Complex })
}

func convert(to, from *codec.Type, src []byte) []byte {
	dst := make([]byte, len(src)/from.BlockBytes*from.BlockLen*to.BlockBytes)
	codec.Convert(to, from, dst, src)
	return dst
}

// The counts straddle a kernel's step and Convert's tile. Against the end of a
// page, most of them also leave the source unaligned.
var blockCounts = []int{0, 1, 2, 3, 31, 32, 33, 65, 1024, 2501}

func TestKernelsEqualPortableCodeAndStayInBounds(t *testing.T) {
	for _, from := range realTypes() {
		t.Run(from.Name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			for _, blocks := range blockCounts {
				blocks = min(blocks, 1<<17/from.BlockLen)
				for _, edge := range guardpage.Edges {
					src := guardpage.Copy(t, kerneltest.AwkwardBytes(random, blocks*from.BlockBytes), edge)
					for _, to := range floatTypes {
						dst := guardpage.Alloc(t, blocks*from.BlockLen*to.BlockBytes, edge)
						kerneltest.SameAtEveryLevel(t, "to "+to.Name, dst, to.BlockBytes,
							func() { codec.Convert(to, from, dst, src) })
					}
				}
			}
		})
	}
}

// A mapped file that shrinks must cost its reader an error, not the process its life.
func TestAFaultInAKernelCanBeRecovered(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	for _, from := range realTypes() {
		size := int(from.Size(1024))
		cutShort := unsafe.Slice(&guardpage.Alloc(t, size/2, guardpage.End)[0], size)
		for level := range cpulevel.Each() {
			func() {
				defer func() {
					if _, faulted := recover().(interface{ Addr() uintptr }); !faulted {
						t.Errorf("%s, %v: no fault", from.Name, level)
					}
				}()
				from.Decode(make([]float32, 1024), cutShort)
			}()
		}
	}
}

func TestConvertNarrowsWhatDecodeGivesAtAnyAlignment(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, from := range realTypes() {
		blocks := 3000/from.BlockLen + 1
		src := kerneltest.AwkwardBytes(random, 1+blocks*from.BlockBytes)[1:]
		values := make([]float32, blocks*from.BlockLen)
		from.Decode(values, src)
		for _, to := range floatTypes {
			want := convert(to, codec.F32, codec.Bytes(values))
			if to == from {
				want = src
			}
			got := make([]byte, 1+len(want))[1:]
			codec.Convert(to, from, got, src)
			kerneltest.SameValues(t, from.Name+" to "+to.Name, got, want, to.BlockBytes)
		}
	}
}
