package main

import (
	"bytes"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"modelfs/formats"
	"modelfs/internal/fakehub"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

// stampedRepository puts a version of a stamped model at a revision of o/n, and returns the commit.
func stampedRepository(t *testing.T, hub *fakehub.Hub, revision string, version int, access fakehub.Access) string {
	return hub.Put(t, "o/n", revision, access, map[string][]byte{"m.gguf": stampedModel(version)})
}

// serveFolder is a web server whose files want the query, unless that is empty.
func serveFolder(hub *fakehub.Hub, folder, query string) string {
	return hub.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != query {
			http.Error(w, r.URL.String(), http.StatusForbidden)
			return
		}
		if info, err := os.Stat(folder + r.URL.Path); err == nil {
			w.Header().Set("ETag", `"`+info.ModTime().Format(time.RFC3339Nano)+`"`)
		}
		hub.ServeFile(w, r, folder+r.URL.Path)
	}))
}

func TestEveryFixtureReadsTheSameFromAURL(t *testing.T) {
	hub, root := fakehub.ForTest(t), mt.ModuleRoot(t)+"/formats"
	hub.PageSize = 200
	_, err := hub.Add("o/n", "main", root, fakehub.Public)
	noErrors(t, err)
	for _, fixture := range mt.AllFixtures(t) {
		path, _ := filepath.Abs(fixture.Source)
		url := "hf://o/n" + strings.TrimPrefix(path, root)
		local, remote := mounttest.Run(t, "hash", path), mounttest.Run(t, "hash", url)
		if local.Stdout != remote.Stdout || local.Status != remote.Status {
			t.Errorf("%s: %+v", url, remote)
		}
	}
}

func TestCommandsTakeURLsAsTheyTakePaths(t *testing.T) {
	const shard = "model-00002-of-00003.safetensors"
	const shards, ggufs = shardFixtures, "../../formats/gguf/testdata"
	hub := fakehub.ForTest(t)
	_, err := hub.Add("o/shards", "v1", shards, fakehub.Public)
	noErrors(t, err)
	site := serveFolder(hub, "../../formats", "")
	for url, path := range map[string]string{
		"hf://o/shards@v1":                                shards,
		hub.URL + "/o/shards/blob/v1/" + shard:            shards + shard,
		site + "/internal/shards/testdata/":               shards,
		site + "/internal/shards/testdata/" + shard:       shards + shard,
		site + "/gguf/testdata/split-00002-of-00003.gguf": ggufs + "/split-00002-of-00003.gguf",
	} {
		for _, command := range [][]string{{"ls"}, {"stats"}, {"hash"}, {"cat", "metadata.json"}} {
			run := func(model string) string {
				return mounttest.Output(t, append([]string{command[0], model}, command[1:]...)...)
			}
			if got := run(url); got != run(path) {
				t.Errorf("%s of %s:\n%s", command, url, got)
			}
		}
		mounttest.Output(t, "verify", url)
		mounttest.Output(t, "info", url)
		mounttest.Output(t, "diff", url, path)
	}
	model, err := formats.Open(site + "/gguf/testdata/tiny-llama.gguf")
	noErrors(t, err)
	defer model.Close()
	mt.Fixtures(t, ggufs+"/tiny-llama")[0].Check(t, model.Container)
}

