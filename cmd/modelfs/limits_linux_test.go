package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestWithoutDescriptorsATensorIsNotCalledAbsent(t *testing.T) {
	t.Parallel()
	const limit = 32
	root := t.TempDir()
	model := mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", 1)}}
	var paths []string
	for i := range limit {
		paths = append(paths, mt.WriteFile(t, fmt.Sprintf("%s/%d", root, i), model.Bytes()))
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
	path := mt.WriteFile(t, root+"/m.gguf", stampedModel(1)[:1000])
	download, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	noErrors(t, err)
	defer download.Close()
	m := mounttest.Start(t, root)
	go func() {
		for range stampedValues {
			_, err := download.Write([]byte{1})
			if err != nil {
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

func TestTheKernelIsMadeToForgetOldFiles(t *testing.T) {
	t.Parallel()
	const files = 32
	var model mt.GGUF
	for i := range files {
		model.Tensors = append(model.Tensors, mt.F32Tensor(fmt.Sprint(i), float32(i+1)))
	}
	m := mounttest.Start(t, "--max-files", "8", mt.WriteFile(t, t.TempDir()+"/m.gguf", model.Bytes()))
	file := func(i int) string { return m.Path(fmt.Sprint(i, ".f32")) }
	// The kernel never forgets an open file by itself, however short of memory it is.
	var held []*os.File
	for i := range files {
		opened, err := os.Open(file(i))
		noErrors(t, err)
		defer opened.Close()
		held = append(held, opened)
	}
	isDropped := func(i int) bool {
		name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", held[i].Fd()))
		return strings.HasSuffix(name, "(deleted)")
	}
	mounttest.Eventually(t, "the oldest name is dropped", func() bool { return isDropped(0) })
	if isDropped(files - 1) {
		t.Error("the newest name was dropped")
	}
	value, err := io.ReadAll(held[0])
	if err != nil || !bytes.Equal(value, model.Tensors[0].Data) {
		t.Errorf("a file that was open meanwhile reads %x: %v", value, err)
	}
}
