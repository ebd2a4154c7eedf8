//go:build linux || darwin

package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"modelfs/internal/once"
)

// These bound the listing of a repository. The Hub advises at most 100,000 files.
const (
	maxHubFiles = 200_000
	maxHubPages = 1000
)

// A hubAPI makes the requests about one repository.
type hubAPI struct {
	client   client
	name     hubName
	token    tokenSource
	hasToken bool
}

func newHubAPI(name hubName) (*hubAPI, error) {
	endpoint, err := url.Parse(hubEndpoint())
	if err != nil || endpoint.Host == "" || endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, errors.New("HF_ENDPOINT is no web address; write it as in https://huggingface.co")
	}
	api := &hubAPI{client: client{timeout: defaultTimeout, origin: endpoint}, name: name, token: newTokenSource()}
	api.hasToken = api.token() != ""
	if seconds, _ := strconv.ParseFloat(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), 64); 0 < seconds && seconds < 1e9 {
		api.client.timeout = time.Duration(seconds * float64(time.Second))
	}
	if api.hasToken {
		api.client.authorize = func(request *http.Request) error {
			token := api.token()
			if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
				return errors.New("the Hugging Face token has a space or a stray character in it; set it again")
			}
			request.Header.Set("Authorization", "Bearer "+token)
			return nil
		}
	}
	return api, nil
}

// url returns an address below the endpoint. A slash in a name is escaped.
func (a *hubAPI) url(names ...string) *url.URL {
	u := *a.client.origin
	u.RawPath = u.EscapedPath()
	for _, name := range names {
		u.Path += "/" + name
		u.RawPath += "/" + url.PathEscape(name)
	}
	return &u
}

func (a *hubAPI) apiURL(verb, revision string) *url.URL {
	owner, name, _ := strings.Cut(a.name.id, "/")
	return a.url("api", a.name.kind, owner, name, verb, revision)
}

func isHash(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// commit looks up the revision and lists its files.
func (a *hubAPI) commit() (*commit, error) {
	var revision struct {
		Hash     string    `json:"sha"`
		Modified time.Time `json:"lastModified"`
		Private  bool      `json:"private"`
		// Gated is false, or says how access is granted.
		Gated any `json:"gated"`
	}
	if _, err := a.getJSON(a.apiURL("revision", cmp.Or(a.name.revision, "main")), &revision); err != nil {
		return nil, err
	}
	if !isHash(revision.Hash) {
		return nil, errors.New("the Hub names no commit for the revision")
	}
	c := &commit{Hash: revision.Hash, Modified: cmp.Or(revision.Modified, time.Now()), Seen: time.Now()}
	c.IsClosed = revision.Private || revision.Gated != nil && revision.Gated != false
	next := a.apiURL("tree", c.Hash)
	next.RawQuery = "recursive=true"
	for pages := 0; next != nil; pages++ {
		if pages == maxHubPages || len(c.Files) > maxHubFiles {
			return nil, fmt.Errorf("the repository has more than the limit of %d files", maxHubFiles)
		}
		var page []treeEntry
		var err error
		next, err = a.getJSON(next, &page)
		if err != nil {
			return nil, err
		}
		for _, entry := range page {
			if entry.Type == "file" {
				c.Files = append(c.Files, entry.file())
			}
		}
	}
	return c, nil
}

type treeEntry struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	OID  string `json:"oid"`
	LFS  *struct {
		OID string `json:"oid"`
	} `json:"lfs"`
}

func (e treeEntry) file() hubFile {
	file := hubFile{Path: e.Path, Size: e.Size, Hash: e.OID}
	if e.LFS != nil {
		file.Hash, file.IsLarge = e.LFS.OID, true
	}
	if !isHash(file.Hash) { // a gated repository shows stars instead
		file.Hash = ""
	}
	return file
}

var nextLink = once.Regexp(`<([^>]*)>[^,]*;\s*rel="?next\b`)

// getJSON returns the address of the next page, if there is one.
func (a *hubAPI) getJSON(u *url.URL, into any) (next *url.URL, _ error) {
	return retry(func() (*url.URL, error) {
		answer, err := a.client.get(u, nil)
		if err != nil {
			return nil, err
		}
		if answer.StatusCode != http.StatusOK {
			return nil, a.refusal(answer)
		}
		body, err := readAnswer(answer, maxAnswerBytes)
		if err != nil {
			return nil, err
		}
		if json.Unmarshal(body, into) != nil {
			return nil, fmt.Errorf("%s does not answer as the Hub does; check HF_ENDPOINT and any proxy", u.Host)
		}
		if link := nextLink().FindStringSubmatch(strings.Join(answer.Header.Values("Link"), ",")); link != nil {
			return onward(answer.Request.URL, link[1])
		}
		return nil, nil
	})
}

// getter reads a file of a commit. A large one lies at a signed URL, which is asked for without a
// range, since it would be good for that range alone.
func (a *hubAPI) getter(hash string, file hubFile) rangeGetter {
	target := new(link)
	resolve := func() (*url.URL, error) {
		path := strings.TrimPrefix(a.name.kind+"/", "models/") + a.name.id + "/resolve/" + hash + "/" + file.Path
		u := a.url(strings.Split(path, "/")...)
		if !file.IsLarge {
			return u, nil
		}
		answer, elsewhere, err := a.client.follow(http.MethodHead, u, nil, func(to *url.URL) bool {
			return sameOrigin(to, u)
		})
		if answer == nil {
			return elsewhere, err
		}
		if answer.StatusCode != http.StatusOK {
			return nil, a.refusal(answer)
		}
		discard(answer)
		return answer.Request.URL, nil
	}
	return func(off, n int64) (io.ReadCloser, error) {
		answer, err := target.get(a.client, off, n, resolve)
		if err != nil {
			return nil, err
		}
		if !isSuccess(answer) {
			return nil, a.refusal(answer)
		}
		return rangeOf(answer, off, n, file.Size)
	}
}

// refusal explains an answer that is no success, and closes it.
func (a *hubAPI) refusal(answer *http.Response) error {
	defer discard(answer)
	if !sameOrigin(answer.Request.URL, a.client.origin) {
		return fmt.Errorf("the Hub's storage, %s, answers %s", answer.Request.URL.Host, statusAndCause(answer))
	}
	said := answer.Header.Get("X-Error-Message")
	if token := a.token(); token != "" {
		said = strings.ReplaceAll(said, token, "...")
	}
	login := "set HF_TOKEN or run hf auth login"
	if a.hasToken {
		login = "use a token that may read it"
	}
	var cause string
	switch code := answer.Header.Get("X-Error-Code"); {
	case code == "GatedRepo":
		cause = "the repository is gated; ask for access on its page, and " + login
	case code == "RevisionNotFound":
		cause = fmt.Sprintf("the repository has no revision %q; name a branch, a tag or a commit", a.name.revision)
	case strings.HasPrefix(said, "Invalid credentials") && a.hasToken:
		cause = "the Hub does not accept the token; set HF_TOKEN to a valid one or run hf auth login"
	case code == "RepoNotFound", answer.StatusCode == http.StatusUnauthorized:
		cause = "the repository is absent or private; check its name, or " + login
	case answer.StatusCode == http.StatusNotFound, answer.StatusCode == http.StatusForbidden:
		cause = "it is absent or private; check the name and the revision, or " + login
	default:
		cause = "the Hub refuses"
	}
	return fmt.Errorf("%s (%s)", cause, strings.TrimSuffix(statusOf(answer)+": "+scrub(said), ": "))
}
