package device

import (
	"bytes"
	"io"
	"log"
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// loopOn returns a loop whose device is an empty file, opened with the given flags, and the file's name.
func loopOn(t *testing.T, flags int, files fuse.RawFileSystem) (*loop, string) {
	name := t.TempDir() + "/device"
	fd, err := unix.Open(name, flags|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	return newLoop(fd, files, &fuse.MountOptions{MaxWrite: MaxRead, Logger: log.New(io.Discard, "", 0)}), name
}

func TestALargeReplyArrivesWhetherOrNotItCanBeSpliced(t *testing.T) {
	data := bytes.Repeat([]byte("0123456"), pipeBytes/7+1)
	for name, test := range map[string]struct {
		flags, size int
		refused     bool
	}{
		"spliced":              {size: MaxRead},
		"too large for a pipe": {size: pipeBytes},
		"splice is refused":    {flags: unix.O_APPEND, size: MaxRead, refused: true},
	} {
		l, device := loopOn(t, unix.O_WRONLY|test.flags, fuse.NewDefaultRawFileSystem())
		sent := l.send([]byte("header"), data[:test.size])
		got, _ := os.ReadFile(device)
		if !sent || string(got) != "header"+string(data[:test.size]) {
			t.Errorf("%s: sent is %v, and %d bytes arrived", name, sent, len(got))
		}
		if l.pipes.refused.Load() != test.refused {
			t.Errorf("%s: refused is %v", name, !test.refused)
		}
	}
}

// A lender hands out the number 7 for every node and handle, and notes what it gets back.
type lender struct {
	fuse.RawFileSystem
	returned []uint64
}

func (*lender) Lookup(_ <-chan struct{}, _ *fuse.InHeader, _ string, out *fuse.EntryOut) fuse.Status {
	out.NodeId = 7
	return fuse.OK
}

func (*lender) Open(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.Fh = 7
	return fuse.OK
}

func (l *lender) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return l.Open(nil, in, out)
}

func (*lender) ReadDirPlus(_ <-chan struct{}, _ *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	out.AddDirLookupEntry(fuse.DirEntry{Name: "a"}).NodeId = 7
	return fuse.OK
}

func (l *lender) Forget(id, _ uint64)                           { l.returned = append(l.returned, id) }
func (l *lender) Release(_ <-chan struct{}, in *fuse.ReleaseIn) { l.Forget(in.Fh, 1) }
func (l *lender) ReleaseDir(in *fuse.ReleaseIn)                 { l.Forget(in.Fh, 1) }

func TestWhatAFailedReplyHeldIsGivenBack(t *testing.T) {
	for opcode, size := range map[uint32]uintptr{
		opLookup:      unsafe.Sizeof(fuse.InHeader{}) + 2, // an empty name
		opOpen:        unsafe.Sizeof(fuse.OpenIn{}),
		opOpenDir:     unsafe.Sizeof(fuse.OpenIn{}),
		opReadDirPlus: unsafe.Sizeof(fuse.ReadIn{}),
	} {
		for flags, want := range map[int][]uint64{unix.O_WRONLY: nil, unix.O_RDONLY: {7}} {
			files := &lender{RawFileSystem: fuse.NewDefaultRawFileSystem()}
			l, _ := loopOn(t, flags, files)
			r := request{make([]byte, 3*headerRoom), int(size)}
			*as[fuse.ReadIn](r.buffer) = fuse.ReadIn{
				InHeader: fuse.InHeader{Length: uint32(size), Opcode: opcode, NodeId: fuse.FUSE_ROOT_ID},
				Size:     headerRoom,
			}
			l.answer(r)
			if !slices.Equal(files.returned, want) {
				t.Errorf("opcode %d: got back %v, want %v", opcode, files.returned, want)
			}
		}
	}
}
