package verify

import "bytes"

const (
	// minRun is the shortest run of zero bytes that counts: a block of most file systems.
	minRun = 4096
	// maxRuns bounds what is remembered of one tensor. An unfinished one has few, or many alike.
	maxRuns = 256
)

// A span is the bytes from start up to end.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

var zeroBytes [256]byte

// findZeroRuns returns the runs of zero bytes in a piece that lies at offset: the long ones, and those
// at its ends, which may go on in its neighbours. In other data it looks at one byte in minRun.
func findZeroRuns(piece []byte, offset int64) (runs []span) {
	last := len(piece) - 1
	for probe := 0; ; probe = min(probe+minRun, last) {
		if piece[probe] == 0 {
			start := len(bytes.TrimRight(piece[:probe], "\x00"))
			end := probe + leadingZeros(piece[probe:])
			if end-start >= minRun || start == 0 || end == len(piece) {
				runs = append(runs, span{offset + int64(start), offset + int64(end)})
			}
			probe = end - 1
		}
		if probe == last {
			return runs
		}
	}
}

func leadingZeros(p []byte) int {
	rest := p
	for bytes.HasPrefix(rest, zeroBytes[:]) {
		rest = rest[len(zeroBytes):]
	}
	return len(p) - len(bytes.TrimLeft(rest, "\x00"))
}

// joinRuns appends the runs of the next piece. Only the last run of all may be short.
func joinRuns(runs, next []span) []span {
	for _, run := range next {
		switch last := len(runs) - 1; {
		case last >= 0 && runs[last].end == run.start:
			runs[last].end = run.end
		case last >= 0 && (runs[last].size() < minRun || len(runs) == maxRuns):
			runs[last] = run
		default:
			runs = append(runs, run)
		}
	}
	return runs
}
