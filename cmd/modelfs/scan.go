package main

import (
	"fmt"
	"os"

	"modelfs/cmd/modelfs/internal/term"
)

// showScan shows on a terminal how the search for models is going.
func (p *pipeline) showScan() *term.Progress {
	return term.StartStatus(os.Stderr, func() string {
		return fmt.Sprintf("looking for models: %d files so far", p.models.Examined())
	})
}
