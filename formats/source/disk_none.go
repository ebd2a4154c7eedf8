//go:build !linux && !darwin

package source

import (
	"errors"
	"io/fs"
	"math"
)

// NewSet returns a set in which no path opens, since this platform has no disk. See [NewSetOn].
func NewSet() *Set { return NewSetOn(noDisk{}) }

type noDisk struct{ Storage }

func (noDisk) Stat(string) (Stamp, error)            { return Stamp{}, errors.ErrUnsupported }
func (noDisk) ReadDir(string) ([]fs.DirEntry, error) { return nil, errors.ErrUnsupported }

func maxHeldFiles() int { return math.MaxInt }
