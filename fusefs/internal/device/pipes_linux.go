package device

import (
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// minSpliced is the size from which a reply gains more than a second system call costs.
	minSpliced = 64 << 10
	// maxPipes leaves most of a user's allowance of pipe buffers, 64 MiB, to other programs.
	maxPipes = 8
)

// pipes carry large replies. Written to the device, a reply has its pages pinned one by one, which
// takes as long as copying them. vmsplice pins them in batches, and copies nothing.
type pipes struct {
	idle sync.Pool // of *pipe; the collector closes those that are not used
	open atomic.Int32
	// refused is set once the system has refused a pipe's size or a splice, as some sandboxes do.
	refused atomic.Bool
}

type pipe struct{ ends [2]int }

// splice sends a reply to the device, unless it is better written.
func (ps *pipes) splice(device int, parts [][]byte) (spliced bool, _ error) {
	var size int
	vectors := make([]unix.Iovec, 0, 3)
	for _, part := range parts {
		if len(part) > 0 {
			vectors = append(vectors, unix.Iovec{Base: &part[0]})
			vectors[len(vectors)-1].SetLen(len(part))
			size += len(part)
		}
	}
	if size < minSpliced || ps.refused.Load() {
		return false, nil
	}
	p := ps.take()
	if p == nil {
		return false, nil
	}
	defer runtime.KeepAlive(p)
	defer runtime.KeepAlive(parts) // the pipe holds their pages, not a copy
	taken, err := unix.Vmsplice(p.ends[1], vectors, unix.SPLICE_F_NONBLOCK)
	if taken == size {
		_, err = unix.Splice(p.ends[0], nil, device, nil, size, 0)
	}
	switch {
	case isGone(err):
		return true, err
	case err != nil:
		ps.refused.Store(true)
		return false, nil
	case taken < size: // the parts touch more pages than the pipe has
		return false, nil
	}
	ps.idle.Put(p) // only now is it known to be empty
	return true, nil
}

// take returns an empty pipe, or nil.
func (ps *pipes) take() *pipe {
	if p, ok := ps.idle.Get().(*pipe); ok {
		return p
	}
	p := new(pipe)
	if ps.open.Add(1) > maxPipes || unix.Pipe2(p.ends[:], unix.O_CLOEXEC) != nil {
		ps.open.Add(-1)
		return nil
	}
	runtime.AddCleanup(p, ps.close, p.ends)
	if _, err := unix.FcntlInt(uintptr(p.ends[0]), unix.F_SETPIPE_SZ, pipeBytes); err != nil {
		ps.refused.Store(true)
		return nil
	}
	return p
}

func (ps *pipes) close(ends [2]int) {
	unix.Close(ends[0])
	unix.Close(ends[1])
	ps.open.Add(-1)
}
