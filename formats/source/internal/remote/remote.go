//go:build linux || darwin

// Package remote finds and opens files on the Hugging Face Hub, on web servers and in S3.
//
// Its URLs are those that [Locate] returns, with any names of files appended as they are. They hold
// no secret, and neither does any error. What it learns is shared by the whole process.
package remote

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"modelfs/formats/source/internal/blockcache"
	"modelfs/formats/source/internal/fetch"
)

// A Node is one version of a file or a folder.
type Node struct {
	IsDir    bool
	Size     int64
	Modified time.Time
	// Version is never empty. Two files with one version have the same bytes.
	Version string
	// Private says that it took credentials to reach it, or may have.
	Private bool

	// A file is read from Contents if it was fetched whole, else from one of the local files Copies
	// that exists, else from File.
	Contents []byte
	Copies   []string
	File     *fetch.File
}

// An Entry is a name in a folder.
type Entry struct {
	Name  string
	IsDir bool
	// Guessed says that the folder cannot be listed, so that it may hold others.
	Guessed bool
}

// A service is the files of one scheme. Its errors match [fs.ErrNotExist] only for an absent file.
type service interface {
	stat(url string) (*Node, error)
	list(url string) ([]Entry, error)
}

func serviceOf(url string) service {
	switch scheme, _, _ := strings.Cut(url, "://"); scheme {
	case "hf":
		return hub{}
	case "s3":
		return s3{}
	}
	return web{}
}

// Stat describes what is at a URL.
func Stat(url string) (*Node, error) { return serviceOf(url).stat(url) }

// List returns what is in a folder, sorted by name.
func List(url string) ([]Entry, error) { return serviceOf(url).list(url) }

func sortEntries(entries []Entry) []Entry {
	slices.SortStableFunc(entries, func(a, b Entry) int { return cmp.Compare(a.Name, b.Name) })
	return slices.CompactFunc(entries, func(a, b Entry) bool { return a.Name == b.Name })
}

// An absence is a file that is not there, with the reason to think so.
type absence string

func (a absence) Error() string      { return string(a) }
func (absence) Is(target error) bool { return target == fs.ErrNotExist }

// isOptional reports whether a file is of those that are looked for beside a model and are usually
// not there. Where absence cannot be told from a refusal, only these are taken to be absent.
func isOptional(name string) bool {
	endings := []string{".json", ".txt", ".model", ".jinja", ".spm", ".codes", ".tokenizer"}
	return slices.Contains(endings, path.Ext(name)) || strings.Contains(name, "-00000-of-") ||
		strings.HasPrefix(path.Base(name), "adapter_model.")
}

// cleanBelow cleans a path that must stay below where it starts. That place itself is "".
func cleanBelow(name string) (string, error) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", fmt.Errorf("a URL cannot have %q in it; write the path without", "..")
	}
	return path.Clean("/" + name)[1:], nil
}

// A rangeGetter makes one try to get the n bytes at off. It may give fewer.
type rangeGetter func(off, n int64) (io.ReadCloser, error)

// source returns what a node's file is read from.
func (n *Node) source(folder string, cache *blockcache.Cache, get rangeGetter) fetch.Source {
	failures := new(breaker)
	open := func(off, n int64) (io.ReadCloser, error) {
		return &resumingBody{get: get, failures: failures, off: off, left: n}, nil
	}
	return fetch.Source{Size: n.Size, Folder: folder, Open: open, Store: cache.Blocks(n.Version)}
}
