// Package hf is not written yet.
package hf

import (
	"errors"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// Folder returns the files of a Hugging Face model folder by name. floats is nil for the lossless
// form, else F16 or BF16. The error says why there is none.
func Folder(c *tensor.Container, floats *codec.Type) (map[string]blob.Blob, error) {
	return nil, errors.ErrUnsupported
}

// Check cheaply reports why Folder would fail, or nil.
func Check(c *tensor.Container) error { return errors.ErrUnsupported }

// Align returns a and b with equal names and layout where one is the other converted to GGUF, and
// otherwise unchanged. converted reports which of the two happened.
func Align(a, b *tensor.Container) (alignedA, alignedB *tensor.Container, converted bool, err error) {
	return a, b, false, nil
}
