package acl

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	attribute = "system.posix_acl_access"
	// maxBytes is the kernel's limit on an attribute.
	maxBytes = 64 << 10

	// A list is a header, then entries that start with 16 bits of tag and 16 of permissions.
	headerBytes, entryBytes = 4, 8
	othersTag               = 0x20
	readBit                 = 0o4
)

func isAbsent(err error) bool { return errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) }

// read returns nil for a file without a list.
func read(path string) ([]byte, error) {
	if !At(path) {
		return nil, nil
	}
	list := make([]byte, maxBytes)
	n, err := unix.Getxattr(path, attribute, list)
	return list[:max(n, 0)], err
}

// At reports whether the file at path has a list, or may have.
func At(path string) bool {
	_, err := unix.Getxattr(path, attribute, nil)
	return !isAbsent(err)
}

// On is [At] for an open file.
func On(file *os.File) bool {
	_, err := unix.Fgetxattr(int(file.Fd()), attribute, nil)
	return !isAbsent(err)
}

// Denies reports whether the list of the file at path keeps any user or group that it names from
// reading, the file's own group included, or may do so.
func Denies(path string) bool {
	list, err := read(path)
	for entry := range slices.Chunk(list[min(headerBytes, len(list)):], entryBytes) {
		if binary.LittleEndian.Uint16(entry) != othersTag && entry[2]&readBit == 0 {
			return true
		}
	}
	return err != nil
}

// Copy gives a file the list of the one at path. If that has none, the file loses its own.
func Copy(to *os.File, path string) error {
	list, err := read(path)
	switch {
	case err != nil:
		return err
	case list != nil:
		return unix.Fsetxattr(int(to.Fd()), attribute, list, 0)
	case On(to):
		return unix.Fremovexattr(int(to.Fd()), attribute)
	}
	return nil
}
