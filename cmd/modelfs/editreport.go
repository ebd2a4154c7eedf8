package main

import (
	"fmt"
	"slices"
	"sync"

	"modelfs/formats"
	"modelfs/formats/tensor"
)

// An editReport keeps what the edits say of themselves until all of them have worked, so that a
// refusal stays one line. It drops what they say later, when a mount reads a changed source.
type editReport struct {
	mu    sync.Mutex
	lines []string
	ended bool
}

func (r *editReport) add(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended && !slices.Contains(r.lines, line) { // a source that is being replaced is read again
		r.lines = append(r.lines, line)
	}
}

// addConversions reports the tensors that output's writer will store in another type.
func (r *editReport) addConversions(c *tensor.Container, output formats.Format) {
	converted := slices.DeleteFunc(slices.Clone(c.Tensors), func(t *tensor.Tensor) bool {
		return output.RunnableType == nil || output.RunnableType(c.Metadata, t) == nil
	})
	if len(converted) == 0 {
		return
	}
	first, others := converted[0], ""
	if len(converted) > 1 {
		others = fmt.Sprintf(", like %d more", len(converted)-1)
	}
	r.add(fmt.Sprintf("tensor %.100q is %s, which would not run, so it is stored as %s%s",
		first.Name, first.DType, output.RunnableType(c.Metadata, first).Name, others))
}

// say writes the lines to standard error.
func (r *editReport) say() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = true
	for _, line := range r.lines {
		say(line)
	}
}
