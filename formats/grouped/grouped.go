// Package grouped is not written yet.
package grouped

import "modelfs/formats/tensor"

// Group is the tensor.Format.Group of safetensors, PyTorch and shard indexes.
func Group(c *tensor.Container) (*tensor.Container, error) { return c, nil }
