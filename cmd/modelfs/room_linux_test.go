package main

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func zeroModel(t *testing.T, size int64) string {
	header := mt.GGUF{Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{uint64(size / 4)}}}}.Bytes()
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", header)
	noErrors(t, os.Truncate(model, int64(len(header))+size))
	return model
}

// A smallDisk passes files on to a folder, and claims to have 16 MiB. Like a network's file system,
// it has no fallocate or unnamed files, and its type does not tell whether it compresses.
type smallDisk struct {
	fuse.RawFileSystem
	compresses bool
	written    atomic.Uint64
}

func (d *smallDisk) Writev(cancel <-chan struct{}, in *fuse.WriteIn, data [][]byte) (uint32, fuse.Status) {
	if !d.compresses {
		d.written.Add(uint64(in.Size))
	}
	return d.RawFileSystem.Writev(cancel, in, data)
}

func (d *smallDisk) Fallocate(<-chan struct{}, *fuse.FallocateIn) fuse.Status { return fuse.ENOSYS }

func (d *smallDisk) Tmpfile(<-chan struct{}, *fuse.CreateIn, *fuse.CreateOut) fuse.Status {
	return fuse.ENOSYS
}

// Init keeps the server from the folder's files, which would have the kernel write to them directly.
func (d *smallDisk) Init(*fuse.Server) {}

func (d *smallDisk) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	const blockSize, blocks = 4096, 4096
	free := blocks - min(d.written.Load()/blockSize, blocks)
	*out = fuse.StatfsOut{Bsize: blockSize, Frsize: blockSize, Blocks: blocks, Bfree: free, Bavail: free, NameLen: 255}
	return fuse.OK
}

func (d *smallDisk) mount(t *testing.T) string {
	mounttest.RequireFUSE(t)
	root, err := fs.NewLoopbackRoot(t.TempDir())
	noErrors(t, err)
	d.RawFileSystem = fs.NewNodeFS(root, &fs.Options{})
	point := t.TempDir()
	server, err := fuse.NewServer(d, point, &fuse.MountOptions{DirectMount: true})
	noErrors(t, err)
	go server.Serve()
	t.Cleanup(func() { noErrors(t, server.Unmount()) })
	noErrors(t, server.WaitMount())
	return point
}

func TestAPackIsTriedOnlyWhereItMayBeCompressed(t *testing.T) {
	model := zeroModel(t, 32<<20)
	plain, compressing := new(smallDisk), &smallDisk{compresses: true}
	wantRefusal(t, mounttest.Run(t, "pack", model, plain.mount(t)+"/m.gguf"), "there is room for")
	if written := plain.written.Load(); written > 4<<20 {
		t.Errorf("%d bytes were written before the refusal", written)
	}
	runShell(t, `"$1" pack "$2" "$3"; cmp "$2" "$3"`, mounttest.Binary, model, compressing.mount(t)+"/m.gguf")
}

func TestAPackThatCannotFitIsRefusedBeforeItWrites(t *testing.T) {
	mounttest.Require(t, os.Geteuid() == 0, "root")
	small, large, huge := zeroModel(t, 1<<20), zeroModel(t, 32<<20), zeroModel(t, 320<<20)
	for limit, want := range map[string]string{"unlimited": "there is room for", "2048": "ulimit -f allows 2097152"} {
		const script = `mount -t tmpfs -o size=16M small "$1"; cd "$1"; ulimit -f "$6"; printf old > m.gguf
			for model in "$4" "$5"; do "$2" pack "$model" m.gguf --force 2>&1 | grep "$7" || exit 1; done
			test "$(ls -A; cat m.gguf)" = $'m.gguf\nold'
			"$2" pack "$3" m.gguf --force; cmp "$3" m.gguf`
		result := mounttest.RunProgram(t, "unshare", "-m", "bash", "-ec", script, "bash",
			t.TempDir(), mounttest.Binary, small, large, huge, limit, want)
		if result.Status != 0 {
			t.Errorf("with ulimit -f %s: %+v", limit, result)
		}
	}
}

func TestAPackBeyondAQuotaIsRefusedBeforeItWrites(t *testing.T) {
	folder := publicFolder(t)
	// Quotas are optional in a kernel, so CI may lack them too.
	const prepare = `cd "$1"; mkdir disk; truncate -s 64M image; mkfs.ext4 -q -O quota image; command -v setquota
		mount -o loop,usrquota,grpquota image disk; `
	trial := mounttest.RunProgram(t, "unshare", "-m", "bash", "-ec", prepare, "bash", t.TempDir())
	if trial.Status != 0 {
		t.Skipf("this test needs setquota, and ext4 with quotas: %s", trial.Stderr)
	}
	small, large, huge := zeroModel(t, 1<<20), zeroModel(t, 16<<20), zeroModel(t, 160<<20)
	for _, model := range []string{small, large, huge} {
		noErrors(t, os.Chmod(filepath.Dir(model), 0o755), os.Chmod(model, 0o644))
	}
	const script = asUser + prepare + `chmod 777 disk
		for whose in -u -g; do
			setquota $whose 1001 0 4096 0 0 disk
			for model in "$4" "$5"; do
				as 1001 1001 "$2" pack "$model" disk/m.gguf 2>&1 | grep "quota exceeded.*there is room for 4194304"
			done
			test "$(ls disk)" = lost+found
			as 1001 1001 "$2" pack "$3" disk/m.gguf; cmp "$3" disk/m.gguf; rm disk/m.gguf
			setquota $whose 1001 0 0 0 0 disk
		done`
	result := mounttest.RunProgram(t, "unshare", "-m", "bash", "-ec", script, "bash",
		folder, mounttest.Binary, small, large, huge)
	if result.Status != 0 {
		t.Errorf("%+v", result)
	}
}
