package source

import (
	"path"
	"slices"
	"strings"

	"modelfs/formats/blob"
)

// IsURL reports whether a path is one of hf, http, https or s3. Any other is a local file's.
func IsURL(path string) bool {
	scheme, _, ok := strings.Cut(path[:min(len(path), len("https://"))], "://")
	return ok && slices.Contains([]string{"hf", "http", "https", "s3"}, scheme)
}

// Clean is [path.Clean] that keeps a URL one, and makes none.
func Clean(name string) string {
	if !IsURL(name) {
		return path.Clean(name)
	}
	scheme, rest, _ := strings.Cut(name, "://")
	host, below, _ := strings.Cut(rest, "/")
	return scheme + "://" + host + strings.TrimSuffix(path.Clean("/"+below), "/")
}

// Dir is [path.Dir] in the way of [Clean].
func Dir(name string) string {
	if IsURL(name) {
		return Clean(name + "/..")
	}
	return path.Dir(name)
}

// Join is [path.Join] in the way of [Clean].
func Join(folder, name string) string {
	if IsURL(folder) {
		return Clean(folder + "/" + name)
	}
	return path.Join(folder, name)
}

// Locate returns the name by which the set's storage knows a path that a user has typed.
func (s *Set) Locate(typed string) string {
	if storage, ok := s.storage.(interface{ Locate(string) string }); ok {
		return storage.Locate(typed)
	}
	return typed
}

// Advice says how files will be read, so that those far away are fetched well.
type Advice struct {
	// Whole says that every tensor will be read.
	Whole bool
	// Once says that what is read is not worth the place of anything else in the cache.
	Once bool
}

// Advise applies to the files that are open.
func (s *Set) Advise(advice Advice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, file := range s.files {
		if far, ok := file.(interface{ advise(Advice) }); ok {
			far.advise(advice)
		}
	}
}

// IsFar reports whether a blob is a file of a [Set] that is fetched, so that reads are best made side by side.
func IsFar(b blob.Blob) bool {
	if in, ok := b.(Input); ok {
		b = in.Blob
	}
	file, ok := b.(*guarded)
	if ok {
		_, ok = file.Blob.(blob.PartReader)
	}
	return ok
}

// A urlVersion is the Version of a URL's stamp.
type urlVersion struct {
	// contents is equal only for equal bytes.
	contents string
	private  bool
}
