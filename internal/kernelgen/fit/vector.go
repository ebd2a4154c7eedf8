package main

import (
	"fmt"
	"log"
	"math"
	"strings"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"modelfs/internal/kernelgen/simd"
)

const (
	// vectorBytes is the size of a fit.Vector, which AVX2 takes in two halves.
	vectorBytes = 64
	// maxSlots is how many numbers a kernel can keep on its stack.
	maxSlots = 32
	// magic is 1.5 * 2^23: adding it leaves a number's nearest integer in the low bits.
	magic = 12582912
)

// vector is the target that writes assembly. Its numbers are registers or memory, and a branch is a mask.
type vector struct {
	simd.Level
	arrays map[string]reg.Register
	stack  Mem
	slots  int
	labels int
	// masks are those of the open branches, each combined with the ones before.
	masks []Op
}

// A vectorVariable remembers in how many branches it was declared: only those opened since mask it.
type vectorVariable struct {
	at    Op
	depth int
}

func vectorFunction(level simd.Level, k kernel) {
	TEXT(unexported(k.name)+string(level), 0, "func("+strings.ReplaceAll(k.parameters, "Vector", "[16]float32")+")")
	Pragma("noescape")
	t := &vector{Level: level, arrays: map[string]reg.Register{}}
	aligned := simd.Into(GP64(), LEAQ, AllocLocal((maxSlots+1)*level.Bytes()).Offset(level.Bytes()-1))
	ANDQ(I8(-level.Bytes()), aligned)
	t.stack = Mem{Base: aligned}
	var bases []reg.Register
	for _, p := range parametersOf(k) {
		if !strings.HasSuffix(p.typ, "Vector") {
			continue
		}
		pointer := Param(p.name)
		if strings.HasPrefix(p.typ, "[]") {
			pointer = pointer.Base()
		}
		t.arrays[p.name] = Load(pointer, GP64())
		bases = append(bases, t.arrays[p.name])
	}
	t.countTo(U32(vectorBytes), level.Bytes(), func(reg.Register) {
		k.body(lane{t})
		for _, base := range bases {
			ADDQ(U8(level.Bytes()), base)
		}
	})
	simd.Return()
}

func (t *vector) newLabel(kind string) string {
	t.labels++
	return fmt.Sprint(kind, t.labels)
}

// countTo runs body, at least once, for each multiple of step below end.
func (t *vector) countTo(end Op, step int, body func(count reg.Register)) {
	label := t.newLabel("loop")
	count := simd.Into(GP64(), MOVQ, U32(0))
	Label(label)
	body(count)
	ADDQ(U8(step), count)
	CMPQ(count, end)
	JL(LabelRef(label))
}

func (t *vector) emit(instruction any, sources ...Op) Op {
	return simd.Into(t.Vec(), instruction, sources...)
}

func (t *vector) inRegister(v Op) Op {
	if IsMem(v) {
		return t.emit(VMOVUPS, v)
	}
	return v
}

// binary computes a op b, of which only b may stay in memory.
func (t *vector) binary(instruction any, a, b Op) Op { return t.emit(instruction, b, t.inRegister(a)) }

func (t *vector) bits(pattern uint32) Op { return simd.Splat(t.Bytes(), pattern) }

func (t *vector) constant(c float32) any { return t.bits(math.Float32bits(c)) }

func (t *vector) parameter(name string) any {
	return t.spill(t.emit(VBROADCASTSS, Load(Param(name), XMM())))
}

func (t *vector) spill(v Op) Op {
	if t.slots == maxSlots {
		log.Fatalf("a kernel keeps more than %d numbers", maxSlots)
	}
	slot := t.stack.Offset(t.slots * t.Bytes())
	t.slots++
	VMOVUPS(t.inRegister(v), slot)
	return slot
}

var (
	binaryInstructions = map[operation]any{
		add: VADDPS, subtract: VSUBPS, multiply: VMULPS, divide: VDIVPS, lesser: VMINPS, greater: VMAXPS,
	}
	// predicates are those of VCMPPS. As in C, only inequality holds of a NaN.
	predicates = map[operation]U8{isLess: 0x11, isEqual: 0x00, isUnequal: 0x04}
)

const (
	signBit = 1 << 31
	// notLess is the predicate of VCMPPS that is true of a NaN too.
	notLess = U8(0x15)
)

func (t *vector) apply(op operation, operands ...any) any {
	a, b := operands[0].(Op), operands[len(operands)-1].(Op)
	switch op {
	case squareRoot:
		return t.emit(VSQRTPS, a)
	case magnitude:
		return t.binary(VANDPS, a, t.bits(signBit-1))
	case negate:
		return t.binary(VXORPS, a, t.bits(signBit))
	case lowByte:
		return t.emit(VCVTDQ2PS, t.binary(VANDPS, t.emit(VCVTTPS2DQ, a), t.bits(0xFF)))
	case roundAway:
		almostHalf := t.constant(math.Nextafter32(0.5, 0)).(Op)
		outwards := t.binary(VORPS, t.binary(VANDPS, a, t.bits(signBit)), almostHalf)
		return t.apply(lowByte, t.binary(VADDPS, outwards, a))
	case bound:
		return t.spill(t.binary(VADDPS, a, t.constant(magic).(Op)))
	case nearest:
		return t.nearest(a, operands[1].(Op), b)
	case isLess, isEqual, isUnequal:
		return t.compare(a, predicates[op], b)
	case both:
		return t.bothMasks(a, b)
	}
	return t.binary(binaryInstructions[op], a, b)
}

