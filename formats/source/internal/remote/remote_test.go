//go:build linux || darwin

package remote

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"modelfs/formats/blob"
	"modelfs/internal/fakehub"
)

var weights = randomBytes(1, 3<<20+123)

func randomBytes(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestMain(m *testing.M) {
	firstWait = time.Millisecond
	os.Exit(m.Run())
}

// forgetAll makes this a new process, since a port may be used again.
func forgetAll() {
	repositories.Clear()
	hosts.Clear()
	objects, s3Pages, buckets = memos[*Node](100), memos[*s3Page](100), memos[*bucket](100)
}

func startHub(t *testing.T, access fakehub.Access) *fakehub.Hub {
	forgetAll()
	hub := fakehub.ForTest(t)
	hub.Put(t, "o/n", "main", access, map[string][]byte{
		"m.bin": weights, "config.json": []byte("{}"), "a b/c#.txt": []byte("text"), "a b/d/e.txt": nil, "z.md": nil,
	})
	return hub
}

func read(url string) ([]byte, error) {
	node, err := Stat(Locate(url))
	if err != nil {
		return nil, err
	}
	if node.File == nil {
		return node.Contents, nil
	}
	return blob.ReadAll(node.File.Open())
}

func wantContents(t *testing.T, url string, want []byte) {
	t.Helper()
	if got, err := read(url); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%s gives %d bytes that are not the file's: %v", url, len(got), err)
	}
}

// wantFailure requires an error that is no absence, says something, and gives no secret away.
func wantFailure(t *testing.T, url, says string) {
	t.Helper()
	_, err := read(url)
	if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), says) {
		t.Fatalf("%s: got %v, want %q", url, err, says)
	}
	if strings.Contains(err.Error(), fakehub.Signature) || strings.Contains(err.Error(), "t0ken") {
		t.Errorf("a secret is in: %v", err)
	}
}

func wantEntries(t *testing.T, url string, want ...Entry) {
	t.Helper()
	if got, err := List(url); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s holds %v, %v", url, got, err)
	}
}

func TestTheHubIsListedAcrossPagesAndPinned(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	wantEntries(t, "hf://o/n",
		Entry{Name: "a b", IsDir: true},
		Entry{Name: "config.json"}, Entry{Name: "m.bin"}, Entry{Name: "z.md"})
	hub.Put(t, "o/n", "main", fakehub.Public, map[string][]byte{"m.bin": []byte("newer")})
	wantContents(t, "hf://o/n/m.bin", weights)
	wantContents(t, "hf://o/n/a b/c#.txt", []byte("text"))
	if _, err := Stat("hf://o/n/absent"); !errors.Is(err, fs.ErrNotExist) || hub.Resolves.Load() != 1 {
		t.Errorf("an absent file gives %v, and the large one was resolved %d times", err, hub.Resolves.Load())
	}
	pinned := Pin("hf://o/n/m.bin")
	forgetAll()
	wantContents(t, pinned, weights)
	wantContents(t, "hf://o/n/m.bin", []byte("newer"))
}

func TestListingACheckpointBeginsItsFilesSideBySide(t *testing.T) {
	hub, begun := startHub(t, fakehub.Public), make(chan string, 10)
	hub.Put(t, "o/c", "main", fakehub.Public, map[string][]byte{
		"config.json": []byte("{}"), "model.safetensors": weights, "other.safetensors": weights[1:],
	})
	hub.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, "/o/c/resolve/") {
			next.ServeHTTP(w, r)
			return
		}
		begun <- filepath.Base(r.URL.Path)
		w.WriteHeader(http.StatusNotFound)
	})
	if _, err := List("hf://o/c"); err != nil {
		t.Fatal(err)
	}
	for wanted := map[string]bool{"config.json": true, "model.safetensors": true}; len(wanted) > 0; {
		select {
		case name := <-begun:
			delete(wanted, name)
			if name == "other.safetensors" {
				t.Errorf("%s was asked for", name)
			}
		case <-time.After(30 * time.Second):
			t.Fatalf("%v were not asked for", wanted)
		}
	}
}

