package reduce

import (
	"bytes"
	"slices"
)

// A Range is the numbers from Start up to, but not including, Stop.
type Range struct{ Start, Stop int64 }

// Extend adds n, which is no less than any that ranges hold, to them.
func Extend(ranges []Range, n int64) []Range {
	if last := len(ranges) - 1; last >= 0 && n <= ranges[last].Stop {
		ranges[last].Stop = n + 1
		return ranges
	}
	return append(ranges, Range{n, n + 1})
}

// ChangedRuns takes two tensors as runs of runLen values, and returns the numbers of the runs in
// which a and b differ. Those start at the value numbered first. Of a run, it decodes no more than
// it takes to find one difference.
func ChangedRuns(a, b Values, first, runLen int64) (changed []Range) {
	spaceA, spaceB := tileSpaces.Get().(*tileSpace), tileSpaces.Get().(*tileSpace)
	defer tileSpaces.Put(spaceA)
	defer tileSpaces.Put(spaceB)
	var isEqual func(i int) bool
	for at, tile := 0, -1; at < a.Len; {
		if at/tileLen != tile {
			tile = at / tileLen
			isEqual = equalityOf(a.Part(tile*tileLen, tileLen), b.Part(tile*tileLen, tileLen), spaceA, spaceB)
		}
		switch {
		case isEqual == nil:
			at = (tile + 1) * tileLen
		case isEqual(at % tileLen):
			at++
		default:
			run := (first + int64(at)) / runLen
			changed = Extend(changed, run)
			at = int(min((run+1)*runLen-first, int64(a.Len)))
		}
	}
	return changed
}

// equalityOf returns what tells whether two tiles are equal at a place, or nil if they are at all.
func equalityOf(a, b Values, spaceA, spaceB *tileSpace) func(i int) bool {
	if a.Type == b.Type && bytes.Equal(a.Stored, b.Stored) {
		return nil
	}
	x, okA := a.Floats(spaceA.floats[:])
	y, okB := b.Floats(spaceB.floats[:])
	switch {
	case !okA || !okB:
		x, y := a.numbers(spaceA), b.numbers(spaceB)
		return func(i int) bool { return x[i].equals(y[i]) }
	case slices.Equal(x, y):
		return nil
	}
	return func(i int) bool { return x[i] == y[i] || x[i] != x[i] && y[i] != y[i] }
}
