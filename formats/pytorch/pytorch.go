// Package pytorch reads what torch.save and torch.jit.save write, in the zip and the legacy form.
//
// The pickle is data: nothing that it names is imported or called. The calls that rebuild tensors
// and NumPy arrays are recognised, and any other is shown as it was recorded. Opening reads the
// pickle and one header for each storage.
package pytorch

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"modelfs/formats/internal/archive"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Name is the [tensor.Container.Format] of a PyTorch checkpoint.
const Name = "pytorch"

// Extensions returns those that promise a checkpoint. Anything may be called .bin.
func Extensions() []string { return []string{".pt", ".pth", ".ckpt"} }

// Sniff reports whether a file is a PyTorch checkpoint.
func Sniff(in source.Input, head []byte) (bool, error) {
	extension := strings.ToLower(path.Ext(in.Name))
	if isZip, first, extra := archive.Sniff(head); isZip {
		return sniffZip(in, extension, first, extra), nil
	}
	if isLegacy(head) || isTar(head) {
		return true, nil
	}
	if extension == ".pth" && utf8.Valid(head) && bytes.IndexByte(head, 0) < 0 && !bytes.HasPrefix(head, []byte("{")) {
		return false, fmt.Errorf("%w: it is text, like the path files of a Python installation", tensor.ErrNotModel)
	}
	return false, nil
}

// sniffZip reads the directory only of a zip whose name or first member hints at a checkpoint.
func sniffZip(in source.Input, extension, first string, extra []byte) bool {
	const paddingField = "FB" // with which PyTorch's own writer aligns each member
	_, record, inFolder := strings.Cut(first, "/")
	padded := bytes.HasPrefix(extra, []byte(paddingField))
	if record == pickleRecord && padded {
		return true
	}
	named := slices.Contains(Extensions(), extension)
	startsRight := strings.HasPrefix(record, "data") || strings.HasPrefix(record, ".") || record == "version" || record == orderRecord
	if !named && !startsRight && (!inFolder || record != "") && extension != ".bin" {
		return false
	}
	zip, err := archive.Open(in.Blob)
	if err != nil {
		return named || padded || record == pickleRecord
	}
	records, ok := findRecords(zip)
	if !ok {
		return named && !strings.HasSuffix(first, ".npy")
	}
	return named || extension == ".bin" || records.has("version") || records.has(".data/version")
}

// isTar recognises the form of the earliest releases, whose first member may follow a pax header.
func isTar(head []byte) bool {
	const magicAt, afterPaxHeader, first = 257, 1024, "sys_info\x00"
	at := func(off int, text string) bool { return bytes.HasPrefix(head[min(off, len(head)):], []byte(text)) }
	return at(magicAt, "ustar") && (at(0, first) || at(afterPaxHeader, first))
}

// Parse reads a checkpoint without running anything in it.
func Parse(in source.Input) (*tensor.Container, error) {
	head := make([]byte, tensor.HeadBytes)
	n, err := in.ReadAt(head, 0)
	if source.IsTransient(err) {
		return nil, err
	}
	switch {
	case isLegacy(head[:n]):
		return openLegacy(in.Blob)
	case isTar(head[:n]):
		return nil, errors.New("the tar form of PyTorch 0.1 is not supported; load it with torch.load and save it again")
	}
	return openZip(in.Blob)
}
