package blob

import (
	"fmt"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"modelfs/internal/parallel"
)

const (
	// checkAhead is how much of a blob is read unasked in order to finish its check.
	checkAhead = 256 << 10
	// maxGaps bounds what is remembered of a blob that is read at scattered places.
	maxGaps = 4096
)

// WithCRC returns b with the CRC-32 that its file records for it, under a name for errors.
//
// Reads add up the CRC as they go, in any order and each byte once. If it is wrong, the read that
// completes the blob fails, and so does every later one: nobody can read all of a damaged blob.
func WithCRC(b Blob, name string, crc uint32) Blob {
	s := &summed{Blob: b, name: name, want: crc, due: b.Size(), gaps: []span{{0, b.Size()}}}
	s.progress.L = &s.mu
	return s
}

// CheckAfter is for a blob from [WithCRC], or a slice of one, of which only so many bytes are of use.
// Once as many have been read, all the rest is read too, so that the check is made. Any other blob
// is left as it is.
func CheckAfter(b Blob, bytes int64) {
	if s, ok := summedUnder(b); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.due = min(s.due, bytes)
	}
}

// Check finishes the check of the blob from [WithCRC] that b is, or is a slice of, and passes any
// other. It reads only what has not been read yet.
func Check(b Blob) error {
	if s, ok := summedUnder(b); ok {
		return s.finish()
	}
	return nil
}

// HasCRC reports whether [Check] has anything to test.
func HasCRC(b Blob) bool {
	_, ok := summedUnder(b)
	return ok
}

// SameCRC reports, without reading, whether two blobs are the same part of two from [WithCRC] that
// have the same size and CRC.
func SameCRC(a, b Blob) bool {
	start := func(b Blob) int64 {
		if s, ok := b.(*slice); ok {
			return s.off
		}
		return 0
	}
	left, hasLeft := summedUnder(a)
	right, hasRight := summedUnder(b)
	return hasLeft && hasRight && left.want == right.want && left.Size() == right.Size() &&
		start(a) == start(b) && a.Size() == b.Size()
}

func summedUnder(b Blob) (*summed, bool) {
	if s, ok := b.(*slice); ok { // there are no slices of slices
		b = s.whole
	}
	s, ok := b.(*summed)
	return s, ok
}

// A span is the bytes from start up to end.
type span struct{ start, end int64 }

func (s span) size() int64 { return s.end - s.start }

// A summed blob's bytes are each in one of three states: in a gap, claimed by a read that is summing
// them, or summed. The summing itself takes no lock.
type summed struct {
	Blob
	name  string
	want  uint32
	sound atomic.Bool

	mu sync.Mutex
	// progress is signalled whenever a claim ends.
	progress sync.Cond
	// gaps are in order.
	gaps []span
	// taken counts the bytes that are in no gap. When it is within checkAhead of due, reads finish the check.
	taken, due int64
	// crc is the share of the whole CRC that the done bytes make.
	done int64
	crc  uint32
}

func (s *summed) ReadAt(p []byte, off int64) (int, error) {
	p, end := Clip(p, off, s.Size())
	if len(p) == 0 {
		return 0, end
	}
	if err := Fill(s.Blob, p, off); err != nil {
		return 0, err
	}
	if err := s.serve(span{off, off + int64(len(p))}, p); err != nil {
		return 0, err
	}
	return len(p), end
}

// Lend lends nothing after a failure, so that the caller reads, and is told why.
func (s *summed) Lend(off int64, n int) ([]byte, Loan) {
	p, loan := lend(s.Blob, off, n)
	if p == nil || s.serve(span{off, off + int64(n)}, nil) != nil {
		return nil, loan
	}
	return p, loan
}

func (s *summed) Holes(off, size int64) int64 { return HolesIn(s.Blob, off, size) }

// serve accounts for a read. data is its bytes, or nil if they have to be borrowed.
func (s *summed) serve(read span, data []byte) error {
	if s.sound.Load() {
		return nil
	}
	claims, due := s.claim(read)
	if err := s.sum(claims, read.start, data); err != nil || !due {
		return err
	}
	return s.finish()
}

