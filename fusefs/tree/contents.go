package tree

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/layout"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

// An item is something inside one version of a model's directory: a blob.Blob or a directory.
type item any

// A directory is immutable.
type directory interface {
	// list returns the entries in any order.
	list() ([]Entry, error)
	lookup(name string) (item, error)
}

// descend returns the item at a slash-separated path below dir.
func descend(dir directory, path string) (found item, err error) {
	found = dir
	for name := range strings.SplitSeq(path, "/") {
		if name == "." {
			continue
		}
		dir, ok := found.(directory)
		if !ok {
			return nil, fs.ErrNotExist
		}
		found, err = dir.lookup(name)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// absentError is a name that does not exist, with the reason.
type absentError struct{ error }

func (absentError) Is(target error) bool { return target == fs.ErrNotExist }

// absent turns the reason why a view cannot be made into its absence, unless the source failed.
func absent(reason error) error {
	if reason == nil || source.IsTransient(reason) {
		return reason
	}
	return absentError{reason}
}

// A fileSet is a directory of files and further sets, by name.
type fileSet map[string]item

// nest arranges files by their slash-separated paths.
func nest(files map[string]blob.Blob) fileSet {
	set := fileSet{}
	for path, file := range files {
		set.add(path, file)
	}
	return set
}

func (s fileSet) add(path string, file blob.Blob) {
	name, rest, nested := strings.Cut(path, "/")
	if !nested {
		s[name] = file
		return
	}
	folder, ok := s[name].(fileSet)
	if !ok {
		folder = fileSet{}
		s[name] = folder
	}
	folder.add(rest, file)
}

func (s fileSet) list() (entries []Entry, _ error) {
	for name, found := range s {
		entry := Entry{Name: name}
		if _, ok := found.(fileSet); ok {
			entry.Type = fs.ModeDir
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

func (s fileSet) lookup(name string) (item, error) {
	if found, ok := s[name]; ok {
		return found, nil
	}
	return nil, absent(fmt.Errorf("no such file among %s", strings.Join(slices.Sorted(maps.Keys(s)), ", ")))
}

// residentBytes estimates what a file or a set holds on the heap.
func residentBytes(it item) (total int64) {
	set, ok := it.(fileSet)
	if !ok {
		return blob.Resident(it.(blob.Blob))
	}
	for _, below := range set {
		total += residentBytes(below)
	}
	return total
}

// A damagedDirectory shows why a model cannot be opened. Its metadata.json fails to read, so that
// no script takes it for a model without tensors.
type damagedDirectory struct{ cause error }

func (d damagedDirectory) files() fileSet {
	message := blob.Bytes(text.Printable(d.cause.Error()) + "\n")
	// With a size of 0 the kernel would answer a read by itself.
	unreadable := blob.Deferred(message.Size(), func() (blob.Blob, error) { return nil, d.cause })
	return fileSet{"error.txt": message, layout.IndexName: unreadable}
}

func (d damagedDirectory) list() ([]Entry, error) { return d.files().list() }

// lookup does not call a tensor absent when the source could not be read to tell.
func (d damagedDirectory) lookup(name string) (item, error) {
	if file, ok := d.files()[name]; ok {
		return file, nil
	}
	return nil, absent(d.cause)
}
