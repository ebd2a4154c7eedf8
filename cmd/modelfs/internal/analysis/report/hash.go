package report

import (
	"io"

	"modelfs/cmd/modelfs/internal/analysis/digest"
	"modelfs/cmd/modelfs/internal/term"
)

// Hashes is the result of the hash command. It holds nothing that the digests do not depend on, and
// aligns no columns, so that the output for two models differs only where they do.
type Hashes []*digest.Result

// WriteText writes a line for each tensor, and last the model's digest alone.
func (h Hashes) WriteText(w io.Writer) error {
	out := newPage(w)
	for _, r := range h {
		if r.Err != nil {
			out.line("%-*s  %s", 2*len(r.Sum), "unreadable", r.Name)
		} else {
			out.line("%s  %s", r.Sum, r.Name)
		}
	}
	if sum, ok := digest.Model(h); ok {
		out.line("%s", sum)
	}
	return out.Flush()
}

// JSON returns the digests. One that is missing is null.
func (h Hashes) JSON() term.Object {
	orNull := func(sum digest.Sum, ok bool) any {
		if !ok {
			return nil
		}
		return sum.String()
	}
	return term.Object{
		{Name: "model", Value: orNull(digest.Model(h))},
		{Name: "tensors", Value: term.RowsOf(h, func(r *digest.Result) (string, any) {
			return r.Name, orNull(r.Sum, r.Err == nil)
		})},
	}
}
