// Package numpy is not written yet.
package numpy

import (
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

var NPY = tensor.Format{Sniff: func(source.Input, []byte) (bool, error) { return false, nil }}
var NPZ = NPY