func TestTheTokenGoesToTheEndpointAlone(t *testing.T) {
	for _, place := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HOME"} {
		t.Run(place, func(t *testing.T) {
			hub := startHub(t, fakehub.Private)
			folder := fakehub.WriteFolder(t, map[string][]byte{"token": []byte(hub.Token + "\n")})
			t.Setenv(place, hub.Token)
			if value, ok := map[string]string{"HF_TOKEN_PATH": folder + "/token", "HF_HOME": folder}[place]; ok {
				t.Setenv(place, value)
			}
			wantContents(t, "hf://o/n/m.bin", weights)
			if node, _ := Stat("hf://o/n/m.bin"); hub.Leaks.Load() > 0 || !node.Private {
				t.Errorf("the storage saw the token %d times, and the file is %+v", hub.Leaks.Load(), node)
			}
		})
	}
}

func TestRefusalsOfTheHubSayTheWayOut(t *testing.T) {
	for _, test := range []struct {
		access             fakehub.Access
		setting, url, says string
	}{
		{fakehub.Gated, "", "hf://o/n/m.bin", "gated; ask for access"},
		{fakehub.Gated, "", "hf://o/n/config.json", "gated; ask for access"},
		{fakehub.Private, "", "hf://o/n/m.bin", "absent or private; check its name, or set HF_TOKEN"},
		{fakehub.Public, "", "hf://o/other", "absent or private"},
		{fakehub.Public, "", "hf://o/n@v9", `no revision "v9"`},
		{fakehub.Public, "HF_TOKEN=bad_t0ken", "hf://o/n", "does not accept the token"},
		{fakehub.Public, "HF_TOKEN=a t0ken", "hf://o/n", "stray character"},
		{fakehub.Public, "HF_HUB_OFFLINE=1", "hf://o/n", "offline mode is on"},
		{fakehub.Public, "HF_ENDPOINT=hub", "hf://o/n", "HF_ENDPOINT is no web address"},
	} {
		t.Run(test.says, func(t *testing.T) {
			startHub(t, test.access)
			if name, value, ok := strings.Cut(test.setting, "="); ok {
				t.Setenv(name, value)
			}
			wantFailure(t, test.url, test.says)
		})
	}
	startHub(t, fakehub.Public).Close()
	wantFailure(t, "hf://o/n", "or set HF_HUB_OFFLINE=1")
}

// cutShort sends the first bytes of an answer, and then does something else.
func cutShort(bytes int, then func(*http.Request)) fakehub.Fault {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		whole := httptest.NewRecorder()
		next.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.Header().Set("Content-Length", fmt.Sprint(whole.Body.Len()))
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Next(bytes))
		w.(http.Flusher).Flush()
		if whole.Body.Len() > 0 {
			then(r)
		}
	}
}

func answering(status int, header ...string) fakehub.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
	}
}

func TestPassingFaultsAreOutlasted(t *testing.T) {
	for name, fault := range map[string]fakehub.Fault{
		"503":         answering(http.StatusServiceUnavailable),
		"429":         answering(http.StatusTooManyRequests),
		"no answer":   func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
		"cut body":    cutShort(100, func(*http.Request) { panic(http.ErrAbortHandler) }),
		"silent body": cutShort(100, func(r *http.Request) { <-r.Context().Done() }),
		"silence":     func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			hub := startHub(t, fakehub.Public)
			t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.3")
			var requests atomic.Int64
			hub.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if slices.Contains([]int64{1, 4, 7, 11, 12}, requests.Add(1)) {
					fault(w, r, next)
				} else {
					next.ServeHTTP(w, r)
				}
			})
			wantContents(t, "hf://o/n/m.bin", weights)
		})
	}
}

func TestARateLimitIsObeyed(t *testing.T) {
	for _, header := range [][]string{{"Retry-After", "1"}, {"RateLimit", `"api";r=0;t=0`}} {
		hub, end := startHub(t, fakehub.Public), time.Now().Add(900*time.Millisecond)
		var refused atomic.Int64
		hub.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if time.Now().After(end) {
				next.ServeHTTP(w, r)
				return
			}
			refused.Add(1)
			answering(http.StatusTooManyRequests, header...)(w, r, next)
		})
		wantContents(t, "hf://o/n/m.bin", weights)
		if refused.Load() > 1 {
			t.Errorf("with %v, %d requests came too soon", header, refused.Load())
		}
	}
}

