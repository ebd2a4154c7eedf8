package fakehub

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ForTest starts a Hub, and points this process and its children at it and away from the user's own
// caches, credentials and proxies. S3 is at an address that serves nothing until the test says otherwise.
func ForTest(t *testing.T) *Hub {
	t.Helper()
	h := Start()
	h.Token, h.PageSize = "hf_t0ken", 3
	t.Cleanup(h.Close)
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		for _, prefix := range []string{"HF_", "HUGGING", "TRANSFORMERS_", "AWS_", "MODELFS_CACHE"} {
			if strings.HasPrefix(name, prefix) {
				t.Setenv(name, "")
			}
		}
	}
	//nolint:usetesting // what is fetched ahead may arrive as the folder is removed
	home, err := os.MkdirTemp("", "modelfs-home-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(home) })
	for name, value := range map[string]string{
		"XDG_CACHE_HOME": home, "HF_HOME": filepath.Join(home, "huggingface"), "HF_ENDPOINT": h.URL,
		"AWS_ENDPOINT_URL": h.StorageURL, "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": filepath.Join(home, "config"), "AWS_SHARED_CREDENTIALS_FILE": filepath.Join(home, "keys"),
	} {
		t.Setenv(name, value)
	}
	return h
}

// Put is [Hub.Add] for files by path.
func (h *Hub) Put(t *testing.T, id, revision string, access Access, files map[string][]byte) (commit string) {
	t.Helper()
	commit, err := h.Add(id, revision, WriteFolder(t, files), access)
	if err != nil {
		t.Fatal(err)
	}
	return commit
}

// WriteFolder returns a new folder that holds the files.
func WriteFolder(t *testing.T, files map[string][]byte) string {
	t.Helper()
	folder := t.TempDir()
	for name, contents := range files {
		path := filepath.Join(folder, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err == nil {
			err = os.WriteFile(path, contents, 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return folder
}
