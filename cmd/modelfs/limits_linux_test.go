package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestWithoutDescriptorsATensorIsNotCalledAbsent(t *testing.T) {
	t.Parallel()
	const limit = 32
	root := t.TempDir()
	var paths []string
	for i := range limit {
		paths = append(paths, mt.WriteFile(t, fmt.Sprintf("%s/%d", root, i), mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1)}}.Bytes()))
	}
	m := mounttest.Start(t, paths...)
	m.ExpectLog("too many open files")
	noErrors(t, unix.Prlimit(m.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: limit}, nil))
	for i := range limit {
		file, err := os.Open(m.Path(fmt.Sprint(i, "/w.f32")))
		if err != nil {
			if !errors.Is(err, syscall.EIO) || m.Log() == "" {
				t.Errorf("want EIO and its cause in the log, got %v", err)
			}
			return
		}
		defer file.Close()
	}
	t.Error("the daemon never ran out")
}

func TestErrorTxtOpensDuringADownload(t *testing.T) {
	root := t.TempDir()
	download, err := os.OpenFile(mt.WriteFile(t, root+"/m.gguf", stampedModel(1)[:1000]), os.O_WRONLY|os.O_APPEND, 0)
	noErrors(t, err)
	defer download.Close()
	m := mounttest.Start(t, root)
	go func() {
		for range stampedValues {
			if _, err := download.Write([]byte{1}); err != nil {
				return
			}
		}
	}()
	for range 50 {
		if why := string(mt.ReadFile(t, m.Path("m.gguf/error.txt"))); !strings.Contains(why, "m.gguf") {
			t.Fatalf("error.txt says %q", why)
		}
	}
}

// inPageCache tells whether the kernel still has a small file's contents, which go with its inode.
func inPageCache(t *testing.T, path string) bool {
	file, err := os.Open(path)
	noErrors(t, err)
	defer file.Close()
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ, unix.MAP_SHARED)
	noErrors(t, err)
	var state byte
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&page[0])), 1, uintptr(unsafe.Pointer(&state)))
	if noErrors(t, unix.Munmap(page)); errno != 0 {
		t.Fatal(errno)
	}
	return state&1 != 0
}

func TestTheKernelIsMadeToForgetOldFiles(t *testing.T) {
	t.Parallel()
	const files = 1<<16 + 100
	var model mt.GGUF
	for i := range files {
		model.Tensors = append(model.Tensors, mt.F32Tensor(fmt.Sprint(i), float32(i)))
	}
	m := mounttest.Start(t, mt.WriteFile(t, t.TempDir()+"/m.gguf", model.Bytes()))
	oldest := m.Path("0.f32")
	if mt.ReadFile(t, oldest); !inPageCache(t, oldest) {
		t.Fatal("a file that was just read is not cached")
	}
	held, err := os.Open(m.Path("1.f32"))
	noErrors(t, err)
	defer held.Close()
	for i := 2; i < files; i++ {
		noErrors(t, unix.Access(m.Path(fmt.Sprint(i, ".f32")), unix.F_OK))
	}
	mounttest.Eventually(t, "the oldest inode is dropped", func() bool { return !inPageCache(t, oldest) })
	value := make([]byte, 4)
	if _, err := held.Read(value); err != nil || string(value) != string(model.Tensors[1].Data) {
		t.Errorf("a file that was open meanwhile reads %x: %v", value, err)
	}
}
