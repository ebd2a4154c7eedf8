package source_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/internal/modeltest"
)

func openWatched(t *testing.T, path string) (*source.Set, blob.Blob) {
	t.Helper()
	files := source.NewSet()
	t.Cleanup(files.Close)
	files.Watch()
	in, err := files.Open(path)
	must(t, err)
	return files, in.Blob
}

// versionOf returns the version that a model of this one file has now.
func versionOf(t *testing.T, path string) uint64 {
	t.Helper()
	files, _ := openWatched(t, path)
	files.Close()
	return files.Tally().Version
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func touchAccessTime(path string) error { return exec.Command("touch", "-a", path).Run() }

// mapForWriting maps a file as np.memmap does.
func mapForWriting(t *testing.T, path string) (store func(byte), closeWriter func()) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	mapping, err := unix.Mmap(int(file.Fd()), 0, len(original), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	store = func(b byte) { mapping[0] = b }
	// After this read, tmpfs takes no fault for a store.
	if mapping[1] != original[1] {
		t.Fatal("another file was mapped")
	}
	return store, func() { must(t, unix.Munmap(mapping), file.Close()) }
}

func TestWhatLeavesTheContentsAloneDisturbsNoReader(t *testing.T) {
	settle := func(string) error {
		await(t, "the close is looked at", source.ClosesAreCleared)
		return nil
	}
	for name, apply := range map[string]change{
		"chmod to the same mode": chmod(0o644),
		"chmod":                  chmod(0o400),
		"chown to the same user": func(path string) error { return os.Chown(path, os.Getuid(), os.Getgid()) },
		"touch -a":               touchAccessTime,
		"a link that goes again": inTurn(link, func(path string) error { return os.Remove(path + "2") }),
		"renamed and back": func(path string) error {
			return errors.Join(os.Rename(path, path+"2"), os.Rename(path+"2", path))
		},
		"an attribute": func(path string) error { return unix.Setxattr(path, "user.note", []byte("x"), 0) },
		"opened for writing in vain": func(path string) error {
			file, err := os.OpenFile(path, os.O_RDWR, 0)
			return errors.Join(err, file.Close())
		},
		"one after another": inTurn(chmod(0o644), touchAccessTime, settle, link, touchAccessTime),
	} {
		for _, count := range []int{1, manyFiles} {
			t.Run(name, func(t *testing.T) {
				path, files := modeltest.WriteFile(t, t.TempDir()+"/f", original), source.NewSet()
				defer files.Close()
				files.Watch()
				in, err := source.OpenAmong(files.Folder(filepath.Dir(path)), "f", count)
				must(t, err, inTurn(apply, settle)(path))
				wantOriginal(t, in.Blob)
			})
		}
	}
}

func TestAWriteIsSeenBehindANewLink(t *testing.T) {
	path := modeltest.WriteFile(t, t.TempDir()+"/f", original)
	_, file := openWatched(t, path)
	must(t, link(path), keepingTimes(overwrite)(path+"2"))
	wantChanged(t, file)
}

func folderOnTmpfs(t *testing.T) string {
	t.Helper()
	folder, err := os.MkdirTemp("/dev/shm", "modelfs") //nolint:usetesting // t.TempDir may be on a disk
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(folder) })
	return folder
}

func TestStoresThroughAMappingShowWhenTheWriterCloses(t *testing.T) {
	for place, folder := range map[string]string{"disk": t.TempDir(), "tmpfs": folderOnTmpfs(t)} {
		for _, writerCame := range []string{"before", "after"} {
			t.Run(place+"/"+writerCame, func(t *testing.T) {
				path := modeltest.WriteFile(t, folder+"/"+writerCame, original)
				files, file := openWatched(t, path)
				store, closeWriter := mapForWriting(t, path)
				if writerCame == "before" {
					store('1')
					files, file = openWatched(t, path)
				}
				store('2')
				closeWriter()
				await(t, "the close is looked at", source.ClosesAreCleared)
				wantChanged(t, file)
				if !files.Stale() || versionOf(t, path) == files.Tally().Version {
					t.Error("the version stands")
				}
			})
		}
	}
}

func TestAnEarlierWriterIsNotTakenForALaterReader(t *testing.T) {
	path := modeltest.WriteFile(t, t.TempDir()+"/f", original)
	store, closeWriter := mapForWriting(t, path)
	store('1')
	_, file := openWatched(t, path)
	reader, err := os.Open(path)
	must(t, err)
	defer reader.Close()
	store('2')
	closeWriter()
	await(t, "the close is looked at", source.ClosesAreCleared)
	wantChanged(t, file)
}

func TestAnOldTouchExplainsNoWriter(t *testing.T) {
	path := modeltest.WriteFile(t, folderOnTmpfs(t)+"/f", original)
	_, file := openWatched(t, path)
	must(t, touchAccessTime(path))
	time.Sleep(source.MaxTouchAge)
	wantOriginal(t, file)
	store, closeWriter := mapForWriting(t, path)
	store('1')
	closeWriter()
	await(t, "the close is looked at", source.ClosesAreCleared)
	wantChanged(t, file)
}

func TestAWatchHoldsUpNoWriter(t *testing.T) {
	path := modeltest.WriteFile(t, t.TempDir()+"/f", original)
	openWatched(t, path)
	writer, err := os.OpenFile(path, os.O_WRONLY|unix.O_NONBLOCK, 0) // it fails if there is a lease
	must(t, err, writer.Close())
}

