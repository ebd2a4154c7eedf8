package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// roleVariable makes a child of the test play a part: the source, or a reader of mappings.
const roleVariable = "MODELFS_STALL_ROLE"

// longestStall outlasts a test's patience, and frees the readers of a test that has crashed.
const longestStall = 40 * time.Second

// A stallingSource is a FUSE mount in which a test makes requests for the file stalled.gguf wait.
// Its folder holds the files, the mount, the list of what stalls, and a file for each request that has.
type stallingSource struct {
	t      *testing.T
	folder string
}

func startStallingSource(t *testing.T) stallingSource {
	t.Helper()
	mounttest.RequireFUSE(t)
	s := stallingSource{t, t.TempDir()}
	for _, name := range []string{"files", "mount", "waiting"} {
		noErrors(t, os.Mkdir(s.folder+"/"+name, 0o755))
	}
	server := role("source", s.folder)
	output, err := server.StdoutPipe()
	noErrors(t, err, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
		runShell(t, `umount -l "$1" || fusermount3 -uz "$1"`, s.folder+"/mount")
	})
	_, err = bufio.NewReader(output).ReadString('\n')
	noErrors(t, err)
	return s
}

// stall makes the given kinds of request wait, and lets the others go on.
func (s stallingSource) stall(requests ...string) {
	noErrors(s.t, replaceFile(s.folder+"/stalls", []byte(strings.Join(requests, " "))))
}

func (s stallingSource) add(name string, contents []byte) string {
	return mt.WriteFile(s.t, s.folder+"/files/"+name, contents)
}

// addZeros adds a model whose tensor w has so many bytes.
func (s stallingSource) addZeros(name string, size int) {
	header := mt.GGUF{Tensors: []mt.GGUFTensor{{Name: "w", Shape: []uint64{uint64(size / 4)}}}}.Bytes()
	noErrors(s.t, os.Truncate(s.add(name, header), int64(len(header)+size+64)))
}

func (s stallingSource) waitFor(requests int) {
	s.t.Helper()
	mounttest.Eventually(s.t, fmt.Sprint(requests, " requests have stalled"), func() bool {
		waiting, _ := os.ReadDir(s.folder + "/waiting")
		return len(waiting) >= requests
	})
}

func role(args ...string) *exec.Cmd {
	child := exec.Command(os.Args[0], append([]string{"-test.run=^TestMappingsOfAStalledSource"}, args...)...)
	child.Env = append(os.Environ(), roleVariable+"=1")
	child.Stderr = os.Stderr
	return child
}

type stallingNode struct {
	*fs.LoopbackNode
	folder string
}

func serveStallingSource(folder string) {
	files, err := fs.NewLoopbackRoot(folder + "/files")
	if err != nil {
		log.Fatal(err)
	}
	options := &fs.Options{
		MountOptions: fuse.MountOptions{DirectMount: true, DisableSplice: true, DisableReadDirPlus: true},
	}
	server, err := fs.Mount(folder+"/mount", &stallingNode{files.(*fs.LoopbackNode), folder}, options)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("mounted")
	server.Wait()
}

func (n *stallingNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &stallingNode{child.(*fs.LoopbackNode), n.folder}
}

func (n *stallingNode) wait(request, name string) {
	stalls := func() bool {
		list, _ := os.ReadFile(n.folder + "/stalls")
		return filepath.Base(name) == "stalled.gguf" && slices.Contains(strings.Fields(string(list)), request)
	}
	if stalls() {
		mark, _ := os.CreateTemp(n.folder+"/waiting", request)
		mark.Close()
	}
	for start := time.Now(); stalls() && time.Since(start) < longestStall; {
		time.Sleep(100 * time.Millisecond)
	}
}

func (n *stallingNode) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	n.wait("stat", name)
	return n.LoopbackNode.Lookup(ctx, name, out)
}

func (n *stallingNode) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, 0
}

func (n *stallingNode) Read(_ context.Context, _ fs.FileHandle, p []byte, off int64) (fuse.ReadResult, syscall.Errno) {
	n.wait("read", n.Path(nil))
	file, err := os.Open(n.folder + "/files/" + n.Path(nil))
	if err != nil {
		return nil, fs.ToErrno(err)
	}
	defer file.Close()
	size, _ := file.ReadAt(p, off)
	return fuse.ReadResultData(p[:size]), 0
}
