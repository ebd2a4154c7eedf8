//go:build linux || darwin

package remote

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"modelfs/formats/source/internal/blockcache"
)

// This file holds what the Hugging Face libraries keep on this machine: settings, the token and files.

func isOn(variable string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv(variable)))
}

func isHubOffline() bool { return isOn("HF_HUB_OFFLINE") || isOn("TRANSFORMERS_OFFLINE") }

// pathSetting returns the path in the first of some variables that is set, or "".
func pathSetting(variables ...string) string {
	for _, variable := range variables {
		path := os.ExpandEnv(os.Getenv(variable))
		if below, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(os.Getenv("HOME"), below)
		}
		if path != "" {
			path, _ = filepath.Abs(path) // without a working directory there is no such file
			return path
		}
	}
	return ""
}

func inHubHome(name string) string {
	return filepath.Join(cmp.Or(pathSetting("HF_HOME"), blockcache.Home()+"/huggingface"), name)
}

// A tokenSource returns the user's token, or "".
type tokenSource func() string

// newTokenSource reads the token's file each time, since other programs renew it.
func newTokenSource() tokenSource {
	if isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return func() string { return "" }
	}
	token := cmp.Or(strings.TrimSpace(os.Getenv("HF_TOKEN")), strings.TrimSpace(os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if token != "" {
		return func() string { return token }
	}
	path := cmp.Or(pathSetting("HF_TOKEN_PATH"), inHubHome("token"))
	return func() string {
		text, _ := os.ReadFile(path) // without one, the Hub says what needs it
		return strings.TrimSpace(string(text))
	}
}

// hubRecords are what this machine knows of a revision, in our cache and in that of Hugging Face.
type hubRecords struct {
	cache *blockcache.Cache
	name  hubName
	// folder is the repository's in the Hugging Face cache.
	folder string
}

func newHubRecords(cache *blockcache.Cache, name hubName) hubRecords {
	root := cmp.Or(pathSetting("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), inHubHome("hub"))
	return hubRecords{cache, name, filepath.Join(root, name.kind+"--"+strings.ReplaceAll(name.id, "/", "--"))}
}

func (r hubRecords) copiesOf(hash string, file hubFile) []string {
	copies := []string{filepath.Join(r.folder, "snapshots", hash, file.Path)}
	if file.Hash != "" {
		copies = append(copies, filepath.Join(r.folder, "blobs", file.Hash))
	}
	return copies
}

func (r hubRecords) key(revision string) string {
	return strings.Join([]string{hubEndpoint(), r.name.kind, r.name.id, cmp.Or(revision, "main")}, " ")
}

func (r hubRecords) keep(c *commit) {
	if text, err := json.Marshal(c); err == nil {
		r.cache.PutNote(r.key(r.name.revision), text)
		r.cache.PutNote(r.key(c.Hash), text)
	}
}

func (r hubRecords) kept(revision string) (c *commit) {
	if json.Unmarshal(r.cache.Note(r.key(revision)), &c) != nil {
		return nil
	}
	return c
}

// find returns the commit that the revision was last seen at, or nil.
func (r hubRecords) find() *commit {
	ours, hash := r.kept(r.name.revision), r.name.revision
	ref := filepath.Join(r.folder, "refs", cmp.Or(r.name.revision, "main"))
	if info, err := os.Stat(ref); err == nil && (ours == nil || info.ModTime().After(ours.Seen)) {
		text, _ := os.ReadFile(ref) // a failure is no hash
		hash = strings.TrimSpace(string(text))
	}
	if !isHash(hash) {
		return ours
	}
	return cmp.Or(r.kept(hash), r.snapshot(hash), ours)
}

// snapshot returns as much of a commit as has been downloaded, or nil.
func (r hubRecords) snapshot(hash string) *commit {
	c, files := &commit{Hash: hash, isPartial: true}, os.DirFS(filepath.Join(r.folder, "snapshots", hash))
	_ = fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, _ error) error { // what fails is not cached
		if info, err := fs.Stat(files, path); err == nil && info.Mode().IsRegular() {
			c.Files = append(c.Files, hubFile{Path: path, Size: info.Size()})
			c.Modified = info.ModTime()
		}
		return nil
	})
	if len(c.Files) == 0 {
		return nil
	}
	return c
}
