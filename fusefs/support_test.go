package fusefs

import (
	"bytes"
	iofs "io/fs"
	"log"
	"sync/atomic"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"

	"modelfs/formats/blob"
	"modelfs/fusefs/tree"
)

// A fakeKernel makes the kernel's requests of a server whose root holds fake files.
type fakeKernel struct {
	t   *testing.T
	raw *fileSystem
	log bytes.Buffer
	// thread is the caller of the next requests.
	thread uint32
	// dropped are the names that it was told to forget.
	dropped []string
	// stored is what was put into its page cache.
	stored []string
}

func newFakeKernel(t *testing.T, options Options, root fakeDir) *fakeKernel {
	k := &fakeKernel{t: t, thread: 1}
	options.Log = log.New(&k.log, "", 0)
	k.raw = newFileSystem("/mnt", root, options)
	k.raw.kernel = k
	return k
}

func (k *fakeKernel) EntryNotify(_ uint64, name string) fuse.Status {
	k.dropped = append(k.dropped, name)
	return fuse.OK
}

func (k *fakeKernel) PruneNotify([]uint64) fuse.Status { return fuse.ENOSYS }

func (k *fakeKernel) InodeNotifyStoreCache(_ uint64, _ int64, data []byte) fuse.Status {
	k.stored = append(k.stored, string(data))
	return fuse.OK
}

func (k *fakeKernel) header(node uint64) fuse.InHeader {
	return fuse.InHeader{NodeId: node, Caller: fuse.Caller{Pid: k.thread}}
}

func (k *fakeKernel) tryLookup(name string) (entry fuse.EntryOut, _ fuse.Status) {
	status := k.raw.Lookup(nil, new(k.header(fuse.FUSE_ROOT_ID)), name, &entry)
	return entry, status
}

func (k *fakeKernel) lookup(name string) fuse.EntryOut {
	k.t.Helper()
	entry, status := k.tryLookup(name)
	if !status.Ok() {
		k.t.Fatalf("looking up %s: %v", name, status)
	}
	return entry
}

// An openFile is what the kernel keeps of an open.
type openFile struct {
	fuse.OpenOut
	kernel *fakeKernel
	node   uint64
}

func (k *fakeKernel) tryOpen(entry fuse.EntryOut) (openFile, fuse.Status) {
	file := openFile{kernel: k, node: entry.NodeId}
	status := k.raw.Open(nil, &fuse.OpenIn{InHeader: k.header(entry.NodeId)}, &file.OpenOut)
	return file, status
}

func (k *fakeKernel) open(name string) openFile {
	k.t.Helper()
	file, status := k.tryOpen(k.lookup(name))
	if !status.Ok() {
		k.t.Fatalf("opening %s: %v", name, status)
	}
	return file
}

func (f openFile) read(off, size int) ([]byte, fuse.Status) {
	request := &fuse.ReadIn{InHeader: f.kernel.header(f.node), Fh: f.Fh, Offset: uint64(off), Size: uint32(size)}
	result, status := f.kernel.raw.Read(nil, request, make([]byte, size))
	if !status.Ok() {
		return nil, status
	}
	defer result.Done()
	return result.Bytes(nil)
}

func (f openFile) close() {
	f.kernel.raw.Release(nil, &fuse.ReleaseIn{InHeader: f.kernel.header(f.node), Fh: f.Fh})
}

// A fakeDir holds files by name.
type fakeDir map[string]*fakeSource

func (d fakeDir) Stat() tree.Info             { return tree.Info{Mode: iofs.ModeDir | 0o755} }
func (d fakeDir) List() ([]tree.Entry, error) { return nil, nil }

func (d fakeDir) Lookup(name string) (tree.Node, error) {
	source := d[name]
	if source == nil {
		return nil, iofs.ErrNotExist
	}
	if source.lookupErr != nil {
		return nil, source.lookupErr
	}
	return fakeFile{source, source.version}, nil
}

// A fakeSource is a file that a test changes. It counts the handles that are open on it.
type fakeSource struct {
	contents           blob.Blob
	version            uint64
	checkRound         uint64
	remote             bool
	lookupErr, openErr error
	handles            atomic.Int32
}

func sourceOf(text string) *fakeSource { return &fakeSource{contents: blob.Bytes(text)} }

func (s *fakeSource) replace(text string) {
	s.contents = blob.Bytes(text)
	s.version++
}

func (s *fakeSource) Close() error {
	s.handles.Add(-1)
	return nil
}

// A fakeFile is one version of a fakeSource.
type fakeFile struct {
	source  *fakeSource
	version uint64
}

func (f fakeFile) Stat() tree.Info {
	return tree.Info{Mode: 0o644, Size: f.source.contents.Size(), Version: f.version}
}

func (f fakeFile) Open() (tree.Handle, error) {
	if f.version != f.source.version {
		return tree.Handle{}, tree.ErrStale
	}
	if f.source.openErr != nil {
		return tree.Handle{}, f.source.openErr
	}
	f.source.handles.Add(1)
	return tree.Handle{
		Blob:       f.source.contents,
		Closer:     f.source,
		Remote:     f.source.remote,
		CheckRound: f.source.checkRound,
	}, nil
}
