package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func proceed() error { return nil }

// eitherWay runs a test on a new path, with and without unnamed files. begin writes "new".
func eitherWay(t *testing.T, test func(t *testing.T, path string, begin func(replace bool) *File)) {
	for name, named := range map[string]bool{"native": false, "named": true} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "out")
			test(t, path, func(replace bool) *File {
				f, err := Create(path, 3, Options{Replace: replace, named: named})
				if err == nil {
					_, err = f.Write([]byte("new"))
				}
				if err != nil {
					t.Fatal(err)
				}
				return f
			})
		})
	}
}

func writeOld(t *testing.T, path string) {
	if err := os.WriteFile(path, []byte("old"), 0o640); err != nil {
		t.Fatal(err)
	}
}

func wantOnly(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if entries, _ := os.ReadDir(filepath.Dir(path)); string(got) != want || len(entries) != 1 {
		t.Errorf("got %q, %v among %v; want %q alone", got, err, entries, want)
	}
}

func TestAFileAppearsAtCommit(t *testing.T) {
	eitherWay(t, func(t *testing.T, path string, begin func(bool) *File) {
		f := begin(false)
		if _, err := os.Lstat(path); err == nil {
			t.Error("it is there before")
		}
		if err := f.Commit(proceed); err != nil {
			t.Error(err)
		}
		f.Close()
		wantOnly(t, path, "new")
	})
}

func TestReplacingKeepsThePermissions(t *testing.T) {
	eitherWay(t, func(t *testing.T, path string, begin func(bool) *File) {
		writeOld(t, path)
		f := begin(true)
		err := f.Commit(proceed)
		f.Close()
		wantOnly(t, path, "new")
		if info, _ := os.Stat(path); err != nil || info.Mode() != 0o640 {
			t.Errorf("got mode %v, %v", info.Mode(), err)
		}
	})
}

func TestAFileThatAppearsMeanwhileStays(t *testing.T) {
	eitherWay(t, func(t *testing.T, path string, begin func(bool) *File) {
		f := begin(false)
		writeOld(t, path)
		if err := f.Commit(proceed); !errors.Is(err, fs.ErrExist) {
			t.Errorf("got %v", err)
		}
		f.Close()
		wantOnly(t, path, "old")
	})
}

func TestGivingUpLeavesNothing(t *testing.T) {
	eitherWay(t, func(t *testing.T, path string, begin func(bool) *File) {
		writeOld(t, path)
		f, stop := begin(true), errors.New("stop")
		if err := f.Commit(func() error { return stop }); !errors.Is(err, stop) {
			t.Errorf("got %v", err)
		}
		f.Close()
		wantOnly(t, path, "old")
	})
}

func TestOnlyOrdinaryFilesAreReplaced(t *testing.T) {
	folder := t.TempDir()
	if err := os.Symlink("elsewhere", folder+"/link"); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{folder, folder + "/link"} {
		if f, err := Create(path, 0, Options{Replace: true}); err == nil {
			f.Close()
			t.Errorf("%s would be replaced", path)
		}
	}
}
