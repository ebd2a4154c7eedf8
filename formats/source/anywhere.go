//go:build linux || darwin

package source

import (
	"io/fs"
	"slices"
)

// Anywhere is the [Storage] that takes URLs to the [Network], and every other path to its disk.
type Anywhere struct{ Disk *Disk }

func (a Anywhere) storageOf(path string) Storage {
	if IsURL(path) {
		return Network(a)
	}
	return a.Disk
}

// Locate is [Locate].
func (Anywhere) Locate(typed string) string { return Locate(typed) }

// Stat implements [Storage].
func (a Anywhere) Stat(path string) (Stamp, error) { return a.storageOf(path).Stat(path) }

// ReadDir implements [Storage].
func (a Anywhere) ReadDir(path string) ([]fs.DirEntry, error) { return a.storageOf(path).ReadDir(path) }

// Open implements [Storage].
func (a Anywhere) Open(path string, version Stamp) (File, error) {
	return a.storageOf(path).Open(path, version)
}

// Resolve is [Disk.Resolve]. A URL has no links.
func (a Anywhere) Resolve(path string) (string, Stamp, error) {
	if !IsURL(path) {
		return a.Disk.Resolve(path)
	}
	stamp, err := a.Stat(path)
	return Clean(path), stamp, err
}

// Access is [Disk.Access]. Anybody may read a URL that needs no credentials.
func (a Anywhere) Access(paths ...string) Access { return a.access(paths, nil) }

func (a Anywhere) access(paths []string, seen map[string]Stamp) Access {
	access := OwnAccess()
	for _, path := range paths {
		if !IsURL(path) {
			continue
		}
		stamp, wasSeen := seen[path]
		if !wasSeen {
			stamp, _ = a.Stat(path)
		}
		if version, ok := stamp.Version.(urlVersion); !ok || version.private {
			return privateAccess()
		}
	}
	if local := slices.DeleteFunc(slices.Clone(paths), IsURL); len(local) > 0 || len(paths) == 0 {
		access = a.Disk.access(local, seen)
	}
	return access
}
