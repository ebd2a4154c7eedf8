package fetch

import (
	"slices"
	"time"

	"modelfs/formats/blob"
)

// How far to read ahead, in blocks.
//
// Inside the part that is being read, usually a tensor, the window is a multiple of what was read in
// a row. Going past its end is a guess, which is made only for a reader who has taken several
// neighbouring parts, and grows as guesses come true. So one tensor costs its own bytes, and a pass
// over all of them, in any order, does not wait at each.
const (
	growth    = 4
	maxWindow = 512
	// headerWindow bounds the window of a reader who names no part, until half its run is more.
	headerWindow = 16
	// A window is shared among so many requests, each of minRequest to maxRequest blocks.
	connections            = 32
	minRequest, maxRequest = 4, maxWindow / connections
	// maxRequests bounds those of one file, for all its readers.
	maxRequests = connections + connections/2

	// manyParts is more than one quantized weight has.
	manyParts = 5
	// After so many blocks were fetched a second time, a new pass has begun.
	manyRepeats = 16
)

// pause is the time without a read after which the earlier ones say nothing about the next.
const pause = 2 * time.Second

// A mark is what has happened to a block.
type mark uint8

const (
	touched mark = 1 << iota
	halfRead
	spent
	stored
	guessed
)

const marksPerPage = 256

// A history is how a file has been read of late.
type history struct {
	marks map[int64]*[marksPerPage]mark
	// parts are the first few that were read.
	parts []blob.Part
	// hasMissed says that something had to be fetched.
	hasMissed bool
	repeats   int
	pace      *pace
}

// A pace is how well guessing goes in the files of one folder, in blocks.
type pace struct {
	// joined were read from parts that follow one which was read too.
	joined int64
	// Of those that were guessed, hits were read and open are not yet.
	hits, open int64
	lastRead   time.Time
}

// allowance is how many guesses may be open.
func (p *pace) allowance() int64 { return p.joined/2 + 2*p.hits }

func (h *history) mark(index int64) *mark {
	page := h.marks[index/marksPerPage]
	if page == nil {
		page = new([marksPerPage]mark)
		h.marks[index/marksPerPage] = page
	}
	return &page[index%marksPerPage]
}

// note records a read, and reports whether it is the first of any of its blocks.
func (f *File) note(r read) (advanced bool) {
	f.resume()
	for index := r.first(); index < r.end(); index++ {
		m := f.mark(index)
		if *m&touched != 0 {
			continue
		}
		*m |= touched
		advanced = true
		if *m&guessed != 0 {
			f.pace.hits++
			f.pace.open = max(f.pace.open-1, 0)
		} else if f.isJoined(r.part) {
			f.pace.joined++
		}
	}
	if advanced && r.part.End > 0 && len(f.parts) < manyParts && !slices.Contains(f.parts, r.part) {
		f.parts = append(f.parts, r.part)
	}
	return advanced
}

// resume forgets what came before a pause.
func (f *File) resume() {
	now := time.Now()
	p := pool.paces[f.source.Folder]
	if p == nil || now.Sub(p.lastRead) > pause {
		p = new(pace)
		pool.paces[f.source.Folder] = p
	}
	if f.pace != p || f.repeats >= manyRepeats {
		f.history = history{marks: map[int64]*[marksPerPage]mark{}, pace: p}
	}
	p.lastRead = now
}

func (f *File) noteServed(b *block) {
	if b.isSpent() {
		*f.mark(b.index) |= spent
	}
	if b.served >= BlockBytes/2 {
		*f.mark(b.index) |= halfRead
	}
}

func (f *File) noteMissing(blocks []*block) {
	for _, b := range blocks {
		f.hasMissed = true
		if *f.mark(b.index)&(spent|stored) != 0 {
			f.repeats++
		}
	}
}

// isJoined reports whether what lies before a part has been read.
func (f *File) isJoined(part blob.Part) bool {
	first := part.Start / BlockBytes
	return part.End > 0 && (first == 0 || *f.mark(first - 1)&halfRead != 0)
}

// window returns how many blocks after a read are likely to be wanted, if its part is that long.
func (f *File) window(r read) int64 {
	start, run := r.part.Start/BlockBytes, int64(0)
	for r.first()-run > start && run < 2*maxWindow && *f.mark(r.first() - run - 1)&touched != 0 {
		run++
	}
	if run > 0 || r.first() == start {
		run += r.size / BlockBytes
	}
	if r.part.End == 0 {
		return min(max(min(growth*run, headerWindow), run/2), maxWindow)
	}
	return min(growth*run, maxWindow)
}

// readAhead requests the blocks that are likely to follow a read.
func (f *File) readAhead(r read) {
	all, window := blocksIn(f.source.Size), f.window(r)
	sure, allowance := blocksIn(r.part.End), int64(0)
	switch {
	case r.Whole.Load():
		sure, window = all, maxWindow
	case r.part.End == 0:
		sure = all
	case f.pace.hits > 0, len(f.parts) == manyParts && f.isJoined(r.part):
		allowance = f.pace.allowance()
		window = max(window, min(allowance, maxWindow))
	}
	size, reach := max(window/connections, minRequest), min(r.end()+window, all)
	for at := r.end(); at < reach && f.requests < maxRequests; {
		limit := min(at+size, all)
		if at >= sure && f.pace.open+size > allowance {
			return
		}
		if f.pace.open+size > allowance {
			limit = min(limit, sure)
		}
		end := at
		for end < limit && f.blocks[end] == nil && *f.mark(end)&(spent|stored) == 0 {
			end++
		}
		if end == at {
			at++
			continue
		}
		// Waiting for room for a whole request keeps requests large.
		if end > reach || !pool.hasRoom(end-at) {
			return
		}
		f.requestAhead(r.Reader, at, end, sure)
		at = end
	}
}

// requestAhead requests the blocks from first up to end. Those from sure on are guesses.
func (f *File) requestAhead(r *Reader, first, end, sure int64) {
	var blocks []*block
	for index := first; index < end; index++ {
		blocks = append(blocks, f.newBlock(index))
		if m := f.mark(index); index >= sure && *m&(touched|guessed) == 0 {
			*m |= guessed
			f.pace.open++
		}
	}
	f.request(r, blocks)
}