func TestAnExpiredURLIsRenewedOnce(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	node, _ := Stat("hf://o/n/m.bin")
	if _, err := blob.ReadUpTo(node.File.Open(), 0, 10); err != nil {
		t.Fatal(err)
	}
	hub.Expire()
	wantContents(t, "hf://o/n/m.bin", weights)
	if hub.Resolves.Load() != 2 {
		t.Errorf("resolved %d times", hub.Resolves.Load())
	}
}

func TestLastingFaultsOfTheStorageAreReported(t *testing.T) {
	const partial = http.StatusPartialContent
	total := fmt.Sprint("/", len(weights))
	for says, fault := range map[string]fakehub.Fault{
		"502 Bad Gateway; gave up after 6 tries": answering(http.StatusBadGateway),
		"try again in 1h":                        answering(http.StatusTooManyRequests, "Retry-After", "3600"),
		"storage, 127.0.0.1":                     answering(http.StatusForbidden),
		"no ranges":                              answering(http.StatusOK),
		"another part":                           answering(partial, "Content-Range", "bytes 1-9"+total),
		"changed":                                answering(partial, "Content-Range", "bytes 0-9/99"),
		"does not say which part":                answering(partial),
		"encoded":                                answering(partial, "Content-Encoding", "gzip"),
		"redirects do not end":                   answering(http.StatusFound, "Location", "?again=1"),
		"no web address":                         answering(http.StatusFound, "Location", "file:///etc/passwd"),
	} {
		t.Run(says, func(t *testing.T) {
			hub := startHub(t, fakehub.Public)
			hub.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if "http://"+r.Host == hub.StorageURL {
					fault(w, r, next)
				} else {
					next.ServeHTTP(w, r)
				}
			})
			wantFailure(t, "hf://o/n/m.bin", says)
		})
	}
}

func TestOfflineModeUsesWhatIsCached(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	wantContents(t, "hf://o/n/m.bin", weights)
	forgetAll()
	hub.Inject(func(http.ResponseWriter, *http.Request, http.Handler) { t.Error("a request was made") })
	t.Setenv("TRANSFORMERS_OFFLINE", "YES")
	wantContents(t, "hf://o/n/m.bin", weights)
	wantFailure(t, "hf://o/n/config.json", "not cached")
}

func TestACommitIsReadFromTheCacheWhenTheHubIsAway(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	wantContents(t, "hf://o/n/m.bin", weights)
	pinned := Pin("hf://o/n/m.bin")
	hub.Close()
	forgetAll()
	wantContents(t, pinned, weights)
	wantFailure(t, "hf://o/n/m.bin", "HF_HUB_OFFLINE=1") // the branch may have moved
}

func TestWhatACacheHasOfAGatedRepositoryIsPrivateWithoutAToken(t *testing.T) {
	for access, want := range map[fakehub.Access]bool{fakehub.Gated: true, fakehub.Public: false} {
		startHub(t, access)
		if node, err := Stat("hf://o/n/m.bin"); err != nil || node.Private != want {
			t.Errorf("with access %d the file is %+v, %v", access, node, err)
		}
	}
}

// serveFiles serves a folder as nginx does.
func serveFiles(hub *fakehub.Hub, folder string) string {
	return hub.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := filepath.Join(folder, r.URL.Path)
		if info, err := os.Stat(path); err == nil {
			w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, info.ModTime().UnixNano()))
		}
		hub.ServeFile(w, r, path)
	}))
}

func TestAFileThatChangesFailsAndThenIsTheNewOne(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	folder := fakehub.WriteFolder(t, map[string][]byte{"m.bin": weights, "empty": nil})
	site := serveFiles(hub, folder)
	wantContents(t, site+"/empty", nil)
	node, _ := Stat(site + "/m.bin")
	old := node.File.Open()
	_, err := blob.ReadUpTo(old, 0, 10)
	newer := randomBytes(2, len(weights))
	err = errors.Join(err, os.WriteFile(folder+"/m.bin", newer, 0o644), os.Chtimes(folder+"/m.bin", started, started))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := blob.ReadAll(old); !errors.Is(err, blob.ErrChanged) {
		t.Errorf("the old version gives %v", err)
	}
	wantContents(t, site+"/m.bin", newer)
}

