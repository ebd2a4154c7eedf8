package device

import (
	"errors"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"modelfs/internal/parallel"
)

// Opcodes, from the kernel's fuse.h.
const (
	opLookup      = 1
	opOpen        = 14
	opRead        = 15
	opRelease     = 18
	opOpenDir     = 27
	opInterrupt   = 36
	opReadDirPlus = 44
)

const (
	// headerRoom holds any header, and keeps what follows on a page of its own.
	headerRoom  = 4096
	replyHeader = int(unsafe.Sizeof(fuse.OutHeader{}))
	// minReadAhead tells the kernel's reading ahead from its reading all of a small file.
	minReadAhead = 64 << 10
)

// A request is the start of a worker's buffer. The rest has room for its reply.
type request struct {
	buffer []byte
	size   int
}

// as returns the message that some aligned bytes begin with.
func as[T any](message []byte) *T { return (*T)(unsafe.Pointer(&message[0])) }

func (r request) header() *fuse.InHeader { return as[fuse.InHeader](r.buffer) }

func (r request) room() []byte { return r.buffer[(r.size+headerRoom-1)/headerRoom*headerRoom:] }

// isAwaited reports whether the thread that it names waits for it. A release names whichever thread
// let go of the file last, and the kernel's own requests name none.
func (r request) isAwaited() bool { return r.header().Pid != 0 && r.header().Opcode != opRelease }

// FillsCache reports whether a read is for the page cache. Only direct reads name a lock owner.
func FillsCache(in *fuse.ReadIn) bool { return in.ReadFlags&fuse.READ_LOCKOWNER == 0 }

func (r request) fillsCache() bool {
	return r.header().Opcode == opRead && FillsCache(as[fuse.ReadIn](r.buffer))
}

// isReadAhead reports whether the kernel may send more of its kind without waiting for the reply.
func (r request) isReadAhead() bool {
	return r.fillsCache() && as[fuse.ReadIn](r.buffer).Size >= minReadAhead
}

func (l *loop) answer(r request) {
	switch r.header().Opcode {
	case opInterrupt:
		l.watchCaller(as[fuse.InterruptIn](r.buffer).Unique)
	case opRead:
		if err := parallel.Recovering(func() error { l.read(r); return nil }); err != nil {
			l.log.Print(err)
			l.reply(r.header().Unique, fuse.EIO)
		}
	default:
		size, status := l.protocol.HandleRequest([][]byte{r.buffer[:r.size]}, [][]byte{r.room()})
		if !status.Ok() {
			l.reply(r.header().Unique, status)
		} else if size > 0 && !l.send(r.room()[:size]) {
			l.takeBack(r, r.room()[:size])
		}
	}
}

// read sends the bytes from where they lie. go-fuse's ProtocolServer would copy them first.
func (l *loop) read(r request) {
	in := as[fuse.ReadIn](r.buffer)
	result, status := l.files.Read(nil, in, r.room()[:in.Size])
	var parts [][]byte
	if status.Ok() {
		defer result.Done()
		parts, status = result.(interface {
			Slices() ([][]byte, fuse.Status)
		}).Slices()
	}
	l.reply(in.Unique, status, parts...)
}

func (l *loop) reply(unique uint64, status fuse.Status, parts ...[]byte) {
	header := fuse.OutHeader{Length: uint32(replyHeader), Status: -int32(status), Unique: unique}
	for _, part := range parts {
		header.Length += uint32(len(part))
	}
	l.send(append([][]byte{unsafe.Slice((*byte)(unsafe.Pointer(&header)), replyHeader)}, parts...)...)
}

// send reports whether the kernel took a reply. It does not if the caller or the mount is gone.
func (l *loop) send(parts ...[]byte) bool {
	spliced, err := l.pipes.splice(l.fd, parts)
	if !spliced {
		_, err = unix.Writev(l.fd, parts)
	}
	if err != nil && !isGone(err) {
		l.log.Printf("writing %s: %v", Path, err)
	}
	return err == nil
}

// isGone reports whether a reply has failed because nobody waits for it.
func isGone(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) }

// takeBack releases what a reply would have handed to the kernel.
func (l *loop) takeBack(r request, reply []byte) {
	if as[fuse.OutHeader](reply).Status != 0 {
		return
	}
	body := reply[replyHeader:]
	switch r.header().Opcode {
	case opLookup:
		l.files.Forget(as[fuse.EntryOut](body).NodeId, 1)
	case opOpen:
		l.files.Release(nil, &fuse.ReleaseIn{InHeader: *r.header(), Fh: as[fuse.OpenOut](body).Fh})
	case opOpenDir:
		l.files.ReleaseDir(&fuse.ReleaseIn{InHeader: *r.header(), Fh: as[fuse.OpenOut](body).Fh})
	case opReadDirPlus:
		_, entries, _ := fuse.ParseDirLookupEntries(body)
		for _, entry := range entries {
			l.files.Forget(entry.NodeId, 1)
		}
	}
}
