package main

import (
	"errors"
	"fmt"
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

func TestTheKernelIsMadeToForgetOldFiles(t *testing.T) {
	t.Parallel()
	const files = 1<<16 + 2000
	var model mt.GGUF
	for i := range files {
		model.Tensors = append(model.Tensors, mt.F32Tensor(fmt.Sprint(i), float32(i+1)))
	}
	m := mounttest.Start(t, mt.WriteFile(t, t.TempDir()+"/m.gguf", model.Bytes()))
	file := func(i int) string { return m.Path(fmt.Sprint(i, ".f32")) }
	held, err := os.Open(file(0))
	noErrors(t, err)
	defer held.Close()
	for i := 1; i < files; i++ {
		_, err := os.Stat(file(i))
		noErrors(t, err)
	}
	// The kernel never drops the name of an open file by itself, however short of memory it is.
	mounttest.Eventually(t, "the oldest name is dropped", func() bool {
		name, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", held.Fd()))
		return strings.HasSuffix(name, "(deleted)")
	})
	value := make([]byte, 4)
	if _, err := held.Read(value); err != nil || string(value) != string(model.Tensors[0].Data) {
		t.Errorf("a file that was open meanwhile reads %x: %v", value, err)
	}
}