func TestAServerWithoutRangesOrValidatorsGivesSmallFilesOnly(t *testing.T) {
	hub, large := startHub(t, fakehub.Public), make([]byte, maxWholeFile+1)
	site := hub.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		contents := weights
		if strings.HasSuffix(r.URL.Path, "large") {
			contents = large
		}
		if strings.HasPrefix(r.URL.Path, "/plain") {
			r.Header.Del("Range")
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(contents))
	}))
	wantContents(t, site+"/plain/small", weights)
	wantContents(t, site+"/ranges/small", weights)
	wantFailure(t, site+"/plain/large", "no ranges")
	wantFailure(t, site+"/ranges/large", "neither ETag nor Last-Modified")
}

func TestAPasswordStaysWithItsOriginAndARedirectIsRenewed(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	site := hub.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "t0ken" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, hub.URL+"/o/n/resolve/main/m.bin", http.StatusFound) // which binds its URL to the range
	}))
	wantContents(t, strings.Replace(site, "//", "//me:t0ken@", 1)+"/m.bin", weights)
	wantFailure(t, site+"/m.bin", "give a valid user and password")
}

// serveS3 lists a name a page. The checks against a real server cover the signature itself.
func serveS3(t *testing.T, hub *fakehub.Hub, keyID string) {
	folder := fakehub.WriteFolder(t, map[string][]byte{"b/d/m+1.bin": weights, "b/d/sub/x": nil, "b/d/z": nil})
	t.Setenv("AWS_ENDPOINT_URL", hub.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), keyID) {
			http.Error(w, "<Error><Code>AccessDenied</Code><Message>t0ken</Message></Error>", http.StatusForbidden)
			return
		}
		if info, err := os.Stat(folder + r.URL.Path); r.URL.Path != "/b" && (err != nil || info.IsDir()) {
			http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
			return
		}
		pages := map[string]string{
			"d/":     "<Contents><Key>d/m+1.bin</Key></Contents><NextContinuationToken>2</NextContinuationToken>",
			"d/2":    "<CommonPrefixes><Prefix>d/sub/</Prefix></CommonPrefixes><Contents><Key>d/</Key></Contents>",
			"d/sub/": "<Contents><Key>d/sub/x</Key></Contents>",
		}
		if r.URL.Path == "/b" {
			page := pages[r.FormValue("prefix")+r.FormValue("continuation-token")]
			fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", page)
			return
		}
		w.Header().Set("ETag", `"1"`)
		hub.ServeFile(w, r, folder+r.URL.Path)
	})))
}

func TestS3(t *testing.T) {
	hub := startHub(t, fakehub.Public)
	serveS3(t, hub, "")
	if node, err := Stat("s3://b/d/m+1.bin"); err != nil || node.Private {
		t.Errorf("a public file is %+v, %v", node, err)
	}
	serveS3(t, hub, "Credential=KEY/")
	wantFailure(t, "s3://b/d/m+1.bin", "no credentials were found")

	forgetAll()
	t.Setenv("AWS_PROFILE", "mine")
	wantFailure(t, "s3://b/d/m+1.bin", "mine")
	forgetAll()
	keys := "[mine]\naws_access_key_id = KEY\naws_secret_access_key = t0ken\n"
	if err := os.WriteFile(os.Getenv("AWS_SHARED_CREDENTIALS_FILE"), []byte(keys), 0o600); err != nil {
		t.Fatal(err)
	}
	wantContents(t, "s3://b/d/m+1.bin", weights)
	wantEntries(t, "s3://b/d", Entry{Name: "m+1.bin"}, Entry{Name: "sub", IsDir: true})
	if node, err := Stat("s3://b/d/sub"); err != nil || !node.IsDir || !node.Private {
		t.Errorf("a folder is %+v, %v", node, err)
	}
	if _, err := Stat("s3://b/d/absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent key gives %v", err)
	}
}
