// Package simd holds what the kernel generators share.
//
// Each suite of kernels is a main package beside this one. It builds its
// functions with avo's global context, between [Level.Begin] and [Return], and
// ends with [Generate]. The package that uses a suite runs it with a line such as
//
//	//go:generate go run -C ROOT/internal/kernelgen ./crc -pkg blob -out DIR/fold_amd64.s -stubs DIR/fold_amd64.go
//
// and picks a kernel at each call by package cpulevel.
package simd

import (
	"encoding/binary"
	"fmt"
	"log"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Level is a set of instructions, as package cpulevel defines them. It is also
// the suffix of a kernel's name.
type Level string

// The levels that have kernels.
const (
	AVX2   Level = "AVX2"
	AVX512 Level = "AVX512"
)

// Levels lists the levels, lowest first.
var Levels = []Level{AVX2, AVX512}

// Bytes returns the size of the level's widest vector.
func (l Level) Bytes() int { return int(l.Vec().Size()) }

// Lanes returns how many float32 values the level's widest vector holds.
func (l Level) Lanes() int { return l.Bytes() / 4 }

// Vec returns a new register of the level's widest kind.
func (l Level) Vec() reg.VecVirtual {
	if l == AVX512 {
		return build.ZMM()
	}
	return build.YMM()
}

// HalfVec returns a new register of half that size.
func (l Level) HalfVec() reg.VecVirtual {
	if l == AVX512 {
		return build.YMM()
	}
	return build.XMM()
}

// Begin starts the function name+level, which must keep none of its arguments.
func (l Level) Begin(name, signature string) {
	build.TEXT(name+string(l), attr.NOSPLIT, signature)
	build.Pragma("noescape")
}

// Return leaves a kernel. Go's own SSE code is slow unless the upper halves of
// the vector registers are cleared first.
func Return() {
	build.VZEROUPPER()
	build.RET()
}

// Into emits an instruction with dst as its last operand and returns dst, so that
// instructions nest as expressions: Into(YMM(), VPAND, mask, Into(YMM(), VMOVDQU, src)).
func Into[R reg.Register](dst R, instruction any, sources ...operand.Op) R {
	ops := append(slices.Clone(sources), dst)
	switch emit := instruction.(type) {
	case func(...operand.Op):
		emit(ops...)
	case func(a, b operand.Op):
		emit(ops[0], ops[1])
	case func(a, b, c operand.Op):
		emit(ops[0], ops[1], ops[2])
	case func(a, b, c, d operand.Op):
		emit(ops[0], ops[1], ops[2], ops[3])
	default:
		log.Panicf("%T is not an instruction", instruction)
	}
	return dst
}

// Number is an element of a constant.
type Number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

var tables = map[string]operand.Mem{}

// Table returns read-only memory that holds values. Equal tables are stored once.
func Table[T Number](values ...T) operand.Mem {
	data, err := binary.Append(nil, binary.LittleEndian, values)
	if err != nil {
		log.Panic(err)
	}
	table, ok := tables[string(data)]
	if !ok {
		table = build.GLOBL(fmt.Sprintf("table%d", len(tables)), attr.RODATA|attr.NOPTR)
		tables[string(data)] = table
		for offset := 0; offset < len(data); offset += 8 {
			var word [8]byte
			copy(word[:], data[offset:])
			build.DATA(offset, operand.U64(binary.LittleEndian.Uint64(word[:])))
		}
	}
	return table
}

// Tabulate returns a [Table] of value(0) to value(n-1).
func Tabulate[T Number](n int, value func(i int) T) operand.Mem {
	values := make([]T, n)
	for i := range values {
		values[i] = value(i)
	}
	return Table(values...)
}

// Splat returns a [Table] of so many bytes, filled with value.
func Splat[T Number](bytes int, value T) operand.Mem {
	return Table(slices.Repeat([]T{value}, bytes/binary.Size(value))...)
}