func TestACheckpointOnAWebServerLosesNoFile(t *testing.T) {
	files := map[string][]byte{
		"model.safetensors": mt.ReadFile(t, shardFixtures+"model-00001-of-00003.safetensors"),
		"config.json":       []byte(`{"model_type": "mine", "auto_map": {"AutoModel": "modeling_mine.Mine"}}`),
		"modules.json":      []byte(`[{"path": "1_Pooling"}]`),
		"modeling_mine.py":  []byte("pass"), "1_Pooling/config.json": []byte("{}"), "sentencepiece.bpe.model": {1},
	}
	folder := fakehub.WriteFolder(t, files)
	site := fakehub.ForTest(t).Serve(http.StripPrefix("/m", http.FileServer(http.Dir(folder))))
	for name := range files {
		noErrors(t, os.Chtimes(folder+"/"+name, time.Time{}, time.Now().Add(-time.Hour)))
	}
	for name, want := range files {
		got := mounttest.Output(t, "cat", site+"/m/", "hf/"+name)
		if name != "model.safetensors" && got != string(want) {
			t.Errorf("%s is %q", name, got)
		}
	}
	mt.WriteFile(t, folder+"/additional_chat_templates/tools.jinja", nil)
	wantRefusal(t, mounttest.Run(t, "cat", site+"/m/", "hf/modules.json"), "templates in it would be lost")
}

func TestWhatIsKnownIsNotFetched(t *testing.T) {
	const header = 128 << 10
	hub := fakehub.ForTest(t)
	commit := stampedRepository(t, hub, "main", 1, fakehub.Public)
	hub.Put(t, "o/copy", "main", fakehub.Public, map[string][]byte{"other.gguf": stampedModel(1)})
	stampedRepository(t, hub, "v2", 2, fakehub.Public)
	wantBytes := func(most int64, args ...string) mounttest.Result {
		t.Helper()
		hub.Bytes.Store(0)
		result := mounttest.Run(t, args...)
		if result.Status == exitTrouble || hub.Bytes.Load() > most {
			t.Errorf("%q fetched %d bytes: %+v", args, hub.Bytes.Load(), result)
		}
		return result
	}
	size := int64(len(stampedModel(1)))
	if wantBytes(header, "diff", "hf://o/n", "hf://o/copy").Status != exitFine {
		t.Error("equal files differ")
	}
	if wantBytes(2*size, "diff", "hf://o/n", "hf://o/n@v2").Status != exitFound {
		t.Error("two revisions do not differ")
	}
	digests := wantBytes(0, "hash", "hf://o/n").Stdout
	if used := mounttest.Output(t, "cache"); !strings.Contains(used, "MiB of 10 GiB") {
		t.Errorf("the cache is %s", used)
	}
	if used := mounttest.Output(t, "cache", "--clear", "--json"); !regexp.MustCompile(`"bytes": ?0`).MatchString(used) {
		t.Errorf("the cleared cache is %s", used)
	}

	repository := os.Getenv("HF_HOME") + "/hub/models--o--n"
	mt.WriteFile(t, repository+"/snapshots/"+commit+"/m.gguf", stampedModel(1))
	mt.WriteFile(t, repository+"/refs/main", []byte(commit))
	online := wantBytes(0, "hash", "hf://o/n").Stdout
	mounttest.Output(t, "cache", "--clear")
	t.Setenv("HF_HUB_OFFLINE", "1")
	hub.Close()
	if offline := wantBytes(0, "hash", "hf://o/n").Stdout; online != digests || offline != digests {
		t.Errorf("from the Hugging Face cache:\n%s%s", online, offline)
	}
}

func TestPackLeavesTheCacheToOthers(t *testing.T) {
	hub, out := fakehub.ForTest(t), t.TempDir()+"/out.gguf"
	t.Setenv("MODELFS_CACHE_SIZE", "6MiB")
	stampedRepository(t, hub, "main", 1, fakehub.Public)
	stampedRepository(t, hub, "v2", 2, fakehub.Public)
	mounttest.Output(t, "hash", "hf://o/n")
	mounttest.Output(t, "pack", "hf://o/n@v2", out)
	mounttest.Output(t, "diff", out, mt.WriteFile(t, out+"2", stampedModel(2)))
	hub.Bytes.Store(0)
	mounttest.Output(t, "hash", "hf://o/n")
	if hub.Bytes.Load() > 0 {
		t.Errorf("%d bytes were fetched again", hub.Bytes.Load())
	}
	wantRefusal(t, mounttest.Run(t, "pack", out, "s3://bucket/out.gguf"), "local files only")
}

