// Package safetensors is not written yet.
package safetensors

import (
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

var Format = tensor.Format{Sniff: func(source.Input, []byte) (bool, error) { return false, nil }}
