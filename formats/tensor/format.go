package tensor

import (
	"errors"

	"modelfs/formats/blob"
	"modelfs/formats/source"
)

// ErrNotModel tells a file that is no model from a damaged one. Folders leave such files out.
var ErrNotModel = errors.New("not a model")

// HeadBytes is how much of a file's start [Format.Sniff] is given.
const HeadBytes = 4096

// A Format reads one kind of file.
type Format struct {
	// Extensions are those that promise a model, in lower case with the dot. A file that has one
	// but that no format recognises is a damaged model.
	Extensions []string
	// Sniff looks at a file cheaply; head is its first [HeadBytes]. It reports whether the file is
	// of this format, even if damaged. For a relative of the format that is no model, such as a
	// tokenizer, it returns an error that wraps [ErrNotModel] and says what the file is.
	Sniff func(in source.Input, head []byte) (bool, error)
	// Open reads and validates the headers. Its errors need not name the file.
	Open func(in source.Input) (*Container, error)
	// Group, if set, joins the tensors that together make one weight. See [Container.Grouped].
	Group func(c *Container) (*Container, error)
}

// A Writer presents a container as one file, without reading its tensors: it returns a header
// joined to the tensors' own blobs. It fails, saying why, rather than drop or alter a tensor.
type Writer func(c *Container) (blob.Blob, error)
