package term

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"modelfs/internal/text"
)

// Progress shows how far long work has come, on one line of a terminal. Elsewhere, and for work
// that ends soon, it shows nothing. It is safe for concurrent use.
type Progress struct {
	done atomic.Int64
	stop chan struct{}
}

// StartProgress begins to show progress towards total bytes.
func StartProgress(w io.Writer, label string, total int64) *Progress {
	p, start := new(Progress), time.Now()
	if total > 0 {
		p.start(w, func() string {
			done := p.done.Load()
			return fmt.Sprintf("%s %3.0f%%  %s of %s  %s/s", label, 100*float64(done)/float64(total),
				Size(done), Size(total), Size(int64(float64(done)/time.Since(start).Seconds())))
		})
	}
	return p
}

// StartStatus begins to show the line that describe gives, for work whose size is not known in bytes.
func StartStatus(w io.Writer, describe func() string) *Progress {
	p := new(Progress)
	p.start(w, describe)
	return p
}

// Remark gives what is added to every line of progress.
var Remark = func() string { return "" }

// lineInUse leaves the line to the first of several pieces of work.
var lineInUse atomic.Bool

func (p *Progress) start(w io.Writer, describe func() string) {
	if Width(w) > 0 && !lineInUse.Swap(true) {
		p.stop = make(chan struct{})
		go p.show(w, describe)
	}
}

func (p *Progress) show(w io.Writer, describe func() string) {
	const eraseLine = "\r\x1b[K"
	ticks := time.Tick(250 * time.Millisecond)
	for shown := false; ; shown = true {
		select {
		case <-ticks:
			fmt.Fprint(w, eraseLine+text.Shorten(text.Printable(describe()+Remark()), max(Width(w)-1, 1)))
		case <-p.stop:
			if shown {
				fmt.Fprint(w, eraseLine)
			}
			close(p.stop)
			return
		}
	}
}

// Add counts bytes as done.
func (p *Progress) Add(bytes int64) { p.done.Add(bytes) }

// Stop erases the line. Call it once, before writing anything else.
func (p *Progress) Stop() {
	if p.stop != nil {
		p.stop <- struct{}{}
		<-p.stop
		lineInUse.Store(false)
	}
}
