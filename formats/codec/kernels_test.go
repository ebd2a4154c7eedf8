package codec_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing"
	"unsafe"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
)

var floatTypes = []*codec.Type{codec.F32, codec.F16, codec.BF16}

// realTypes returns every type that decodes.
func realTypes() []*codec.Type {
	return slices.DeleteFunc(codec.All(), func(t *codec.Type) bool { return t.Class == codec.Complex })
}

// specialWords are zeros, subnormals, extremes, infinities, NaNs of both kinds and
// rounding ties, as a float16 or as either half of a float32.
var specialWords = []uint16{
	0x0000, 0x8000, 0x0001, 0x83FF, 0x7BFF, 0x7C00, 0xFC00, 0x7C01, 0xFD55, 0x7E00, 0xFE33,
	0x7F7F, 0x7F80, 0xFF80, 0x7F81, 0xFFC1, 0x7FFF, 0xFFFF, 0x1000, 0x3000, 0x477F,
}

// awkwardBytes returns random bytes in which many words are special, so that
// special scales meet each other and zero codes wherever a type keeps them.
func awkwardBytes(random *rand.Rand, size int) []byte {
	b := make([]byte, size+1)
	for i := 0; i < size; i += 2 {
		word := uint16(random.Uint32())
		if random.IntN(2) == 0 {
			word = specialWords[random.IntN(len(specialWords))]
		}
		binary.LittleEndian.PutUint16(b[i:], word)
	}
	return b[:size]
}

// sameValues fails the test at the first value, of so many bytes, that differs.
func sameValues(t *testing.T, what string, got, want []byte, size int) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: %d bytes, want %d", what, len(got), len(want))
	}
	for i := 0; i < len(want); i += size {
		if g, w := got[i:i+size], want[i:i+size]; !bytes.Equal(g, w) {
			t.Fatalf("%s, %s: value %d is the bytes % x, want % x", what, codec.Kernels(), i/size, g, w)
		}
	}
}

// sameAtEveryLevel checks that each level writes what the portable one does, to
// a buffer that starts out dirty.
func sameAtEveryLevel(t *testing.T, what string, dst []byte, size int, write func()) {
	t.Helper()
	var portable []byte
	for level := range cpulevel.Each() {
		copy(dst, bytes.Repeat([]byte{0xA0 + byte(level)}, len(dst)))
		write()
		if level == cpulevel.Portable {
			portable = slices.Clone(dst)
		}
		sameValues(t, what, dst, portable, size)
	}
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
					src := guardpage.Copy(t, awkwardBytes(random, blocks*from.BlockBytes), edge)
					for _, to := range floatTypes {
						dst := guardpage.Alloc(t, blocks*from.BlockLen*to.BlockBytes, edge)
						sameAtEveryLevel(t, "to "+to.Name, dst, to.BlockBytes,
							func() { codec.Convert(to, from, dst, src) })
					}
				}
			}
		})
	}
}

func TestScaleKernelsEqualPortableCodeAndStayInBounds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, high := range specialWords {
		factor := math.Float32frombits(uint32(high) << 16)
		for _, count := range blockCounts {
			for _, edge := range guardpage.Edges {
				src, dst := awkwardBytes(random, 4*count), guardpage.Alloc(t, 4*count, edge)
				sameAtEveryLevel(t, "scaled", dst, 4, func() {
					copy(dst, src)
					codec.Scale(codec.Floats(dst), factor)
				})
			}
		}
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
		src := awkwardBytes(random, 1+blocks*from.BlockBytes)[1:]
		values := make([]float32, blocks*from.BlockLen)
		from.Decode(values, src)
		for _, to := range floatTypes {
			want := convert(to, codec.F32, codec.Bytes(values))
			if to == from {
				want = src
			}
			got := make([]byte, 1+len(want))[1:]
			codec.Convert(to, from, got, src)
			sameValues(t, from.Name+" to "+to.Name, got, want, to.BlockBytes)
		}
	}
}
