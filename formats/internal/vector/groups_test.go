package vector_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
)

// groupCase makes the inputs of one trial, each against a guard page.
type groupCase struct {
	*testing.T
	*rand.Rand
	edge guardpage.Edge
}

func eachGroupCase(t *testing.T, trial func(c groupCase)) {
	for seed := range 400 {
		trial(groupCase{t, rand.New(rand.NewPCG(uint64(seed), 0)), guardpage.Edges[seed%2]})
	}
}

func (c groupCase) bytes(n int) []byte {
	data := guardpage.Alloc(c, n, c.edge)
	for i := range data {
		data[i] = byte(c.Uint32())
	}
	return data
}

// floats are mostly ordinary, with zeros, infinities, subnormals and both kinds of NaN among them.
func (c groupCase) floats(n int) []float32 {
	special := []uint32{0, 1 << 31, 1, 0x7F80_0000, 0xFF80_0000, 0x7FC0_0001, 0xFF80_0002, 0x7F7F_FFFF}
	values := codec.Floats(c.bytes(4 * n))
	for i := range values {
		values[i] = float32(c.NormFloat64())
		if c.IntN(5) == 0 {
			values[i] = math.Float32frombits(special[c.IntN(len(special))])
		}
	}
	return values
}

// atEachLevel runs apply on a copy of values, requires the same bits at each level and returns them.
func (c groupCase) atEachLevel(values []float32, apply func([]float32)) (portable []float32) {
	c.Helper()
	for level := range cpulevel.Each() {
		got := codec.Floats(guardpage.Copy(c, codec.Bytes(values), c.edge))
		apply(got)
		if level == cpulevel.Portable {
			portable = got
		} else if !bytes.Equal(codec.Bytes(got), codec.Bytes(portable)) {
			c.Fatalf("%s gives\n%v\nbut portable code gives\n%v", level, got, portable)
		}
	}
	return portable
}

func (c groupCase) expect(i int, got, want float32) {
	c.Helper()
	if math.Float32bits(got) != math.Float32bits(want) && (!math.IsNaN(float64(got)) || !math.IsNaN(float64(want))) {
		c.Fatalf("value %d is %v, want %v", i, got, want)
	}
}

// bitsAt reads a field from data taken as one little-endian number.
func bitsAt(data []byte, first, width int) (field int) {
	reversed := slices.Clone(data)
	slices.Reverse(reversed)
	number := new(big.Int).SetBytes(reversed)
	for bit := range width {
		field |= int(number.Bit(first+bit)) << bit
	}
	return field
}

func TestUnpack(t *testing.T) {
	eachGroupCase(t, func(c groupCase) {
		f := vector.Fields{Bits: []int{1, 2, 3, 4, 4, 4, 5, 6, 7, 8}[c.IntN(10)], Offset: c.IntN(129)}
		flip, first, n := c.IntN(2), c.IntN(20), c.IntN(400)
		f.Swapped = flip == 1
		if c.IntN(2) == 0 {
			f.Levels = c.floats(1 << f.Bits)
		}
		src := c.bytes(((first+n+flip)*f.Bits + 7) / 8)
		for i, got := range c.atEachLevel(c.floats(n), func(dst []float32) { f.Unpack(dst, src, first) }) {
			code := bitsAt(src, ((first+i)^flip)*f.Bits, f.Bits)
			if f.Levels != nil {
				c.expect(i, got, f.Levels[code])
			} else {
				c.expect(i, got, float32(code-f.Offset))
			}
		}
	})
}

func TestUnpackWords(t *testing.T) {
	eachGroupCase(t, func(c groupCase) {
		f, shift, n := vector.Fields{Bits: 1 + c.IntN(8), Offset: c.IntN(129)}, c.IntN(32), c.IntN(100)
		low, high := c.bytes(4*n), c.bytes(4*n)
		for i, got := range c.atEachLevel(c.floats(n), func(dst []float32) { f.UnpackWords(dst, low, high, shift) }) {
			c.expect(i, got, float32(bitsAt(slices.Concat(low[4*i:][:4], high[4*i:][:4]), shift, f.Bits)-f.Offset))
		}
	})
}

func TestGroupsApply(t *testing.T) {
	eachGroupCase(t, func(c groupCase) {
		groupLen := []int{1, 7, 16, 32, 40, 128, 1000}[c.IntN(7)]
		skip, levels := c.IntN(2)*c.IntN(groupLen), c.floats(c.IntN(500))
		count := (skip + len(levels) + groupLen - 1) / groupLen
		g := vector.Groups{Scales: c.floats(count)}
		if c.IntN(2) == 0 {
			g.Zeros = c.floats(count)
		}
		if c.IntN(2) == 0 {
			g.Biases = c.floats(count)
		}
		for i, got := range c.atEachLevel(levels, func(v []float32) { g.Apply(v, int64(groupLen), int64(skip)) }) {
			want, group := levels[i], (skip+i)/groupLen
			if g.Zeros != nil {
				want -= g.Zeros[group]
			}
			want = float32(want * g.Scales[group])
			if g.Biases != nil {
				want += g.Biases[group]
			}
			c.expect(i, got, want)
		}
	})
}

func TestGroupsApplyIndexed(t *testing.T) {
	eachGroupCase(t, func(c groupCase) {
		count, levels := 1+c.IntN(1<<c.IntN(10)), c.floats(c.IntN(1<<c.IntN(14)))
		g, index := vector.Groups{Scales: c.floats(count), Zeros: c.floats(count)}, c.bytes(4*len(levels))
		if c.IntN(2) == 0 {
			copy(g.Zeros, slices.Repeat(g.Zeros[:1], count))
		}
		for i := range levels {
			binary.LittleEndian.PutUint32(index[4*i:], c.Uint32N(uint32(count)))
		}
		for i, got := range c.atEachLevel(levels, func(v []float32) { g.ApplyIndexed(v, index) }) {
			group := binary.LittleEndian.Uint32(index[4*i:])
			c.expect(i, got, (levels[i]-g.Zeros[group])*g.Scales[group])
		}
	})
}

func TestDivideGivesTheSameNaNEverywhere(t *testing.T) {
	values := []float32{0, 1}
	vector.Divide(values, 0)
	if got := math.Float32bits(values[0]); got != 0xFFC0_0000 || !math.IsInf(float64(values[1]), 1) {
		t.Errorf("0/0 is %#x and 1/0 is %v", got, values[1])
	}
}

func TestHadamardIsItsOwnInverse(t *testing.T) {
	eachGroupCase(t, func(c groupCase) {
		group := 4 << (2 * c.IntN(6))
		levels := make([]float32, group*(1+c.IntN(12)))
		for i := range levels {
			levels[i] = float32(c.IntN(256) - 128)
		}
		rotate := func(values []float32) { vector.Hadamard(values, group) }
		once := c.atEachLevel(levels, rotate)
		if slices.Equal(once, levels) && group > 4 || !slices.Equal(c.atEachLevel(once, rotate), levels) {
			c.Fatalf("groups of %d are not rotated there and back", group)
		}
	})
}
