//go:build linux || darwin

package source

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"
)

// Mapped pages count as the process's memory and need page tables, so they are given back by age.
// An era ends when enough stretches have been newly mapped, in all files together. Those that were
// not lent during it then go. Their data stays in the kernel's cache.
const (
	// stretchBytes is what one page table covers.
	stretchBytes    = 2 << 20
	stretchesPerEra = 16
	// maxPerLoan keeps a transpose, which borrows all of its source again and again, from ending
	// so many eras that it loses its own pages.
	maxPerLoan = stretchesPerEra / 4
	// Up to maxCopied bytes cost less to copy than a page fault does, with a page table to make and free.
	maxCopied = 64 << 10
)

// A mapping is a whole file in memory.
type mapping struct {
	data mmap.MMap
	// lentIn holds the era in which each stretch was last lent, or 0 if it is not in use.
	lentIn []atomic.Uint32
	// copiedFrom is the stretch in which a loan was last declined.
	copiedFrom atomic.Int64
	// lost says that a part of data is no longer the file.
	lost atomic.Bool
}

// A stretch is a part of a handle's mapping.
type stretch struct {
	of    *handle
	index int
}

var eras struct {
	// ended counts the eras before this one.
	ended atomic.Uint32

	mu    sync.Mutex
	inUse []stretch
	added int // in this era
}

// lend returns n bytes at off, or nil if the file cannot be mapped or they are better copied.
func (h *handle) lend(off int64, n int) []byte {
	h.mapOnce.Do(func() {
		h.data, _ = mmap.MapRegion(h.file, int(h.of.Size()), mmap.RDONLY, 0, 0) // on failure, pread will do
		h.lentIn = make([]atomic.Uint32, len(h.data)/stretchBytes+1)
	})
	if h.data == nil || h.lost.Load() || h.isStray(off, n) {
		return nil
	}
	era := eras.ended.Load() + 1
	var added []stretch
	for i := int(off / stretchBytes); i <= int((off+int64(n)-1)/stretchBytes); i++ {
		if h.lentIn[i].Load() != era && h.lentIn[i].Swap(era) == 0 {
			added = append(added, stretch{h, i})
		}
	}
	if added != nil {
		for old, span := range noteInUse(added) {
			old.giveBack(span)
		}
	}
	return h.data[off:][:n:n]
}

// isStray reports whether a loan would map a stretch for a few bytes, as a scattered row does.
// The second in a row from one stretch is a sign that more will follow.
func (m *mapping) isStray(off int64, n int) bool {
	index := off / stretchBytes
	return n <= maxCopied && m.lentIn[index].Load() == 0 && m.copiedFrom.Swap(index) != index
}

// A span is the stretches from first to last.
type span struct{ first, last int }

// noteInUse returns what to give back, if the era has ended: one span of each file, so that
// scattered reads do not cost a system call each.
func noteInUse(added []stretch) map[*handle]span {
	eras.mu.Lock()
	defer eras.mu.Unlock()
	eras.inUse = append(eras.inUse, added...)
	eras.added += min(len(added), maxPerLoan)
	if eras.added < stretchesPerEra {
		return nil
	}
	ended := eras.ended.Add(1)
	old := map[*handle]span{}
	var kept []stretch
	for _, s := range eras.inUse {
		lentIn := &s.of.lentIn[s.index]
		if era := lentIn.Load(); era >= ended || !lentIn.CompareAndSwap(era, 0) {
			kept = append(kept, s)
		} else if so, ok := old[s.of]; ok {
			old[s.of] = span{min(so.first, s.index), max(so.last, s.index)}
		} else {
			old[s.of] = span{s.index, s.index}
		}
	}
	eras.inUse, eras.added = kept, 0
	return old
}

// giveBack maps a span anew, which is safe while it is being read. MADV_DONTNEED would leave the
// page tables, before Linux 6.14.
func (h *handle) giveBack(s span) {
	if !h.use() {
		return
	}
	defer h.release()
	// The kernel maps the neighbours of a page with it, and frees only a table that is wholly inside.
	start := max(s.first-1, 0) * stretchBytes
	part := h.data[start:min((s.last+1)*stretchBytes, len(h.data))]
	_, err := unix.MmapPtr(h.fd, int64(start), unsafe.Pointer(unsafe.SliceData(part)), uintptr(len(part)),
		unix.PROT_READ, unix.MAP_SHARED|unix.MAP_FIXED)
	if err != nil {
		h.lost.Store(true)
	}
}

// unmap leaves a lost mapping alone, since something else may lie in the gap.
func (m *mapping) unmap() {
	if m.data != nil && !m.lost.Load() {
		_ = m.data.Unmap() // fails only for a range that is not mapped
	}
}
