package source

import "path"

// Consult lets read look at a file of a store that may turn out to be no part of the model, such as
// a neighbour's index. A change to it makes the store's set stale, but it is not held or tallied.
func Consult(store Store, name string, read func(Input) error) error {
	if f, inSet := store.(folder); inSet && checkLocal(name) == nil {
		if _, err := f.set.Stat(f.prefix + path.Clean(name)); err != nil {
			return err
		}
		scratch := NewSetOn(f.set.storage)
		defer scratch.Close()
		store = folder{scratch, f.prefix}
	}
	in, err := store.Open(name)
	if err != nil {
		return err
	}
	return read(in)
}
