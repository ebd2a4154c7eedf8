// Package archive presents the members of a zip file as blobs.
//
// A stored member is a slice of the file. A deflated one is inflated as it is read: once if it is
// read in about its own order, and otherwise from the nearest point that package cache still holds.
// Neither can be read whole if its CRC is wrong.
package archive

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/scan"
	"modelfs/formats/source"
)

const (
	// maxDirectoryBytes bounds the list of members. It allows more than half a million.
	maxDirectoryBytes = 64 << 20
	// maxExpansion is deflate's own limit: a match of 258 bytes for two bits.
	maxExpansion = 1032

	localMagic       = "PK\x03\x04"
	endMagic         = "PK\x05\x06"
	end64Magic       = "PK\x06\x06"
	localHeaderBytes = 30
	minEntryBytes    = 46
	end64Bytes       = 56
	encryptedFlag    = 1
)

var errTooMany = fmt.Errorf("the zip archive's list of members is longer than the limit of %d MiB",
	maxDirectoryBytes>>20)

// Sniff reports whether a file starts like a zip archive. It also returns the name and the extra
// field of the first member, if head holds them.
func Sniff(head []byte) (isZip bool, name string, extra []byte) {
	if !bytes.HasPrefix(head, []byte(localMagic)) {
		return bytes.HasPrefix(head, []byte(endMagic)), "", nil
	}
	c := scan.NewCursor(blob.Bytes(head), localHeaderBytes-4)
	nameBytes, extraBytes := c.U16(), c.U16()
	name = string(c.Bytes(int(nameBytes)))
	return true, name, c.Bytes(int(extraBytes))
}

// An Archive is the directory of a zip file.
type Archive struct {
	// Members are in the order of the directory.
	Members []Member
	// Oddities are those of a [tensor.Container].
	Oddities []string
	byName   map[string]Member
}

// A Member is one file in an archive.
type Member struct {
	entry *zip.File
	file  blob.Blob
	// fileName is that of the archive, where errors need it.
	fileName string
	// far is nil unless the file is far away.
	far *farStarts
	// isLazy puts off the look at its local header.
	isLazy bool
}

// Open reads the directory of a file that is one archive.
func Open(file blob.Blob) (*Archive, error) {
	trailing, err := checkEnd(file)
	if err != nil {
		return nil, err
	}
	a, err := readDirectory(file)
	if err != nil {
		return nil, err
	}
	a.Oddities, err = diagnose.Unread(trailing, file.Size(), "follow the zip archive")
	if err != nil {
		return nil, err
	}
	return a, a.checkFirstListed(file)
}

func readDirectory(file blob.Blob) (*Archive, error) {
	limited := &directoryReader{Blob: file, left: maxDirectoryBytes}
	directory, err := zip.NewReader(limited, file.Size())
	switch {
	case err == nil, errors.Is(err, zip.ErrInsecurePath): // names are never used as paths
	case errors.Is(err, errTooMany), source.IsTransient(err):
		return nil, err
	default:
		return nil, errBadDirectory
	}
	limited.finished = true
	a := &Archive{Members: make([]Member, len(directory.File)), byName: make(map[string]Member, len(directory.File))}
	// Members that overlapped could make the work at open quadratic.
	room, far := uint64(file.Size()), newFarStarts(file, directory.File)
	for i, entry := range directory.File {
		if entry.CompressedSize64 > room {
			return nil, fmt.Errorf("%w or damaged: the zip members up to %.100q take more than the file's %d bytes",
				blob.ErrTruncated, entry.Name, file.Size())
		}
		room -= entry.CompressedSize64
		if _, taken := a.byName[entry.Name]; taken {
			return nil, fmt.Errorf("the zip archive has a duplicate member %.100q", entry.Name)
		}
		a.Members[i] = Member{entry: entry, file: file, far: far}
		a.byName[entry.Name] = a.Members[i]
	}
	return a, nil
}

// directoryReader holds package zip to [maxDirectoryBytes], since that has no limit of its own.
type directoryReader struct {
	blob.Blob
	left     int
	finished bool
}