func TestAStoreIsSeenThoughTheTimeWasPutBack(t *testing.T) {
	for _, closeFirst := range []bool{false, true} {
		path := modeltest.WriteFile(t, t.TempDir()+"/f", original)
		_, file := openWatched(t, path)
		resume := source.HoldEvents()
		store, closeWriter := mapForWriting(t, path)
		err := keepingTimes(func(string) error {
			store('1')
			if closeFirst {
				closeWriter()
			}
			return nil
		})(path)
		if !closeFirst {
			closeWriter()
		}
		resume()
		must(t, err)
		wantChanged(t, file)
	}
}

func TestAClosedFileKeepsItsVersionUntilItIsWritten(t *testing.T) {
	path := modeltest.WriteFile(t, t.TempDir()+"/f", original)
	store, closeWriter := mapForWriting(t, path)
	store('1')
	first := versionOf(t, path)
	if versionOf(t, path) != first {
		t.Error("the version changed by itself")
	}
	store('2')
	closeWriter()
	if versionOf(t, path) == first {
		t.Error("the version stands")
	}
}

func TestAFileWhoseWatchWasDroppedGetsANewVersion(t *testing.T) {
	folder := t.TempDir()
	paths := make([]string, source.MaxIdleWatches+1)
	for i := range paths {
		paths[i] = modeltest.WriteFile(t, fmt.Sprint(folder, "/", i), nil)
	}
	versions := make([]uint64, len(paths))
	for i, path := range paths {
		versions[i] = versionOf(t, path)
	}
	if versionOf(t, paths[1]) != versions[1] || versionOf(t, paths[0]) == versions[0] {
		t.Error("want a new version for the oldest file alone")
	}
}

func TestAfterEventsWereLostTheTimesDecide(t *testing.T) {
	limit := modeltest.ReadFile(t, "/proc/sys/fs/inotify/max_queued_events")
	events, err := strconv.Atoi(strings.TrimSpace(string(limit)))
	must(t, err)
	paths := map[string]string{}
	sets, blobs := map[string]*source.Set{}, map[string]blob.Blob{}
	for _, name := range []string{"busy", "written"} {
		paths[name] = modeltest.WriteFile(t, t.TempDir()+"/f", original)
		sets[name], blobs[name] = openWatched(t, paths[name])
	}
	resume := source.HoldEvents()
	for range events/2 + 1 {
		fd, _ := unix.Open(paths["busy"], unix.O_RDONLY, 0)
		unix.Close(fd)
	}
	err = keepingTimes(overwrite)(paths["written"])
	resume()
	must(t, err)
	wantChanged(t, blobs["written"])
	wantOriginal(t, blobs["busy"])
	if !sets["busy"].Stale() {
		t.Error("a file whose events may have been lost is not opened again")
	}
}

func TestASetThatStaysOpenStartsToWatch(t *testing.T) {
	path, _, in := openOriginal(t)
	var st unix.Stat_t
	must(t, unix.Stat(path, &st))
	await(t, "the kernel lists the watch", func() bool {
		descriptors, _ := filepath.Glob("/proc/self/fdinfo/*")
		var listed []byte
		for _, descriptor := range descriptors {
			info, _ := os.ReadFile(descriptor) // it may be closed by now
			listed = append(listed, info...)
		}
		return bytes.Contains(listed, fmt.Appendf(nil, " ino:%x ", st.Ino))
	})
	wantOriginal(t, in.Blob)
}

func TestOpenWaitsForAWriteInProgress(t *testing.T) {
	const size = 256 << 20
	path := modeltest.WriteFile(t, t.TempDir()+"/f", nil)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err, os.Truncate(path, size))
	defer file.Close()
	written := make(chan error, 1)
	go func() {
		_, err := unix.Pwrite(int(file.Fd()), bytes.Repeat([]byte{1}, size), 0)
		written <- err
	}()
	got := make([]byte, 1)
	await(t, "the write has begun", func() bool {
		_, err := file.ReadAt(got, 0)
		return err != nil || got[0] == 1
	})
	files := source.NewSet()
	defer files.Close()
	in, err := files.Open(path)
	must(t, err)
	must(t, blob.Fill(in, got, size-1), <-written)
	if got[0] != 1 {
		t.Error("the file has a new start and an old end")
	}
}

func TestPastTheSystemsLimitsTheTimesDecide(t *testing.T) {
	if errors.Is(exec.Command(os.Args[0], "-test.run=^$").Run(), syscall.ENOEXEC) {
		t.Skip("the test runs under an emulator, so it cannot start itself")
	}
	for _, limit := range []string{"max_inotify_instances", "max_inotify_watches"} {
		// A new user namespace has limits of its own.
		limited := func(command ...string) *exec.Cmd {
			const script = `echo 0 >"/proc/sys/user/$0" && exec "$@"`
			return exec.Command("unshare", append([]string{"-r", "sh", "-c", script, limit}, command...)...)
		}
		if limited("true").Run() != nil {
			t.Skip("no user namespace to be had")
		}
		out, err := limited(os.Args[0], "-test.v", "-test.run=AFileChangedInPlace|AFileThatChangedItsName").Output()
		if err != nil || !bytes.Contains(out, []byte("watched=true")) {
			t.Errorf("with %s of 0: %v\n%s", limit, err, out)
		}
	}
}

func TestTheLinksInDevLeadToDeletedFiles(t *testing.T) {
	file, err := os.Open(modeltest.WriteFile(t, t.TempDir()+"/f", original))
	must(t, err)
	defer file.Close()
	must(t, os.Remove(file.Name()))
	_, opened := openWatched(t, fmt.Sprint("/dev/fd/", file.Fd()))
	wantOriginal(t, opened)
}
