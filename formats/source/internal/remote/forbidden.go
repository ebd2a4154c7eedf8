//go:build linux || darwin

package remote

import (
	"errors"
	"io/fs"
	"path"
)

// A forbidden file got a 403, which some servers also give for an absent one.
type forbidden struct{ error }

// statOrForbid finds out what a 403 means by asking for a name beside the file that nothing has.
// If the server calls that absent, the file is there, and to go on without it could change an answer.
func statOrForbid(name string, stat func(name string) (*Node, error)) (*Node, error) {
	node, err := stat(name)
	if !errors.As(err, new(forbidden)) {
		return node, err
	}
	folder, _ := path.Split(name)
	_, control := stat(folder + "modelfs-no-such-file" + path.Ext(name))
	switch {
	case control == nil, errors.Is(control, fs.ErrNotExist):
		return nil, denied{errors.New("the server has the file but answers 403 Forbidden; make it readable there")}
	case !errors.As(control, new(forbidden)):
		return nil, control
	case isOptional(name):
		return nil, absence(err.Error())
	}
	return nil, err
}

// A denied file is there.
type denied struct{ error }
