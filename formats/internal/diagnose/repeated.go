package diagnose

import "fmt"

// maxSpelledOut keeps the sentences about a million odd tensors from outweighing the model.
const maxSpelledOut = 1000

// Repeated collects an oddity that any number of tensors may have.
type Repeated struct {
	sentences []string
	more      int
}

// Addf notes one more.
func (r *Repeated) Addf(format string, args ...any) {
	if len(r.sentences) < maxSpelledOut {
		r.sentences = append(r.sentences, fmt.Sprintf(format, args...))
	} else {
		r.more++
	}
}

// Oddities returns the first ones, and a count of the rest under their plural name.
func (r *Repeated) Oddities(plural string) []string {
	if r.more == 0 {
		return r.sentences
	}
	return append(r.sentences, fmt.Sprintf("further %s: %d", plural, r.more))
}
