package formats

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/tensor"
)

// failedDownload recognises what a download leaves in place of a model when it goes wrong.
func failedDownload(head []byte) error {
	switch {
	case len(head) == 0:
		return errors.New("the file is empty (0 bytes); download it again")
	case bytes.Count(head, []byte{0}) == len(head):
		return errors.New("the file starts with nothing but zeros, as an incomplete download does")
	}
	return diagnose.StandIn(head)
}

// unrecognised explains a file that no format claims; cause is what [failedDownload] made of it.
// Its name decides whether it is a damaged model or simply something else.
func unrecognised(name string, head []byte, cause error) error {
	cause = cmp.Or(diagnose.StandIn(head), bareValues(name), cause, diagnose.Foreign(head), unknown(head))
	// Anything may be called .bin, but what a model repository keeps in Git LFS under that name is weights.
	if NamedLikeModel(name) || errors.Is(cause, diagnose.ErrLFSPointer) && strings.HasSuffix(name, ".bin") {
		return cause
	}
	return fmt.Errorf("%w: %w", tensor.ErrNotModel, cause)
}

// bareValues recognises a tensor's file that was copied from a mount. Only its name can tell: it may
// start with anything, zeros too.
func bareValues(name string) error {
	suffix := strings.ToUpper(strings.TrimPrefix(path.Ext(name), "."))
	typ, isType := codec.ByName(suffix)
	if suffix != "RAW" && (!isType || typ.Class == codec.Quantized) {
		return nil
	}
	return fmt.Errorf("a %s file is bare values, without a shape; "+
		"open the folder that has its metadata.json, or use the tensor's .npy view", path.Ext(name))
}

func unknown(head []byte) error {
	if diagnose.IsText(head) {
		return fmt.Errorf("it is text that starts with %.40q, which is no format that modelfs reads", head)
	}
	return fmt.Errorf("it starts with %q, which is no format that modelfs reads", head[:min(len(head), 8)])
}
