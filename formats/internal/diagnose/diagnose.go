// Package diagnose finds the words for a refusal: what a file is, if it is no model that modelfs
// reads, and whether a reader has left too much of one unread.
package diagnose

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"
)

var (
	// ErrLFSPointer is what a clone holds in place of each large file until Git LFS has fetched it.
	ErrLFSPointer = errors.New("it is a Git LFS pointer, not the model itself; run git lfs pull")

	errHTML = errors.New("it is an HTML page, not the model itself; check the link and whether it needs a login")
)

// StandIn recognises, by a file's start, the text that a download leaves in place of it when it goes wrong.
func StandIn(head []byte) error {
	start := bytes.TrimLeft(head, "\ufeff \t\r\n")
	start = bytes.ToLower(start[:min(len(start), 32)])
	switch {
	case bytes.HasPrefix(start, []byte("version https://git-lfs")):
		return ErrLFSPointer
	case bytes.HasPrefix(start, []byte("<!doctype")), bytes.HasPrefix(start, []byte("<html")):
		return errHTML
	}
	return nil
}

// IsText reports whether a file starts as text. head may end within a character.
func IsText(head []byte) bool {
	valid := bytes.ToValidUTF8(head, nil)
	isControl := func(r rune) bool { return r < '\t' || '\r' < r && r < ' ' }
	return len(valid) > 0 && len(head)-len(valid) < utf8.UTFMax && !bytes.ContainsFunc(valid, isControl)
}

// IsMost reports whether a part is most of a file. A reader that cannot show such a part refuses the
// file, lest the rest pass for the model. What fits in a disk block may be padding, and never counts.
func IsMost(part, fileBytes int64) bool {
	const blockBytes = 4 << 10
	return part > blockBytes && part > fileBytes/2
}

// ErrMost is that refusal. what says more of the bytes, such as "follow the last array".
func ErrMost(bytes int64, what string) error {
	return fmt.Errorf("%d bytes, most of the file, %s; save the tensors in a file of their own", bytes, what)
}

// Unread weighs stray bytes: it gives an error if they are most of the file, and else an oddity if there are any.
func Unread(bytes, fileBytes int64, what string) (oddities []string, err error) {
	switch {
	case IsMost(bytes, fileBytes):
		return nil, ErrMost(bytes, what)
	case bytes > 0:
		return []string{fmt.Sprintf("%d bytes %s", bytes, what)}, nil
	}
	return nil, nil
}
