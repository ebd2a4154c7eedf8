//go:build linux || darwin

package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"modelfs/formats/source/internal/blockcache"
	"modelfs/formats/source/internal/fetch"
	"modelfs/internal/parallel"
)

// hub is the service of hf. A revision is looked up once in a process, and then stays at that commit.
type hub struct{}

// A commit is the files of a repository at one moment. It is kept in the cache for offline mode.
type commit struct {
	Hash     string
	Modified time.Time
	// Seen is when the revision led to it.
	Seen  time.Time
	Files []hubFile
	// IsClosed says that the repository is gated or private. Its files may be cached for one who has no token now.
	IsClosed bool
	// isPartial says that only the files in the Hugging Face cache are known.
	isPartial bool
}

type hubFile struct {
	Path string
	Size int64
	// Hash is the SHA-256 of a large file, and git's hash of a small one. It is empty if it is not known.
	Hash    string
	IsLarge bool
}

// A repository is a commit that is ready to be read.
type repository struct {
	hash      string
	isPartial bool
	// nodes and folders are by path, which is "" for the top.
	nodes   map[string]*Node
	folders map[string][]Entry
	// listed has the folders that have been listed.
	listed sync.Map
}

var repositories sync.Map // of *memo[*repository], by endpoint and name

func openRepository(located string) (_ *repository, path string, _ error) {
	name, err := parseHubName(located)
	if err != nil {
		return nil, "", err
	}
	path, name.path = name.path, ""
	key := hubEndpoint() + " " + name.String()
	known, _ := repositories.LoadOrStore(key, new(memo[*repository]))
	r, err := known.(*memo[*repository]).get(math.MaxInt64, func(*repository) (*repository, error) {
		return loadRepository(name)
	})
	return r, path, err
}

func loadRepository(name hubName) (*repository, error) {
	cache, err := blockcache.Open()
	if err != nil {
		return nil, err
	}
	api, err := newHubAPI(name)
	if err != nil {
		return nil, err
	}
	records := newHubRecords(cache, name)
	if isHubOffline() {
		c := records.find()
		if c == nil {
			return nil, errOffline
		}
		return newRepository(c, records, true, func(string, hubFile) rangeGetter { return getOffline }), nil
	}
	c, err := api.commit()
	if errors.As(err, new(unreachable)) {
		// A branch may have moved since it was last seen, but a commit cannot.
		if c := records.kept(name.revision); c != nil && c.Hash == name.revision {
			return newRepository(c, records, true, api.getter), nil
		}
		err = fmt.Errorf("%w, or set HF_HUB_OFFLINE=1 to use what is cached", err)
	}
	if err != nil {
		return nil, err
	}
	records.keep(c)
	return newRepository(c, records, api.hasToken || c.IsClosed, api.getter), nil
}

var errOffline = errors.New("it is not cached, and offline mode is on; unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE")

func getOffline(int64, int64) (io.ReadCloser, error) { return nil, errOffline }

func newRepository(
	c *commit, records hubRecords, private bool, getter func(hash string, file hubFile) rangeGetter,
) *repository {
	folder := &Node{IsDir: true, Modified: c.Modified, Version: c.Hash, Private: private}
	r := &repository{
		hash: c.Hash, isPartial: c.isPartial, nodes: map[string]*Node{"": folder}, folders: map[string][]Entry{},
	}
	for _, file := range c.Files {
		if !fs.ValidPath(file.Path) || file.Path == "." || file.Size < 0 || file.Size > maxFileBytes {
			continue
		}
		// Equal files share their blocks between revisions and repositories, but not between servers.
		contents := cmp.Or(file.Hash, records.name.id+" "+c.Hash+" "+file.Path)
		node := &Node{
			Size: file.Size, Modified: c.Modified, Private: private,
			Version: fmt.Sprint(hubEndpoint(), " ", contents, " ", file.Size),
			Copies:  records.copiesOf(c.Hash, file),
		}
		node.File = fetch.NewFile(node.source(c.Hash+"/"+path.Dir(file.Path), records.cache, getter(c.Hash, file)))
		for at := file.Path; r.nodes[at] == nil; node = folder {
			r.nodes[at] = node
			parent, name := path.Split(at)
			at = strings.TrimSuffix(parent, "/")
			r.folders[at] = append(r.folders[at], Entry{Name: name, IsDir: node.IsDir})
		}
	}
	for name, entries := range r.folders {
		r.folders[name] = sortEntries(entries)
	}
	return r
}

func (hub) stat(located string) (*Node, error) {
	r, path, err := openRepository(located)
	switch {
	case err != nil:
		return nil, err
	case r.nodes[path] != nil:
		return r.nodes[path], nil
	case r.isPartial && !isOptional(path):
		return nil, errOffline
	}
	return nil, absence(fmt.Sprintf("no such file in commit %.7s; modelfs ls lists the repository's models", r.hash))
}

func (h hub) list(located string) ([]Entry, error) {
	node, err := h.stat(located)
	if err != nil {
		return nil, err
	}
	if !node.IsDir {
		return nil, absence("it is no folder")
	}
	r, path, _ := openRepository(located)
	if _, again := r.listed.LoadOrStore(path, true); !again {
		r.beginCheckpoint(path)
	}
	return r.folders[path], nil
}

// beginCheckpoint starts to fetch what is opened after a checkpoint's folder has been listed. Its index,
// its settings and its first headers would else be asked for in turn, each with a redirect.
func (r *repository) beginCheckpoint(folder string) {
	const mostFiles = 8
	config := r.nodes[path.Join(folder, "config.json")]
	var nodes []*Node
	for _, pattern := range []string{"model.safetensors*", "model-*-of-*.safetensors"} {
		for _, entry := range r.folders[folder] {
			if matched, _ := path.Match(pattern, entry.Name); matched && len(nodes) < mostFiles {
				nodes = append(nodes, r.nodes[path.Join(folder, entry.Name)])
			}
		}
	}
	if config == nil || nodes == nil {
		return
	}
	exists := func(local string) bool {
		_, err := os.Stat(local)
		return err == nil
	}
	for _, node := range append(nodes, config) {
		if !node.IsDir && !slices.ContainsFunc(node.Copies, exists) {
			go parallel.Recovering(func() error { //nolint:errcheck // whoever wants the file meets the failure
				_, err := node.File.Open().ReadAt(make([]byte, 1), 0)
				return err
			})
		}
	}
}

// Pin returns a URL that leads to the same commit in any process. It leaves other URLs as they are.
func Pin(located string) string {
	if !strings.HasPrefix(located, "hf://") {
		return located
	}
	r, _, err := openRepository(located)
	if err != nil {
		return located
	}
	name, _ := parseHubName(located)
	name.revision = r.hash
	return name.String()
}
