package layout

import (
	"errors"

	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// IsContainer cheaply reports whether a folder with these entries is a container in this layout.
func IsContainer(folder source.Store, names []string) bool { return false }

// Read reads such a folder. Its errors need not name it.
func Read(folder source.Store, names []string) (*tensor.Container, error) {
	return nil, errors.ErrUnsupported
}
