// Package pytorch reads what torch.save, torch.jit.save and torch.export.save write, and the
// checkpoints that the ranks of a training run write together.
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

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Name is the [tensor.Container.Format] of a PyTorch checkpoint.
const Name = "pytorch"

// Extensions returns those that promise a checkpoint. Anything may be called .bin.
func Extensions() []string { return []string{".pt", ".pth", ".ckpt", ".pt2", nemoExtension} }

var errDistributed = errors.New("it is one rank's part of a torch.distributed.checkpoint, " +
	"which means nothing without the others; leave out --one-shard")

// Sniff reports whether a file is a PyTorch checkpoint.
func Sniff(in source.Input, head []byte) (bool, error) {
	extension := strings.ToLower(path.Ext(in.Name))
	if extension == pieceExtension || isDCPIndex(in.Name, head) {
		return true, nil
	}
	if isZip, first, extra := archive.Sniff(head); isZip {
		return sniffZip(in, extension, first, extra)
	}
	if isLegacy(head) || isEarlyTar(head) || isNemo(in.Name, head) {
		return true, nil
	}
	if extension == ".pth" && diagnose.IsText(head) && head[0] != '{' {
		return false, fmt.Errorf("%w: it is text, like the path files of a Python installation", tensor.ErrNotModel)
	}
	return false, nil
}

// sniffZip reads the directory only of a zip whose name or first member hints at a checkpoint.
func sniffZip(in source.Input, extension, first string, extra []byte) (bool, error) {
	const paddingField = "FB" // with which PyTorch's own writer aligns each member
	_, record, inFolder := strings.Cut(first, "/")
	padded := bytes.HasPrefix(extra, []byte(paddingField))
	if record == pickleRecord && padded {
		return true, nil
	}
	named := slices.Contains(Extensions(), extension)
	startsRight := inFolder && slices.Contains([]string{"", "version", orderRecord}, record) ||
		strings.HasPrefix(record, "data") || strings.HasPrefix(record, ".")
	if !named && !padded && !startsRight && extension != ".bin" {
		return false, nil
	}
	zip, err := archive.Open(in.Blob)
	switch {
	case source.IsTransient(err):
		return false, err
	case err != nil:
		return named || padded || record == pickleRecord, nil
	}
	if tops := foldersWith(zip, pickleRecord); len(tops) > 0 {
		r := records{zip: zip, top: tops[0]}
		return named || extension == ".bin" || r.has("version") || r.has(".data/version"), nil
	}
	if _, isExport := exportTop(zip); isExport {
		return true, nil
	}
	if other := otherArchive(zip); other != nil && !named {
		return false, fmt.Errorf("%w that modelfs reads: %w", tensor.ErrNotModel, other)
	}
	return named && !strings.HasSuffix(first, ".npy"), nil
}

// Parse reads a checkpoint without running anything in it.
func Parse(in source.Input) (*tensor.Container, error) {
	head, err := blob.ReadUpTo(in.Blob, 0, tensor.HeadBytes)
	switch {
	case err != nil:
		return nil, err
	case isDCPIndex(in.Name, head):
		return readDCP(folder{named: in})
	case strings.EqualFold(path.Ext(in.Name), pieceExtension):
		return nil, errDistributed
	case isLegacy(head):
		return containerOf(options{}.readLegacy(in.Blob))
	case isEarlyTar(head):
		return containerOf(readEarlyTar(in.Blob))
	case isNemo(in.Name, head):
		return readNemo(in.Blob)
	}
	zip, err := archive.Open(in.Blob)
	if err != nil {
		return nil, err
	}
	if top, ok := exportTop(zip); ok {
		return readExport(in.Blob, &records{zip: zip, top: top})
	}
	return containerOf(options{}.readZip(in.Blob, zip))
}
