package catalog

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"

	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/internal/once"
)

// OriginName is the unlisted file in which each directory of a mount says what it shows. A copy of
// the mount lacks it. It is empty in the directories inside a model, which stand for themselves.
const OriginName = ".modelfs-origin"

// An origin says how to find a model or a folder of a mount again: at Place below the
// [Catalog.Root] of Sources, with Steps applied to each model.
type origin struct {
	Sources  []string
	Place    string
	IsModel  bool
	OneShard bool
	Ranks    int
	Steps    edit.Edits
	// Namespace is the daemon's, in which the paths have their meaning.
	Namespace string
	// Pinned are the paths of Steps, with the commits that those on the Hub have in the daemon.
	Pinned []string
}

// Origin returns the contents of [OriginName] for the entry that is at place in a mount of the
// given absolute paths.
func (c *Catalog) Origin(entry Entry, place string, sources []string, steps edit.Edits) ([]byte, error) {
	// What has a path of its own is found by that, so that it does not depend on its neighbours.
	if folder, ok := entry.Folder.(storeOrFolder); ok {
		sources, place = []string{folder.Path()}, "."
	}
	if entry.Model != nil && entry.Model.Variant == "" {
		sources, place = []string{entry.Model.Path}, "."
	}
	quote := json.MarshalFunc(func(path string) ([]byte, error) { // a path need not be UTF-8
		return json.Marshal(strconv.Quote(path))
	})
	return json.Marshal(origin{
		Sources:   pinned(sources),
		Pinned:    pinned(steps.Paths()),
		Place:     place,
		IsModel:   entry.Model != nil,
		OneShard:  c.OneShard,
		Ranks:     c.Ranks,
		Steps:     steps,
		Namespace: ownNamespace(),
	}, json.WithMarshalers(quote))
}

func pinned(paths []string) []string {
	paths = slices.Clone(paths)
	for i, path := range paths {
		paths[i] = source.Pin(path)
	}
	return paths
}

// parseOrigin refuses an origin that could lead this process to another model than the mount's.
func parseOrigin(text []byte) (*origin, error) {
	unquote := json.UnmarshalFunc(func(text []byte, path *string) error {
		err := json.Unmarshal(text, path)
		if err == nil {
			*path, err = strconv.Unquote(*path)
		}
		return err
	})
	o := new(origin)
	err := json.Unmarshal(text, o, json.RejectUnknownMembers(true), json.WithUnmarshalers(unquote))
	if err != nil {
		return nil, errOtherVersion
	}
	return o, o.checkPaths()
}

var errOtherVersion = errors.New("another version of modelfs serves it")

// paths returns those of the sources, and those that the edits name.
func (o *origin) paths() []string { return slices.Concat(o.Sources, o.Steps.Paths()) }

// processPath matches the paths that lead somewhere else for each process.
var processPath = once.Regexp(`^/+(dev/+(fd/|stdin)|proc/+(thread-)?self/)`)

// checkPaths makes sure that the paths lead this process to the files that the daemon reads.
func (o *origin) checkPaths() error {
	if o.Namespace != ownNamespace() {
		return errors.New("it was mounted in another mount namespace or root, where its source may be another file")
	}
	if !slices.Equal(pinned(o.Steps.Paths()), o.Pinned) {
		return errors.New("a revision that its edits name has moved on, or cannot be looked up")
	}
	if i := slices.IndexFunc(o.paths(), processPath().MatchString); i >= 0 {
		return fmt.Errorf("only its daemon can open %s", o.paths()[i])
	}
	return nil
}

// ownNamespace is equal in two processes for which every path leads to the same file.
var ownNamespace = sync.OnceValue(func() string {
	mounts, _ := os.Readlink("/proc/self/ns/mnt") // a system without it has one namespace
	root, _ := new(source.Disk).Stat("/")
	device, number := root.Inode()
	return fmt.Sprint(mounts, " ", device, " ", number)
})