// claim takes what a read covers out of the gaps, and reports whether the check is now due.
func (s *summed) claim(read span) (claims []span, due bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first := s.gapAfter(read.start)
	var rests []span
	for _, gap := range s.gaps[first:] {
		if gap.start >= read.end {
			break
		}
		claim := span{max(gap.start, read.start), min(gap.end, read.end)}
		if len(s.gaps) >= maxGaps && claim.end < gap.end {
			claim.start = gap.start // rather than split the gap in two
		}
		for _, rest := range [...]span{{gap.start, claim.start}, {claim.end, gap.end}} {
			if rest.size() > 0 {
				rests = append(rests, rest)
			}
		}
		claims = append(claims, claim)
		s.taken += claim.size()
	}
	s.gaps = slices.Replace(s.gaps, first, first+len(claims), rests...)
	return claims, s.taken+checkAhead >= s.due
}

// gapAfter returns the index of the first gap that ends after off.
func (s *summed) gapAfter(off int64) int {
	return sort.Search(len(s.gaps), func(i int) bool { return s.gaps[i].end > off })
}

// sum adds claims to the CRC, or gives them back if it fails. data is the bytes from off, if any are at hand.
func (s *summed) sum(claims []span, off int64, data []byte) error {
	var share uint32
	var complete bool
	defer func() { s.endClaims(claims, share, complete) }()
	for _, claim := range claims {
		next, err := s.shareOf(claim, off, data)
		if err != nil {
			return err
		}
		share ^= next
	}
	complete = true
	return nil
}

// shareOf returns a claim's share in the CRC. A loan may be of a whole tensor, so a large claim is
// divided among cores, unless the blob is no lender and may be a stream.
func (s *summed) shareOf(claim span, off int64, data []byte) (uint32, error) {
	const maxParts, minPartBytes = 4, 2 << 20
	parts := min(maxParts, claim.size()/minPartBytes)
	if _, lends := s.Blob.(Lender); !lends || parts < 2 {
		crc, err := s.crcOf(claim, off, data)
		return shiftCRC(crc, s.Size()-claim.end), err
	}
	shares := make([]uint32, parts)
	edge := func(i int) int64 { return claim.start + claim.size()*int64(i)/parts }
	err := parallel.Each(int(parts), maxParts, func(i int) error {
		crc, err := s.crcOf(span{edge(i), edge(i + 1)}, off, data)
		shares[i] = shiftCRC(crc, s.Size()-edge(i+1))
		return err
	})
	var whole uint32
	for _, share := range shares {
		whole ^= share
	}
	return whole, err
}

func (s *summed) crcOf(part span, off int64, data []byte) (crc uint32, err error) {
	if part.start >= off && part.end <= off+int64(len(data)) {
		return updateCRC(0, data[part.start-off:part.end-off]), nil
	}
	for at := part.start; at < part.end && err == nil; at += MaxFill {
		err = Borrow(func(in *Loans) error {
			piece, err := in.Get(s.Blob, at, int(min(MaxFill, part.end-at)))
			crc = updateCRC(crc, piece)
			return err
		})
	}
	return crc, err
}

func (s *summed) endClaims(claims []span, share uint32, complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.progress.Broadcast()
	if complete {
		s.crc ^= share
	}
	for _, claim := range claims {
		if complete {
			s.done += claim.size()
		} else {
			s.gaps = slices.Insert(s.gaps, s.gapAfter(claim.start), claim)
			s.taken -= claim.size()
		}
	}
}

// finish sums the gaps, waits for the claims of other reads, and compares the CRC.
func (s *summed) finish() error {
	for {
		claims, _ := s.claim(span{0, s.Size()})
		if err := s.sum(claims, 0, nil); err != nil {
			return err
		}
		crc, complete := s.awaitClaims()
		switch {
		case !complete: // another read failed, and gave its claims back
		case crc == s.want:
			s.sound.Store(true)
			return nil
		default:
			return fmt.Errorf("zip member %.100q is damaged: its CRC is %08x, but should be %08x; "+
				"download or copy the file again", s.name, crc, s.want)
		}
	}
}

func (s *summed) awaitClaims() (crc uint32, complete bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.done < s.taken {
		s.progress.Wait()
	}
	return s.crc, s.done == s.Size()
}
