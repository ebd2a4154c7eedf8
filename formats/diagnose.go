package formats

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"modelfs/formats/tensor"
)

var errLFSPointer = errors.New("it is a Git LFS pointer, not the model itself; run git lfs pull")

// failedDownload recognises what a download leaves in place of a model when it goes wrong.
func failedDownload(head []byte) error {
	start := bytes.TrimLeft(head, "\ufeff \t\r\n")
	start = bytes.ToLower(start[:min(len(start), 32)])
	switch {
	case len(head) == 0:
		return errors.New("the file is empty (0 bytes); download it again")
	case bytes.Count(head, []byte{0}) == len(head):
		return errors.New("the file starts with nothing but zeros, as an incomplete download does")
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return errLFSPointer
	case bytes.HasPrefix(start, []byte("<!doctype")), bytes.HasPrefix(start, []byte("<html")):
		return errors.New("it is an HTML page, not the model itself; check the link and whether it needs a login")
	}
	return nil
}

// unrecognised explains a file that no format claims. Its name decides whether it is a damaged
// model or simply something else.
func unrecognised(name string, head []byte, cause error) error {
	if cause == nil {
		cause = fmt.Errorf("it starts with %q, which is no format that modelfs reads; it may be cut off or compressed", head[:min(len(head), 8)])
	}
	// Anything may be called .bin, but what a model repository keeps in Git LFS under that name is weights.
	if NamedLikeModel(name) || errors.Is(cause, errLFSPointer) && strings.HasSuffix(name, ".bin") {
		return cause
	}
	return fmt.Errorf("%w: %w", tensor.ErrNotModel, cause)
}
