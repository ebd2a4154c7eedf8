package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

type vec = reg.VecVirtual

const (
	// span is the number of codes in one unpacked vector, and the fewest elements
	// that a kernel handles in one step. It is package codec's kernelStep.
	span = 32

	cacheLine = 64
	// prefetchAhead is how far ahead a kernel asks for its source. The hardware's
	// own prefetcher stops at each page of a mapped file. A prefetch never faults.
	prefetchAhead = 4096

	// maxHoisted constants stay in registers, and leave enough of the sixteen to work in.
	maxHoisted   = 7
	scratchBytes = 512
)

// A kernel is a loop under construction. Its methods emit code for one step,
// which turns size bytes at src into so many elements at dst.
type kernel struct {
	simd.Level
	src, dst Mem
	size     int
	elements int
	written  int // bytes, so far in this step

	to            output
	waiting       vec  // the first of a pair of vectors to be stored together
	nansRoundDown bool // every NaN is quiet, and rounding to bfloat16 leaves it so

	setup   []func() // emitted ahead of the loop
	hoisted map[Mem]vec
	bases   map[Mem]reg.Register
	scratch Mem
	spilled int
}

// loop emits a function with byte slices dst and src as parameters. It repeats the
// step of a format for as long as src lasts.
func loop(level simd.Level, name string, f format, to output) {
	level.Begin(name, "func(dst, src []byte)")
	k := &kernel{
		Level:    level,
		src:      Mem{Base: Load(Param("src").Base(), GP64())},
		dst:      Mem{Base: Load(Param("dst").Base(), GP64())},
		to:       to,
		size:     f.size,
		elements: f.elements,
		hoisted:  map[Mem]vec{},
		bases:    map[Mem]reg.Register{},
	}
	left := Load(Param("src").Len(), GP64())
	// The setup comes last in the listing, as only the step can tell what it needs.
	JMP(LabelRef("setup"))

	Label("step")
	for offset := 0; offset < k.size; offset += cacheLine {
		PREFETCHT0(k.src.Offset(prefetchAhead + offset))
	}
	f.step(k)
	ADDQ(U32(k.size), k.src.Base)
	ADDQ(U32(k.written), k.dst.Base)
	Label("test")
	SUBQ(U32(k.size), left)
	JGE(LabelRef("step"))
	simd.Return()

	Label("setup")
	for _, emit := range k.setup {
		emit()
	}
	JMP(LabelRef("test"))
}

// ymm emits an instruction whose result is 32 bytes wide.
func ymm(instruction any, sources ...Op) vec { return simd.Into(YMM(), instruction, sources...) }

// wide emits an instruction whose result is as wide as the level allows.
func (k *kernel) wide(instruction any, sources ...Op) vec {
	return simd.Into(k.Vec(), instruction, sources...)
}

// store appends the bytes of v to the output.
func (k *kernel) store(v vec) {
	VMOVUPS(v, k.dst.Offset(k.written))
	k.written += int(v.Size())
}

// pinned returns r, loaded from a table ahead of the loop, or the register that has it already.
func (k *kernel) pinned(r vec, load any, table Mem) vec {
	if _, ok := k.hoisted[table]; !ok {
		k.hoisted[table] = r
		k.setup = append(k.setup, func() { simd.Into(r, load, table) })
	}
	return k.hoisted[table]
}

// constant returns a 32-byte table, in a register while there are some to spare.
func (k *kernel) constant(table Mem) Op {
	if _, ok := k.hoisted[table]; !ok && len(k.hoisted) >= maxHoisted {
		return table
	}
	return k.pinned(YMM(), VMOVUPS, table)
}

func (k *kernel) eachByte(b int) Op { return k.constant(simd.Splat(32, uint8(b))) }

func (k *kernel) eachWord(w int) Op { return k.constant(simd.Splat(32, uint16(w))) }

// eachLane returns a wide register with these bits in every float32 lane.
func (k *kernel) eachLane(bits uint32) vec { return k.pinned(k.Vec(), VBROADCASTSS, simd.Table(bits)) }

// indexed returns an element, of so many bytes, of a table.
func (k *kernel) indexed(table Mem, bytes int, index reg.GPVirtual) Mem {
	if _, ok := k.bases[table]; !ok {
		base := GP64()
		k.bases[table] = base
		k.setup = append(k.setup, func() { LEAQ(table, base) })
	}
	return Mem{Base: k.bases[table], Index: index.As64(), Scale: uint8(bytes)}
}

// entry is like indexed, for an array in package codec.
func (k *kernel) entry(array string, bytes int, index reg.GPVirtual) Mem {
	return k.indexed(NewDataAddr(Symbol{Name: "·" + array}, 0), bytes, index)
}

// spill stores v on the stack, from where any part of it can be widened or
// broadcast by a load. It stays there until the step ends.
func (k *kernel) spill(v vec) Mem {
	if k.scratch.Base == nil {
		frame, aligned := AllocLocal(scratchBytes+cacheLine), GP64()
		k.scratch = Mem{Base: aligned}
		k.setup = append(k.setup, func() {
			LEAQ(frame.Offset(cacheLine-1), aligned)
			ANDQ(I8(-cacheLine), aligned)
		})
	}
	at := k.scratch.Offset(k.spilled)
	k.spilled += int(v.Size())
	if k.spilled > scratchBytes {
		panic("out of scratch space")
	}
	VMOVUPS(v, at)
	return at
}