func TestAMountStaysAtItsCommitAndRecoversFromAFault(t *testing.T) {
	hub := fakehub.ForTest(t)
	stampedRepository(t, hub, "main", 1, fakehub.Public)
	m := mounttest.Start(t, "hf://o/n")
	m.ExpectLog("storage, .* answers 403")
	digests := mounttest.Output(t, "hash", mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(1)))
	stampedRepository(t, hub, "main", 2, fakehub.Public)
	mt.ReadFile(t, m.Path("m.gguf/metadata.json"))
	hub.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		r.URL.RawQuery = ""
		next.ServeHTTP(w, r)
	})
	if _, err := os.ReadFile(m.Path("m.gguf/plain.f32")); !errors.Is(err, syscall.EIO) {
		t.Errorf("a refused read gives %v", err)
	}
	hub.Inject(nil)
	mounttest.Eventually(t, "it is read again", showsVersion(m.Path("m.gguf/plain.f32"), 1))
	if got := mounttest.Output(t, "hash", m.Dir); got != digests {
		t.Errorf("a command takes the mount for another commit:\n%s", got)
	}
}

func TestASignedURLIsShownNowhereAndAChangeGivesEIO(t *testing.T) {
	const query = "X-Amz-Signature=" + fakehub.Signature
	hub, folder := fakehub.ForTest(t), fakehub.WriteFolder(t, map[string][]byte{"m.gguf": stampedModel(1)})
	site := serveFolder(hub, folder, query)
	m := mounttest.Start(t, site+"/m.gguf?"+query)
	m.ExpectLog("changed while")
	old, err := os.Open(m.Path("plain.f32"))
	noErrors(t, err, replaceFile(folder+"/m.gguf", stampedModel(2)))
	defer old.Close()
	if _, err := old.ReadAt(make([]byte, 4096), 2<<20); !errors.Is(err, syscall.EIO) {
		t.Errorf("the old version gives %v", err)
	}
	mounttest.Eventually(t, "the new version shows", showsVersion(m.Path("plain.f32"), 2))

	shown := m.Log() + string(mt.ReadFile(t, "/proc/mounts")) + string(mt.ReadFile(t, m.Path(".modelfs-origin")))
	for _, args := range [][]string{
		{"cat", site + "/m.gguf?" + query, "absent"}, {"ls", site + "/absent.gguf?" + query},
		{"verify", site + "/m.gguf?wrong&" + query}, {"hash", m.Dir},
		{"cat", tinyLlama, "metadata.json", "--take", site + "/absent.npy?" + query},
		{site + "/m.gguf?" + query}, {"ls", "HTTP" + site[4:] + "/m.gguf?" + query},
		{"cat", tinyLlama, "metadata.json", "--set", "a=@" + site + "/m.gguf?" + query},
		{"cat", tinyLlama, "metadata.json", "--take", "*=" + site + "/absent.gguf?" + query},
		{"cat", tinyLlama, "metadata.json", "--lora", site + "/absent.gguf?" + query},
		{"cat", tinyLlama, "model.Q4_K_M.gguf", "--imatrix", site + "/absent.gguf?" + query},
		{"ls", shardFixtures + "model.safetensors.index.json", "--config", site + "/absent.json?" + query},
	} {
		result := mounttest.Run(t, args...)
		wantRefusal(t, result, "hidden-")
		shown += result.Stderr
	}
	guarded := hub.Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
	}))
	wantRefusal(t, mounttest.Run(t, "ls", guarded+"/m.gguf"), "https://USER:PASSWORD@HOST/")
	noErrors(t, filepath.WalkDir(os.Getenv("XDG_CACHE_HOME"), func(path string, _ fs.DirEntry, err error) error {
		contents, _ := os.ReadFile(path)
		if strings.Contains(path, fakehub.Signature) || bytes.Contains(contents, []byte(fakehub.Signature)) {
			t.Errorf("the signature is in %s", path)
		}
		return err
	}))
	if strings.Contains(shown, fakehub.Signature) {
		t.Errorf("the signature is in:\n%s", shown)
	}
}

