package main

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func zeroModel(t *testing.T, size int64) string {
	header := mt.GGUF{Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{uint64(size / 4)}}}}.Bytes()
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", header)
	noErrors(t, os.Truncate(model, int64(len(header))+size))
	return model
}

func TestAPackThatFitsOnlyCompressedIsWritten(t *testing.T) {
	_, err := exec.LookPath("mkfs.btrfs")
	if err != nil || os.Geteuid() != 0 {
		t.Skip("this test needs root and mkfs.btrfs")
	}
	runShell(t, `cd "$1"; mkdir disk; truncate -s 128M image; mkfs.btrfs -q image
		unshare -m bash -ec 'mount -o loop image disk
			"$0" pack "$1" disk/m.gguf 2>&1 | grep "there is room for"
			mount -o remount,compress=zstd disk
			"$0" pack "$1" disk/m.gguf; cmp "$1" disk/m.gguf' "$2" "$3"`,
		t.TempDir(), mounttest.Binary, zeroModel(t, 200<<20))
}

func TestAPackThatCannotFitIsRefusedBeforeItWrites(t *testing.T) {
	mounttest.Require(t, os.Geteuid() == 0, "root")
	requirePrograms(t, "mkfs.ext4", "mkfs.ext2")
	small, large, huge := zeroModel(t, 1<<20), zeroModel(t, 32<<20), zeroModel(t, 320<<20)
	const loop = `truncate -s 16M image; mkfs.%s -q image; mount -o loop image disk`
	const tmpfs = `mount -t tmpfs -o size=16M small `
	for _, c := range []struct{ prepare, want string }{
		{tmpfs + "disk", "there is room for"},
		{fmt.Sprintf(loop, "ext4"), "there is room for"},
		{fmt.Sprintf(loop, "ext2"), "there is room for"}, // it has no fallocate
		// Its type does not tell whether it compresses.
		{"mkdir a b;" + tmpfs + "b; mkdir b/{u,w}; mount -t overlay -o lowerdir=a,upperdir=b/u,workdir=b/w o disk",
			"there is room for"},
		{tmpfs + "disk; ulimit -f 2048", "ulimit -f allows 2097152"},
	} {
		script := `cd "$1"; mkdir disk; ` + c.prepare + `; cd disk; mkdir out; cd out; printf old > m.gguf
			for model in "$4" "$5"; do "$2" pack "$model" m.gguf --force 2>&1 | grep "$6" || exit 1; done
			test "$(ls -A; cat m.gguf)" = $'m.gguf\nold'
			"$2" pack "$3" m.gguf --force; cmp "$3" m.gguf`
		result := mounttest.RunProgram(t, "unshare", "-m", "bash", "-ec", script, "bash",
			t.TempDir(), mounttest.Binary, small, large, huge, c.want)
		if result.Status != 0 {
			t.Errorf("after %s: %+v", c.prepare, result)
		}
	}
}
