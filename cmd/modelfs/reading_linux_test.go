package main

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sys/unix"

	"modelfs/formats/blob"
	"modelfs/formats/layout"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

var ioModes = []string{"auto", "direct", "cache"}

func TestEveryFixtureThroughCatAndTheMount(t *testing.T) {
	for _, fixture := range mt.AllFixtures(t) {
		t.Run(filepath.Base(filepath.Dir(filepath.Dir(fixture.Source)))+"/"+fixture.Name, func(t *testing.T) {
			m := mounttest.Start(t, fixture.Source)
			cat := []string{"cat", "--", fixture.Source, layout.IndexName}
			all := mt.ReadFile(t, m.Path(layout.IndexName))
			for name, want := range fixture.Tensors {
				file := layout.Stem(name) + "." + want.Suffix
				got := mt.ReadFile(t, m.Path(file))
				if mt.Digest(got) != want.SHA256 {
					t.Errorf("%s differs from the reference's values", file)
				}
				cat = append(cat, file)
				all = append(all, got...)
			}
			if mounttest.Output(t, cat...) != string(all) {
				t.Error("cat and the mount disagree")
			}
		})
	}
}

func TestACastViewIsWhatPackWrites(t *testing.T) {
	m := mounttest.Start(t, tinyLlama)
	for _, typ := range []string{"f32", "f16", "bf16"} {
		packed := t.TempDir() + "/out.safetensors"
		mounttest.Output(t, "pack", "--type", typ, tinyLlama, packed)
		if !bytes.Equal(mt.ReadFile(t, m.Path("model."+typ+".safetensors")), mt.ReadFile(t, packed)) {
			t.Errorf("%s: the view and pack differ", typ)
		}
	}
}

func TestAnyOffsetManyReadersAndMappings(t *testing.T) {
	source := mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(3))
	for _, mode := range ioModes {
		t.Run(mode, func(t *testing.T) {
			file, err := os.Open(mounttest.Start(t, "--io", mode, source).Path("blocks.f32"))
			noErrors(t, err)
			defer file.Close()
			values := io.NewSectionReader(file, 0, 4*stampedValues)
			want := mt.Contents(t, values)
			if stampedVersion(want, 0) != 3 {
				t.Fatal("wrong values")
			}
			var readers sync.WaitGroup
			for reader := range uint64(8) {
				readers.Go(func() {
					random := rand.New(rand.NewPCG(reader, 0))
					for range 8 {
						off := random.IntN(len(want))
						got := make([]byte, random.IntN(len(want)-off))
						err := blob.Fill(values, got, int64(off))
						if err != nil || !bytes.HasPrefix(want[off:], got) {
							t.Errorf("wrong %d bytes at %d: %v", len(got), off, err)
						}
					}
				})
			}
			readers.Wait()
			mapped, err := mmap.Map(file, mmap.RDONLY, 0)
			if mode == "direct" && errors.Is(err, syscall.ENODEV) {
				t.Skip("a shared mapping under direct I/O needs Linux 6.6")
			}
			noErrors(t, err)
			if !bytes.Equal(mapped, want) {
				t.Error("the mapping differs")
			}
			noErrors(t, mapped.Unmap())
		})
	}
}

func TestEveryWriteGivesEROFS(t *testing.T) {
	m := mounttest.Start(t, tinyLlama)
	file, fresh := m.Path("token_embd.weight.f32"), m.Path("new")
	open := func(path string, flags int) error {
		_, err := os.OpenFile(path, flags, 0o644)
		return err
	}
	for what, err := range map[string]error{
		"write":    open(file, os.O_WRONLY),
		"append":   open(file, os.O_RDWR|os.O_APPEND),
		"create":   open(fresh, os.O_CREATE),
		"truncate": os.Truncate(file, 0),
		"unlink":   unix.Unlink(file),
		"rename":   os.Rename(file, fresh),
		"mkdir":    os.Mkdir(fresh, 0o755),
		"mkfifo":   unix.Mkfifo(fresh, 0o644),
		"symlink":  os.Symlink(file, fresh),
		"link":     os.Link(file, fresh),
		"chmod":    os.Chmod(file, 0o600),
		"chown":    os.Chown(file, os.Getuid(), -1),
		"touch":    unix.Utimes(file, nil),
		"setxattr": unix.Setxattr(file, "user.a", nil, 0),
	} {
		if !errors.Is(err, syscall.EROFS) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestStandardTools(t *testing.T) {
	requirePrograms(t, "rsync")
	source := mt.WriteFile(t, t.TempDir()+"/m.gguf", stampedModel(5))
	for _, mode := range ioModes {
		t.Run(mode, func(t *testing.T) {
			m, work := mounttest.Start(t, "--io", mode, source), t.TempDir()
			runShell(t, `
				cd "$2"; m=$1; size=$3
				cp -a "$m" cp; rsync -a "$m/" rsync; mkdir tar sparse
				tar -C "$m" -c . | tar -C tar -x; tar -C "$m" -cS . | tar -C sparse -x
				for copy in rsync tar sparse "$m"; do diff -r cp "$copy"; done
				cmp "$m/plain.f32" "$m/blocks.f32"
				cmp <(tail -c 1001 "$m/blocks.f32") <(tail -c 1001 cp/plain.f32)
				cmp <(dd if="$m/blocks.f32" bs=4097 skip=255 count=3) <(dd if=cp/plain.f32 bs=4097 skip=255 count=3)
				test "$(find "$m" -type f -size "${size}c" | wc -l)" = 2
				test "$(find "$m" -printf '%i\n' | sort -u | wc -l)" = 4
				test "$(stat -c '%s %h %F' "$m/blocks.f32")" = "$size 1 regular file"
				test "$(du -sB1 "$m" | cut -f1)" -ge $((2 * size))
				test "$(df --output=fstype "$m" | tail -1)" = fuse.modelfs
				test "$(ls -a "$m" | head -2 | xargs)" = ". .."`,
				m.Dir, work, strconv.Itoa(4*stampedValues))
			if !showsVersion(work+"/cp/blocks.f32", 5)() {
				t.Error("the copy has wrong values")
			}
		})
	}
}

func TestAutoCachesForSmallReadsOnly(t *testing.T) {
	root := t.TempDir()
	for _, name := range []string{"a", "b"} {
		mt.WriteFile(t, root+"/"+name, stampedModel(1))
	}
	m := mounttest.Start(t, root)
	runtime.LockOSThread() // habits are a thread's
	defer runtime.UnlockOSThread()
	isCachedAfter := func(name string, readSize int) bool {
		file, err := os.Open(m.Path(name))
		noErrors(t, err)
		defer file.Close()
		_, err = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{file}, make([]byte, readSize))
		noErrors(t, err)
		var state unix.Cachestat_t
		err = unix.Cachestat(uint(file.Fd()), new(unix.CachestatRange), &state, 0)
		if err != nil {
			t.Skip("this kernel cannot say what is cached")
		}
		return state.Cache > 0
	}
	got := []bool{
		isCachedAfter("a/plain.f32", 4<<10),
		isCachedAfter("a/blocks.f32", 1<<20),
		isCachedAfter("b/plain.f32", 1<<20),
	}
	if want := []bool{false, true, false}; !slices.Equal(got, want) {
		t.Errorf("cached: got %v, want %v", got, want)
	}
}
