package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/internal/diagnose"
)

// Package zip finds a directory from the end of a file, and ignores whatever that does not list.
// The checks here make sure that the archive it found is the whole file.

const (
	endBytes        = 22
	maxCommentBytes = 1<<16 - 1
	locatorMagic    = "PK\x06\x07"
	locatorBytes    = 20
	// maxSearchedBytes is how far from its end a file that is refused is searched for the end of an archive.
	maxSearchedBytes = 16 << 20
)

var (
	errNoEnd = fmt.Errorf("the zip archive does not end with its central directory, "+
		"so it is %w, or followed by over %d MiB of other data; download or copy it again",
		blob.ErrTruncated, maxSearchedBytes>>20)
	errBadDirectory = errors.New("the zip archive's central directory is damaged; download or copy it again")
	errSeveral      = errors.New("it is several zip archives end to end, as saving more than once into one open " +
		"file leaves; save each in a file of its own")
)

// checkEnd finds the last record that ends an archive, and returns how many bytes follow it.
func checkEnd(file blob.Blob) (trailing int64, err error) {
	const usualTailBytes = 1 << 10
	for _, size := range []int64{usualTailBytes, end64Bytes + locatorBytes + endBytes + maxCommentBytes} {
		start := max(file.Size()-size, 0)
		tail, err := blob.ReadUpTo(file, start, size)
		if err != nil {
			return 0, err
		}
		at := bytes.LastIndex(tail[:max(len(tail)-endBytes+len(endMagic), 0)], []byte(endMagic))
		if at < 0 || at < locatorBytes && start > 0 {
			continue
		}
		trailing = int64(len(tail)-at-endBytes) - int64(binary.LittleEndian.Uint16(tail[at+20:]))
		if trailing < 0 {
			break
		}
		return trailing, checkStart(file, start+int64(at)-declaredEnd(tail, at))
	}
	return 0, whyNoEnd(file)
}

// whyNoEnd tells an archive that is followed by more data than zip readers skip from one that is cut off.
func whyNoEnd(file blob.Blob) error {
	start := max(file.Size()-maxSearchedBytes, 0)
	tail, err := blob.ReadUpTo(file, start, maxSearchedBytes)
	if err != nil {
		return err
	}
	for at := 0; ; at++ {
		next := bytes.Index(tail[at:], []byte(endMagic))
		at += next
		if next < 0 || at+endBytes > len(tail) {
			break
		}
		// The record of an archive inside a member counts from that member's start, and so does not agree.
		end := start + int64(at) + endBytes + int64(binary.LittleEndian.Uint16(tail[at+20:]))
		if declaredEnd(tail, at) == start+int64(at) && end <= file.Size() {
			return fmt.Errorf("%d bytes of other data follow the zip archive; copy its %d bytes to a file of their own",
				file.Size()-end, end)
		}
	}
	return errNoEnd
}

// declaredEnd returns how far from its archive's start the end record at tail[at:] says that it is.
func declaredEnd(tail []byte, at int) int64 {
	le := binary.LittleEndian
	if locator := at - locatorBytes; locator >= 0 && diagnose.HasAt(tail, locator, locatorMagic) {
		return int64(le.Uint64(tail[locator+8:])) + end64Bytes + locatorBytes
	}
	directoryBytes, directoryStart := le.Uint32(tail[at+12:]), le.Uint32(tail[at+16:])
	return int64(directoryStart) + int64(directoryBytes)
}

// checkStart refuses an archive that starts in mid-file. Any other wrong start is for package zip to judge.
func checkStart(file blob.Blob, start int64) error {
	if start <= 0 || start >= file.Size()-endBytes {
		return nil
	}
	magic, err := blob.ReadUpTo(file, start, int64(len(localMagic)))
	if err == nil && string(magic) == localMagic {
		return errSeveral
	}
	return err
}

// checkFirstListed requires the directory to list the member that the file starts with. Python
// counts offsets from the start of the file, so that is the only sign of an archive before its own.
func (a *Archive) checkFirstListed(file blob.Blob) error {
	header, err := blob.ReadUpTo(file, 0, localHeaderBytes)
	if err != nil || len(header) < localHeaderBytes || !bytes.HasPrefix(header, []byte(localMagic)) {
		return err
	}
	nameBytes, extraBytes := binary.LittleEndian.Uint16(header[26:]), binary.LittleEndian.Uint16(header[28:])
	for _, member := range a.Members {
		start, err := member.start()
		if err != nil || start == localHeaderBytes+int64(nameBytes)+int64(extraBytes) {
			return member.Named(err)
		}
	}
	return errSeveral
}
