// Package pieces is the engine of diff, stats, verify and hash: it runs reductions over tensors on
// all cores.
//
// A job is cut into pieces at places that depend on the job alone. Pieces are measured in any order
// but merged in their own, so a result is the same bits on any number of cores. Workers run at most
// a fixed distance ahead of the merging, so memory grows with neither the size nor the number of jobs.
package pieces

import (
	"iter"
	"runtime"
	"sync"

	"modelfs/formats/blob"
	"modelfs/internal/parallel"
)

const (
	// ValueStep is a good [Job.Step] for values: a multiple of every block length, and small enough
	// that a piece which has to be copied stays in the second-level cache.
	ValueStep = 1 << 17
	// ByteStep is a good [Job.Step] for stored bytes.
	ByteStep = 1 << 20

	// A worker takes several pieces at once, to meet the others less often at the lock and in the
	// page tables of a mapped file. A batch ends at whichever limit comes first.
	batchUnits  = 1 << 22
	batchPieces = 256
	// batchesPerWorker bounds the batches that are taken but not yet merged.
	batchesPerWorker = 8
)

// A Job is one reduction, whose pieces each give a P.
type Job[P any] struct {
	// Length is the number of units, such as values or bytes, and Step the number in a piece.
	Length, Step int64
	// Bytes is what the whole job counts for in the progress.
	Bytes int64
	// Measure reduces the n units from first. It runs concurrently, and must keep nothing from in.
	// A panic in it fails the piece.
	Measure func(in *blob.Loans, first int64, n int) (P, error)
	// Merge, if set, takes each piece's result in order. Finish comes last, with the error of the first
	// piece that failed, which ends that job alone. No two calls of either overlap, even across jobs.
	Merge  func(P)
	Finish func(error)
}

// Progress is told of the work that is done.
type Progress interface{ Add(bytes int64) }

// Run does the jobs, and finishes them in their order.
func Run[P any](progress Progress, jobs iter.Seq[Job[P]]) {
	next, stop := iter.Pull(jobs)
	defer stop()
	workers := runtime.GOMAXPROCS(0)
	e := &engine[P]{progress: progress, nextJob: next, window: make([]batch[P], workers*batchesPerWorker)}
	e.roomMade.L = &e.mu
	var running sync.WaitGroup
	for range workers {
		running.Go(e.work)
	}
	running.Wait()
}

// A started job is one that is being cut, measured or merged.
type started[P any] struct {
	Job[P]
	cut      int64 // units handed out
	reported int64 // bytes of progress
	finished bool
}

type piece[P any] struct {
	job    *started[P]
	first  int64
	n      int64
	result P
	err    error
}

type batch[P any] struct {
	pieces   []piece[P]
	measured bool
}

type engine[P any] struct {
	progress Progress

	mu       sync.Mutex
	roomMade sync.Cond
	nextJob  func() (Job[P], bool)
	cutting  *started[P]
	// window is a ring that holds the batches numbered from merged up to taken.
	window        []batch[P]
	merged, taken int
}

func (e *engine[P]) work() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for {
		for e.taken-e.merged == len(e.window) {
			e.roomMade.Wait()
		}
		b := &e.window[e.taken%len(e.window)]
		b.pieces = e.cut(b.pieces[:0])
		if len(b.pieces) == 0 {
			return
		}
		e.taken++
		e.mu.Unlock()
		measureBatch(b.pieces)
		e.mu.Lock()
		b.measured = true
		e.mergeReady()
	}
}

// cut appends the next batch's pieces. An empty job has one empty piece.
func (e *engine[P]) cut(pieces []piece[P]) []piece[P] {
	for units := int64(0); units < batchUnits && len(pieces) < batchPieces; {
		if e.cutting == nil || e.cutting.finished || e.cutting.cut == e.cutting.Length {
			job, ok := e.nextJob()
			if !ok {
				break
			}
			e.cutting = &started[P]{Job: job}
		}
		job := e.cutting
		n := min(job.Step, job.Length-job.cut)
		pieces = append(pieces, piece[P]{job: job, first: job.cut, n: n})
		job.cut += n
		units += n
	}
	return pieces
}

// measureBatch skips what follows a failure in the same job.
func measureBatch[P any](pieces []piece[P]) {
	var failed *started[P]
	for i := range pieces {
		p := &pieces[i]
		if p.n == 0 || p.job == failed {
			continue
		}
		p.err = parallel.Recovering(p.measure)
		if p.err != nil {
			failed = p.job
		}
	}
}

func (p *piece[P]) measure() error {
	return blob.Borrow(func(in *blob.Loans) (err error) {
		p.result, err = p.job.Measure(in, p.first, int(p.n))
		return err
	})
}

// mergeReady merges the batches that are measured and wait for no earlier one.
func (e *engine[P]) mergeReady() {
	for ; e.window[e.merged%len(e.window)].measured; e.merged++ {
		b := &e.window[e.merged%len(e.window)]
		for i := range b.pieces {
			e.merge(&b.pieces[i])
		}
		b.measured = false
		e.roomMade.Broadcast()
	}
}

func (e *engine[P]) merge(p *piece[P]) {
	job, end := p.job, p.first+p.n
	if job.finished {
		return
	}
	if p.err == nil && p.n > 0 && job.Merge != nil {
		job.Merge(p.result)
	}
	done := job.Bytes
	job.finished = p.err != nil || end == job.Length
	if job.finished {
		job.Finish(p.err)
	} else {
		done = int64(float64(job.Bytes) * float64(end) / float64(job.Length))
	}
	e.progress.Add(done - job.reported)
	job.reported = done
}
