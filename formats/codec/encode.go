package codec

import (
	"sync"

	"modelfs/formats/codec/internal/fit"
	"modelfs/internal/recast"
	"modelfs/internal/x86float"
)

// EncodeTile is how many values [Type.Encode] takes at a time. Fewer cost as much.
const EncodeTile = fit.TileLen

// An encoder writes all the blocks of a tile, one lane's after another. dst is zeroed.
type encoder func(dst []byte, t *tile)

// CanEncode reports whether the type has an encoder.
func (t *Type) CanEncode() bool { return t.encode != nil }

// Encode quantizes the whole blocks in src to dst, giving the bytes of ggml_quantize_chunk as it
// is built without fused multiply-adds. importance is nil, or one weight for each column, and src
// is then whole rows. Both must be finite.
//
// It reports false where ggml_validate_row_data would: a block's scale is not finite. Huge values or
// weights cause that, and in MXFP4 so does a block whose largest magnitude is about 2^-126.
func (t *Type) Encode(dst []byte, src, importance []float32) (fits bool) {
	t.mustHold(len(src), dst)
	if importance != nil && (len(importance)%t.BlockLen != 0 || len(src)%len(importance) != 0) {
		panic("codec: the values are not whole rows of whole blocks")
	}
	work := tiles.Get().(*tile)
	defer tiles.Put(work)
	return work.encodeAll(t, dst, src, importance)
}

func (t *tile) encodeAll(to *Type, dst []byte, src, importance []float32) (fits bool) {
	t.tileSource = tileSource{rows: src, columnWeights: importance, varianceRow: -1}
	t.overflowed = false
	blocks := t.blocks[:to.Size(EncodeTile)]
	for ; len(dst) > 0; t.start += EncodeTile {
		t.load()
		clear(blocks)
		to.encode(blocks, t)
		dst = dst[copy(dst, blocks):]
	}
	t.tileSource = tileSource{}
	return !t.overflowed
}

var tiles = sync.Pool{New: func() any { return new(tile) }}

// A tile is sixteen runs of 256 values on their way to blocks. A run is cut into groups of 16 or 32
// values, each with a scale. The arrays come first so that they lie on cache lines.
type tile struct {
	x, importance, codes fit.Tile
	// weights are those of the group at hand.
	weights [32]fit.Vector
	// These have a vector for each group. In the K types, scales and lows get codes of their own.
	scales, lows, totalWeights, scaleCodes, lowCodes, rowVariances [16]fit.Vector
	// These have a number for each run, or for the group at hand.
	scale, lowScale, variance fit.Vector

	padded [EncodeTile]float32
	bytes  [EncodeTile]byte
	blocks [2 * EncodeTile]byte

	tileSource
	overflowed bool
}

// A tileSource is what a call to Encode was given, and how far it has come.
type tileSource struct {
	rows, columnWeights []float32
	start               int
	// varianceRow is the row whose mean square is known.
	varianceRow int
	rowVariance float32
}

func (t *tile) isWeighted() bool { return t.columnWeights != nil }

func (t *tile) load() {
	values := t.rows[t.start:]
	if len(values) < EncodeTile {
		clear(t.padded[copy(t.padded[:], values):])
		values = t.padded[:]
	}
	fit.Gather(&t.x, (*[EncodeTile]float32)(values))
	if !t.isWeighted() {
		return
	}
	filled := copy(t.padded[:], t.columnWeights[t.start%len(t.columnWeights):])
	for filled < EncodeTile {
		filled += copy(t.padded[filled:], t.columnWeights)
	}
	fit.Gather(&t.importance, &t.padded)
}

// A group is the same stretch of every run.
type group struct {
	number                        int
	x, importance, codes, weights []fit.Vector
	scale, low                    *fit.Vector
}

func (t *tile) eachGroup(length int, visit func(group)) {
	for i := range fit.LaneLen / length {
		from, to := i*length, (i+1)*length
		visit(group{
			i, t.x[from:to], t.importance[from:to], t.codes[from:to], t.weights[:length], &t.scales[i], &t.lows[i],
		})
	}
}

// weigh sets a group's weights from its importance and t.variance.
func (t *tile) weigh(g group) { fit.WeighByImportance(g.weights, g.x, g.importance, &t.variance) }

// setVariance sets t.variance to so many times the mean square of x.
func (t *tile) setVariance(x []fit.Vector, times float32) {
	fit.SumSquares(&t.variance, x)
	for lane, sum := range t.variance {
		t.variance[lane] = times * sum / float32(len(x))
	}
}

// setRowVariances gives each block of 32 the mean square of its row.
func (t *tile) setRowVariances() {
	const blockLen, perLane = 32, fit.LaneLen / 32
	columns := len(t.columnWeights)
	for block := range min(EncodeTile, len(t.rows)-t.start) / blockLen {
		if row := (t.start + block*blockLen) / columns; row != t.varianceRow {
			var sum float32
			for _, v := range t.rows[row*columns:][:columns] {
				sum += float32(v * v)
			}
			t.varianceRow, t.rowVariance = row, sum/float32(columns)
		}
		t.rowVariances[block%perLane][block/perLane] = t.rowVariance
	}
}

// eachBlock calls write with each block's bytes and codes, its lane and its number in that lane.
func (t *tile) eachBlock(dst []byte, blockLen int, write func(b, codes []byte, lane, g int)) {
	fit.Scatter(&t.bytes, &t.codes)
	size := len(dst) * blockLen / EncodeTile
	codes := t.bytes[:]
	for lane := range fit.Lanes {
		for g := range fit.LaneLen / blockLen {
			write(dst[:size], codes[:blockLen], lane, g)
			dst, codes = dst[size:], codes[blockLen:]
		}
	}
}

// eachRun calls write with the bytes of each lane's one block, before there are codes.
func eachRun(dst []byte, write func(b []byte, lane int)) {
	size := len(dst) / fit.Lanes
	for lane := range fit.Lanes {
		write(dst[lane*size:][:size], lane)
	}
}

// putHalf stores a scale as float16.
func (t *tile) putHalf(b []byte, scale float32) {
	const exponent, x86NaN = 0x7C00, 0xFE00
	stored := recast.Slice[uint16](b[:2])
	narrowF16(stored, []float32{scale})
	if stored[0]&exponent == exponent {
		t.overflowed = true
		if x86float.IsNaN(scale) {
			stored[0] = x86NaN
		}
	}
}

// trials returns first + step*i + base for i from 0 to last, rounded as ggml's loops round them.
func trials(first, step float32, last int, base float32) []float32 {
	all := make([]float32, last+1)
	for i := range all {
		all[i] = first + float32(step*float32(i)) + base
	}
	return all
}

// trialsAround returns sign * (centre + 0.1*i) for i from -reach to reach, without 0.
func trialsAround(centre float32, reach int, sign float32) (all []float32) {
	for i := -reach; i <= reach; i++ {
		if i != 0 {
			all = append(all, sign*(centre+float32(0.1*float32(i))))
		}
	}
	return all
}