// nearest keeps the sum's mantissa under the exponent that it should have, as ggml does. Such
// numbers order as integers, whose instructions leave the adders free.
func (t *vector) nearest(v, lowest, highest Op) Op {
	const mantissa, exponent = 1<<23 - 1, (127 + 23) << 23
	sum := t.binary(VADDPS, v, t.constant(magic).(Op))
	if t.Level == simd.AVX512 {
		const andThenOr = 0xEA
		VPTERNLOGD(U8(andThenOr), t.bits(exponent), t.inRegister(t.bits(mantissa)), sum)
	} else {
		sum = t.binary(VORPS, t.binary(VANDPS, sum, t.bits(mantissa)), t.bits(exponent))
	}
	clamped := t.binary(VPMINSD, t.binary(VPMAXSD, sum, lowest), highest)
	return t.binary(VSUBPS, clamped, t.constant(magic).(Op))
}

func (t *vector) compare(a Op, predicate U8, b Op) Op {
	if t.Level == simd.AVX512 {
		return simd.Into(K(), VCMPPS, predicate, b, t.inRegister(a))
	}
	return t.emit(VCMPPS, predicate, b, t.inRegister(a))
}

func (t *vector) bothMasks(a, b Op) Op {
	if t.Level == simd.AVX512 {
		return simd.Into(K(), KANDW, a, b)
	}
	return t.binary(VANDPS, a, b)
}

// blend returns chosen where the mask is set, and otherwise elsewhere.
func (t *vector) blend(mask, chosen, otherwise Op) Op {
	if t.Level == simd.AVX512 {
		// Not VBLENDMPS: avo takes its result for an input too, which then lives from the kernel's start.
		blended := t.emit(VMOVUPS, otherwise)
		VMOVUPS(chosen, mask, blended)
		return blended
	}
	return t.emit(VBLENDVPS, mask, chosen, t.inRegister(otherwise))
}

// search halves the range four times. Each step looks its threshold up by the outcomes so far.
func (t *vector) search(v any, thresholds [15]float32) any {
	index := t.inRegister(t.bits(0))
	for width := 16; width > 1; width /= 2 {
		middles := simd.Tabulate(t.Lanes(), func(i int) float32 { return thresholds[(i*width+width/2-1)%16] })
		isAbove := t.compare(v.(Op), notLess, t.emit(VPERMPS, middles, index))
		doubled := t.binary(VPADDD, index, index)
		index = t.blend(isAbove, t.binary(VPADDD, doubled, t.bits(1)), doubled)
	}
	return index
}

func (t *vector) pick(table [16]float32, index any) any {
	low := t.emit(VPERMPS, simd.Table(table[:t.Lanes()]...), index.(Op))
	if t.Level == simd.AVX512 {
		return low
	}
	high := t.emit(VPERMPS, simd.Table(table[8:]...), index.(Op))
	return t.blend(t.emit(VPSLLD, U8(28), index.(Op)), high, low) // bit 3 becomes the sign
}

func (t *vector) declare(initial any, hot bool) any {
	if hot {
		return vectorVariable{t.emit(VMOVUPS, initial.(Op)), len(t.masks)}
	}
	return vectorVariable{t.spill(initial.(Op)), len(t.masks)}
}

func (t *vector) read(variable any) any { return variable.(vectorVariable).at }

func (t *vector) assign(variable, v any) {
	to, value := variable.(vectorVariable), v.(Op)
	if len(t.masks) > to.depth {
		value = t.blend(t.masks[len(t.masks)-1], value, to.at)
	}
	VMOVUPS(t.inRegister(value), to.at)
}

func (t *vector) element(array string, index any, offset int) Mem {
	at := Mem{Base: t.arrays[array], Disp: offset * vectorBytes}
	if index != nil {
		at = at.Idx(index.(reg.Register), 1)
	}
	return at
}

func (t *vector) load(array string, index any, offset int) any {
	return t.inRegister(t.element(array, index, offset))
}

func (t *vector) store(array string, index any, offset int, v any) {
	t.assign(vectorVariable{at: t.element(array, index, offset)}, v)
}

func (t *vector) branch(condition any, body func()) {
	mask := condition.(Op)
	if len(t.masks) > 0 {
		mask = t.bothMasks(mask, t.masks[len(t.masks)-1])
	}
	t.masks = append(t.masks, mask)
	body()
	t.masks = t.masks[:len(t.masks)-1]
}

func (t *vector) skipUnless(condition any, body func()) {
	mask, label := condition.(Op), t.newLabel("skip")
	if t.Level == simd.AVX512 {
		KORTESTW(mask, mask)
	} else {
		VTESTPS(mask, mask)
	}
	JZ(LabelRef(label))
	body()
	Label(label)
}

func (t *vector) loop(n int, body func(index any)) {
	var end Op = U32(n * vectorBytes)
	if n == 0 {
		end = simd.Into(GP64(), IMUL3Q, U8(vectorBytes), Load(Param("x").Len(), GP64()))
	}
	t.countTo(end, vectorBytes, func(offset reg.Register) { body(offset) })
}

func (t *vector) loopOver(list string, body func(v any)) {
	base := Load(Param(list).Base(), GP64())
	t.countTo(Load(Param(list).Len(), GP64()), 1, func(i reg.Register) {
		body(t.emit(VBROADCASTSS, Mem{Base: base}.Idx(i, 4)))
	})
}
