// Package fakehub is a Hugging Face Hub on loopback, for tests and the benchmark.
//
// Like the real one it pages its listings, redirects small files within itself and large ones to
// signed URLs on another origin, binds those to the range that they were asked with, and lets them expire.
package fakehub

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
)

// Signature is in every signed URL.
const Signature = "s1gned-s3cret"

// A Hub is a running server and its storage. Set its fields before the first request.
type Hub struct {
	// URL is the endpoint, and StorageURL the origin of signed URLs.
	URL, StorageURL string
	// Token is the only valid one.
	Token string
	// PageSize is how many entries a listing has a page.
	PageSize int
	Link

	// Requests and Bytes count what is asked of and sent from files.
	Requests, Bytes atomic.Int64
	// Resolves counts the signed URLs, and Leaks the requests that brought credentials to the storage.
	Resolves, Leaks atomic.Int64

	servers []*httptest.Server
	epoch   atomic.Int64
	fault   atomic.Pointer[Fault]

	mu           sync.Mutex
	repositories map[string]*repository
	blobs        map[string]string // paths by hash
}

// A Fault sees each request first, and may answer it or pass it on.
type Fault func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Access says who may read a repository.
type Access int

// A gated repository shows its listing to all.
const (
	Public Access = iota
	Gated
	Private
)

type repository struct {
	access    Access
	revisions map[string]*commit
}

type commit struct {
	hash   string
	files  []entry
	access Access
}

type entry struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	OID  string `json:"oid"`
	LFS  *lfs   `json:"lfs,omitempty"`

	hash string
}

type lfs struct {
	OID         string `json:"oid"`
	Size        int64  `json:"size"`
	PointerSize int    `json:"pointerSize"`
}

// Start starts an empty Hub.
func Start() *Hub {
	h := &Hub{PageSize: 1000, repositories: map[string]*repository{}, blobs: map[string]string{}}
	site, storage := http.NewServeMux(), http.NewServeMux()
	site.HandleFunc("GET /api/models/{owner}/{name}/revision/{revision}", h.inCommit(Private, h.revision))
	site.HandleFunc("GET /api/models/{owner}/{name}/tree/{revision}", h.inCommit(Private, h.tree))
	site.HandleFunc("GET /api/resolve-cache/{owner}/{name}/{revision}/{path...}", h.inCommit(Gated, h.resolve))
	storage.HandleFunc("GET /{hash}", h.stored)
	files := http.NewServeMux()
	files.Handle("/api/", site)
	pages := http.NewServeMux()
	pages.HandleFunc("GET /{owner}/{name}/resolve/{revision}/{path...}", h.inCommit(Gated, h.resolve))
	files.Handle("/", pages)
	h.URL, h.StorageURL = h.Serve(files), h.Serve(storage)
	return h
}

// Serve starts another server behind the Hub's link and faults, and returns its URL.
func (h *Hub) Serve(handler http.Handler) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w = h.delay(w, r)
		if fault := h.fault.Load(); fault != nil && *fault != nil {
			(*fault)(w, r, handler)
		} else {
			handler.ServeHTTP(w, r)
		}
	}))
	server.Config.ConnContext = markConnection
	server.Start()
	h.servers = append(h.servers, server)
	return server.URL
}

// Close ends the servers, and any request that a fault holds up until its context ends.
func (h *Hub) Close() {
	for _, server := range h.servers {
		server.Config.Close()
	}
}

// Inject replaces the fault. It may be nil.
func (h *Hub) Inject(fault Fault) { h.fault.Store(&fault) }

// Expire ends every signed URL so far.
func (h *Hub) Expire() { h.epoch.Add(1) }

// Add makes the files in a folder a revision of a repository, and returns the commit.
func (h *Hub) Add(id, revision, folder string, access Access) (string, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := &commit{access: access}
	err := fs.WalkDir(os.DirFS(folder), ".", func(path string, found fs.DirEntry, err error) error {
		e := entry{Type: "directory", Path: path}
		if err == nil && !found.IsDir() {
			e, err = describe(folder, path)
			h.blobs[e.hash] = filepath.Join(folder, path)
		}
		if path != "." {
			c.files = append(c.files, e)
		}
		return err
	})
	listing, _ := json.Marshal(c.files)
	c.hash = fmt.Sprintf("%x", sha1.Sum(listing))
	if h.repositories[id] == nil {
		h.repositories[id] = &repository{access, map[string]*commit{}}
	}
	h.repositories[id].revisions[revision] = c
	h.repositories[id].revisions[c.hash] = c
	return c.hash, err
}

func describe(folder, path string) (entry, error) {
	file, err := os.Open(filepath.Join(folder, path))
	if err != nil {
		return entry{}, err
	}
	defer file.Close()
	sum := sha256.New()
	size, err := io.Copy(sum, file)
	e := entry{Type: "file", Path: path, Size: size, hash: fmt.Sprintf("%x", sum.Sum(nil))}
	e.OID = e.hash[:40]
	if slices.Contains([]string{".json", ".txt", ".md"}, filepath.Ext(path)) {
		e.hash = e.OID
	} else {
		e.LFS = &lfs{e.hash, size, 134}
	}
	return e, err
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("X-Error-Code", code)
	w.Header().Set("X-Error-Message", message)
	w.WriteHeader(status)
}

