package verify

import (
	"cmp"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
)

// This file answers what the rules of unwritten.go ask about one tensor.

const (
	// minCutBytes of a row are too many to be zeros by chance.
	minCutBytes = 32
	// sampleBytes are enough to tell dense data from sparse.
	sampleBytes = 256
)

// cutsRow reports whether zeros that lie after an edge (direction 1) or before it (-1) take part of
// a row that should be dense: the rest of the row is, and so is the same part of the next row away.
func (r *Result) cutsRow(edge, direction int64) bool {
	row := r.rowBytes()
	zeros := (row - edge%row) % row
	if direction < 0 {
		zeros = edge % row
	}
	if zeros < minCutBytes || !r.isDense(edge, -direction*sampleBytes) {
		return false
	}
	neighbour := edge - direction*row
	return neighbour < 0 || neighbour > r.data.Size() || r.isDense(neighbour, direction*min(zeros, sampleBytes))
}

// endsInCutRow reports whether zeros, however few, start within a row and reach the tensor's end.
func (r *Result) endsInCutRow() bool {
	last := len(r.zeroRuns) - 1
	return r.Err == nil && last >= 0 && r.zeroRuns[last].end == r.data.Size() && r.cutsRow(r.zeroRuns[last].start, 1)
}

// overhangsHole reports whether zeros that could be sound lie partly in a hole and partly on the
// disk. Holes are whole blocks, so that is how a sparse copy keeps sound zeros.
func (r *Result) overhangsHole() bool {
	runs := r.longRuns()
	if len(r.zeroRuns) == 1 && r.zeroRuns[0].size() == r.data.Size() {
		runs = r.zeroRuns // a short tensor may start a long stretch
	}
	if r.Err != nil || len(runs) == 0 || !r.hasHoles() {
		return false
	}
	return slices.ContainsFunc(runs, func(run span) bool {
		stored := run.size() - blob.HolesIn(r.data.Blob, run.start, run.size())
		isCut := r.hasRows() && (r.cutsRow(run.start, 1) || r.cutsRow(run.end, -1))
		return stored >= minCutBytes && !isCut
	})
}

func (r *Result) longRuns() []span {
	return slices.DeleteFunc(slices.Clone(r.zeroRuns), func(run span) bool { return run.size() < minRun })
}

// isDense reports whether the n bytes from offset, or before it if n is negative, are like those of
// weights, of which few are zero.
func (r *Result) isDense(offset, n int64) bool {
	start, end := max(min(offset, offset+n), 0), min(max(offset, offset+n), r.data.Size())
	sample := make([]byte, end-start)
	r.Err = cmp.Or(r.Err, blob.Fill(r.data.Blob, sample, start))
	width := 1
	if r.data.Type != nil && r.data.Type.BlockLen == 1 {
		width = r.data.Type.BlockBytes
	}
	zeros := 0
	for value := range slices.Chunk(sample, width) {
		if leadingZeros(value) == len(value) {
			zeros += len(value)
		}
	}
	return r.Err == nil && 3*zeros < len(sample)
}

// rowBytes returns the size of a row, for which short last axes are taken together. A tensor whose
// rows cannot be told is one row.
func (r *Result) rowBytes() int64 {
	const minRowValues = 32
	values := int64(1)
	for _, dim := range slices.Backward(r.Shape) {
		values *= dim
		if values >= minRowValues {
			break
		}
	}
	if r.data.Type == nil || values%int64(r.data.Type.BlockLen) != 0 {
		return r.data.Size()
	}
	return r.data.Type.Size(values)
}

func (r *Result) hasRows() bool { return r.rowBytes() < r.data.Size() }

func (r *Result) isAllZeros() bool {
	return r.Err == nil && (r.Len > 0 && r.Zeros == r.Len || r.hasOnlyZeroBytes())
}

func (r *Result) hasOnlyZeroBytes() bool {
	if !r.isGrouped() {
		return len(r.zeroRuns) == 1 && r.zeroRuns[0].size() == r.data.Size()
	}
	// Codes are not among what was searched for runs. Those of most weights differ at once.
	for _, size := range []int64{min(sampleBytes, r.Raw.Size()), r.Raw.Size()} {
		zero, err := blob.Equal(blob.Slice(r.Raw, 0, size), blob.Zeros(size))
		r.Err = cmp.Or(r.Err, err)
		if !zero {
			return false
		}
	}
	return true
}

// isGrouped reports whether the values were computed from codes and other data, such as scales.
func (r *Result) isGrouped() bool { return r.data.Type != nil && len(r.Extra) > 0 }

func (r *Result) isQuantized() bool {
	return r.isGrouped() || r.data.Type != nil && r.data.Type.Class == codec.Quantized
}

// isWeight reports whether the tensor is of a type and name that should not be zeros.
func (r *Result) isWeight() bool {
	return (r.data.Type == nil || r.data.IsFloat()) && r.Elements() > 1 && !mayBeZero().MatchString(r.endOfName())
}

// endOfName is all of any real name. Matching one of the longest would take milliseconds.
func (r *Result) endOfName() string {
	const enough = 512
	return r.Name[max(len(r.Name)-enough, 0):]
}

func (r *Result) isMatrix() bool { return len(r.Shape) > 1 && slices.Max(r.Shape) < r.Elements() }

func (r *Result) hasHoles() bool { return blob.Holes(r.Raw) > 0 }

func (r *Result) holeNote() string {
	if r.hasHoles() {
		return ", with a hole in the file"
	}
	return ""
}