func TestWhatTookCredentialsIsPrivateInASharedMount(t *testing.T) {
	mounttest.Require(t, os.Geteuid() == 0, "root")
	hub := fakehub.ForTest(t)
	stampedRepository(t, hub, "main", 1, fakehub.Public)
	for token, want := range map[string]fs.FileMode{"": 0o044, hub.Token: 0} {
		t.Setenv("HF_TOKEN", token)
		m := mounttest.Start(t, "--allow-other", "hf://o/n")
		for _, name := range []string{".", "m.gguf", "m.gguf/plain.f32", "m.gguf/.modelfs-origin"} {
			info, err := os.Stat(m.Path(name))
			noErrors(t, err)
			if info.Mode()&0o066 != want {
				t.Errorf("with the token %q, %s has mode %v", token, name, info.Mode())
			}
		}
	}
}

func TestNothingInAModelLeadsElsewhere(t *testing.T) {
	hub := fakehub.ForTest(t)
	elsewhere := hub.Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("asked: %v", r.URL)
	}))
	folder := t.TempDir()
	site := serveFolder(hub, folder, "")
	mt.WriteFile(t, folder+"/m.safetensors", mt.ReadFile(t, shardFixtures+"model-00001-of-00003.safetensors"))
	noErrors(t, os.Mkdir(folder+"/d", 0o755))
	t.Chdir(folder + "/d")
	for _, shard := range []string{elsewhere + "/m.safetensors", "../m.safetensors", "%2e%2e/m.safetensors"} {
		const index = "model.safetensors.index.json"
		mt.WriteFile(t, folder+"/d/"+index, []byte(`{"weight_map": {"w": "`+shard+`"}}`))
		for _, source := range []string{index, ".", site + "/d/" + index} {
			result := mounttest.Run(t, "hash", source)
			wantRefusal(t, result)
			if strings.Contains(result.Stderr, "is not in shard") {
				t.Errorf("%s opened %s", source, shard)
			}
		}
	}
}

func TestARefusalIsNoDamage(t *testing.T) {
	stampedRepository(t, fakehub.ForTest(t), "main", 1, fakehub.Gated)
	for _, command := range []string{"verify", "ls", "info"} {
		if result := mounttest.Run(t, command, "hf://o/n"); result.Status != exitTrouble ||
			!strings.Contains(result.Stderr, "gated") {
			t.Errorf("%s: %+v", command, result)
		}
	}
}

func TestASlowFetchShowsProgressAndCanBeInterrupted(t *testing.T) {
	hub, out := fakehub.ForTest(t), t.TempDir()
	stampedRepository(t, hub, "main", 1, fakehub.Public)
	var isLimited, isWaiting atomic.Bool
	hub.Inject(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch bytes := r.Header.Get("Range"); {
		case !isLimited.Swap(true):
			w.Header().Set("Retry-After", "2")
			w.WriteHeader(http.StatusTooManyRequests)
		case bytes == "" || strings.HasPrefix(bytes, "bytes=0-"):
			next.ServeHTTP(w, r)
		default:
			isWaiting.Store(true)
			<-r.Context().Done()
		}
	})
	if screen, _ := ptytest.Run(t, 120, mounttest.Binary, "ls", "hf://o/n"); !strings.Contains(screen, "rate limit") {
		t.Errorf("the terminal shows %q", screen)
	}
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "600")
	pack := startProcess(t, exec.Command(mounttest.Binary, "pack", "hf://o/n", out+"/m.gguf"))
	mounttest.Eventually(t, "pack waits", isWaiting.Load)
	pack.endWith(syscall.SIGINT)
	if !listsNames(out, "")() {
		t.Error("pack left a file")
	}
}