// inCommit finds a request's commit. A repository that is as closed as needsToken takes the token.
func (h *Hub) inCommit(needsToken Access, serve func(http.ResponseWriter, *http.Request, *commit)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		found := h.repositories[r.PathValue("owner")+"/"+r.PathValue("name")]
		var c *commit
		if found != nil {
			c = found.revisions[r.PathValue("revision")]
		}
		h.mu.Unlock()
		switch token := r.Header.Get("Authorization"); {
		case token != "" && token != "Bearer "+h.Token:
			refuse(w, http.StatusUnauthorized, "", "Invalid credentials in Authorization header")
		case found == nil, found.access == Private && token == "":
			refuse(w, http.StatusUnauthorized, "", "Invalid username or password.")
		case found.access >= needsToken && token == "":
			refuse(w, http.StatusUnauthorized, "GatedRepo", "Access to this model is restricted.")
		case c == nil:
			refuse(w, http.StatusNotFound, "RevisionNotFound", "Invalid rev id")
		default:
			serve(w, r, c)
		}
	}
}

func (h *Hub) revision(w http.ResponseWriter, r *http.Request, c *commit) {
	var siblings []map[string]string
	for _, e := range c.files {
		if e.Type == "file" {
			siblings = append(siblings, map[string]string{"rfilename": e.Path})
		}
	}
	_ = json.MarshalWrite(w, map[string]any{
		"id": r.PathValue("owner") + "/" + r.PathValue("name"), "sha": c.hash,
		"lastModified": "2026-01-02T03:04:05.000Z", "siblings": siblings,
		"private": c.access == Private, "gated": map[bool]any{false: false, true: "manual"}[c.access == Gated],
	})
}

func (h *Hub) tree(w http.ResponseWriter, r *http.Request, c *commit) {
	first, _ := strconv.Atoi(r.FormValue("cursor"))
	end := min(first+h.PageSize, len(c.files))
	if end < len(c.files) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%d>; rel="next"`, h.URL, r.URL.Path, end))
	}
	_ = json.MarshalWrite(w, c.files[first:end])
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request, c *commit) {
	at := slices.IndexFunc(c.files, func(e entry) bool { return e.Path == r.PathValue("path") && e.Type == "file" })
	if at < 0 {
		refuse(w, http.StatusNotFound, "EntryNotFound", "Entry not found")
		return
	}
	e := c.files[at]
	w.Header().Set("X-Repo-Commit", c.hash)
	w.Header().Set("X-Linked-Etag", strconv.Quote(e.hash))
	switch {
	case e.LFS != nil:
		h.Resolves.Add(1)
		signed := url.Values{"Expires": {fmt.Sprint(h.epoch.Load())}, "Signature": {Signature}}
		signed.Set("range", r.Header.Get("Range"))
		w.Header().Set("X-Linked-Size", fmt.Sprint(e.Size))
		http.Redirect(w, r, h.StorageURL+"/"+e.hash+"?"+signed.Encode(), http.StatusFound)
	case strings.HasPrefix(r.URL.Path, "/api/"):
		h.serveBlob(w, r, e.hash)
	default:
		inside := strings.Replace(r.URL.EscapedPath(), "/resolve/", "/", 1)
		http.Redirect(w, r, "/api/resolve-cache"+inside, http.StatusTemporaryRedirect)
	}
}

func (h *Hub) stored(w http.ResponseWriter, r *http.Request) {
	switch bound := r.FormValue("range"); {
	case r.Header.Get("Authorization") != "":
		h.Leaks.Add(1)
		http.Error(w, "Only one auth mechanism allowed", http.StatusBadRequest)
	case r.FormValue("Signature") != Signature, r.FormValue("Expires") != fmt.Sprint(h.epoch.Load()):
		http.Error(w, "Request has expired: "+r.URL.String(), http.StatusForbidden)
	case bound != "" && bound != r.Header.Get("Range"):
		http.Error(w, "Auth failed: invalid range", http.StatusForbidden)
	default:
		h.serveBlob(w, r, r.PathValue("hash"))
	}
}

func (h *Hub) serveBlob(w http.ResponseWriter, r *http.Request, hash string) {
	h.mu.Lock()
	path := h.blobs[hash]
	h.mu.Unlock()
	w.Header().Set("ETag", strconv.Quote(hash))
	h.ServeFile(w, r, path)
}

// ServeFile serves a file with ranges and counts it. Its validators are those that the handler has set.
func (h *Hub) ServeFile(w http.ResponseWriter, r *http.Request, path string) {
	file, err := os.Open(path)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer file.Close()
	h.Requests.Add(1)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(counting{w, &h.Bytes}, r, "", time.Time{}, file)
}