func (r *directoryReader) ReadAt(p []byte, off int64) (int, error) {
	n, err := r.Blob.ReadAt(p, off)
	if r.finished {
		return n, err
	}
	// Package zip allocates for the count in this record before it reads the directory.
	declaresTooMany := n == end64Bytes && bytes.HasPrefix(p, []byte(end64Magic)) &&
		binary.LittleEndian.Uint64(p[32:]) > maxDirectoryBytes/minEntryBytes
	r.left -= n
	if r.left < 0 || declaresTooMany {
		return 0, errTooMany
	}
	return n, err
}

// Member returns the member of that name, if there is one.
func (a *Archive) Member(name string) (Member, bool) {
	m, ok := a.byName[name]
	return m, ok
}

// Name returns the member's path in the archive.
func (m Member) Name() string { return m.entry.Name }

// In returns the member of an archive that is one of many, whose name a wrong CRC is reported under.
func (m Member) In(file string) Member {
	m.fileName = file
	return m
}

// Lazy returns a member whose [Member.Contents] read nothing, so a damaged header fails the first read.
func (m Member) Lazy() Member {
	m.isLazy = true
	return m
}

// StoredBytes returns the room that the member's data takes in the file.
func (m Member) StoredBytes() int64 { return int64(m.entry.CompressedSize64) }

// Compressed reports whether the member has to be inflated.
func (m Member) Compressed() bool { return m.entry.Method != zip.Store }

// IsAttributes reports whether the member is one that the Finder's Compress adds for each file.
func (m Member) IsAttributes() bool { return strings.HasPrefix(m.Name(), "__MACOSX/") }

// Contents returns the member's bytes, reading only its local header.
func (m Member) Contents() (blob.Blob, error) {
	contents, err := m.contents()
	if err != nil {
		return nil, m.Named(err)
	}
	if m.entry.CRC32 == 0 { // what a writer that computes none leaves
		return contents, nil
	}
	name := m.Name()
	if m.fileName != "" {
		name = m.fileName + ":" + name
	}
	contents = blob.WithCRC(contents, name, m.entry.CRC32)
	if m.Compressed() && contents.Size() <= trailBytes {
		blob.CheckAfter(contents, 0)
	}
	return contents, nil
}

// Named adds the member's name to an error, if there is one.
func (m Member) Named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("zip member %.100q: %w", m.Name(), err)
}

// start returns the place of the member's data in the file.
func (m Member) start() (int64, error) {
	start, err := m.far.of(m.entry)
	if err != nil && !source.IsTransient(err) || start < 0 {
		return 0, errors.New("its header is not where the directory says; the archive is damaged or incomplete")
	}
	return start, err
}

// stored returns the member's data as the file has it.
func (m Member) stored() (blob.Blob, error) {
	if m.isLazy {
		return m.storedLater(), nil
	}
	start, err := m.start()
	if err != nil {
		return nil, err
	}
	if start > m.file.Size()-m.StoredBytes() {
		return nil, blob.Truncated("it", start+m.StoredBytes(), m.file.Size())
	}
	return blob.Slice(m.file, start, m.StoredBytes()), nil
}

func (m Member) storedLater() blob.Blob {
	return blob.Deferred(m.StoredBytes(), func() (blob.Blob, error) {
		now := m
		now.isLazy = false
		stored, err := now.stored()
		if err != nil {
			return nil, fmt.Errorf("%.200s: %w", m.fileName, m.Named(err))
		}
		return stored, nil
	})
}

func (m Member) contents() (blob.Blob, error) {
	stored, err := m.stored()
	if err != nil {
		return nil, err
	}
	storedBytes, size := m.StoredBytes(), m.entry.UncompressedSize64
	switch method := m.entry.Method; {
	case m.entry.Flags&encryptedFlag != 0:
		return nil, errors.New("it is encrypted; zip it again without a password")
	case method != zip.Store && method != zip.Deflate:
		return nil, fmt.Errorf("it uses compression method %d; zip it again with deflate or without compression",
			method)
	case method == zip.Store && size == uint64(storedBytes):
		return stored, nil
	case method == zip.Store, size/maxExpansion > uint64(storedBytes):
		return nil, fmt.Errorf("its %d stored bytes cannot hold the %d that it declares; the archive is damaged",
			storedBytes, size)
	}
	return newDeflated(m.Name(), stored, int64(size), m.entry.CRC32), nil
}

// Stream returns a reader for a look at the start of a member whose [Member.Contents] are sound.
// Unlike those, it inflates little more than is read, and caches nothing.
func (m Member) Stream() (io.ReadCloser, error) { return m.entry.Open() }
