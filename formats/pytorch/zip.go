package pytorch

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/internal/scan"
)

const (
	pickleRecord = "data.pkl"
	orderRecord  = "byteorder"
	// constantsName is the name of TorchScript's second pickle, of its storages' folder and of what it holds.
	constantsName = "constants"

	// maxCompressedPickleBytes bounds a pickle that has to be inflated, even where it is only skipped.
	maxCompressedPickleBytes = 256 << 20
	// maxCheckedArrayBytes bounds the NumPy arrays in a pickle whose CRC is tested at open.
	maxCheckedArrayBytes = 8 << 20
)

var errNoPickle = errors.New("the zip archive has no data.pkl, so saving it failed or it is a zip of other files; " +
	"save it again or unzip it")

// records are the members of a zip under its one top folder.
type records struct {
	zip       *archive.Archive
	file, top string
	bigEndian bool
	// isLazy saves a read for each storage at open, of which a thousand ranks have very many.
	isLazy bool
	// storages holds those that were opened, by the member's name. Tensors that share a storage must
	// share its blob too, or it would be inflated and checked for each.
	storages map[string]*storage
}

// foldersWith returns the top folders that hold a record of this name, each with its slash.
func foldersWith(zip *archive.Archive, name string) (tops []string) {
	for _, member := range zip.Members {
		if top, record, _ := strings.Cut(member.Name(), "/"); record == name {
			tops = append(tops, top+"/")
		}
	}
	return tops
}

// otherArchive says what a zip without a data.pkl is, if it is another of PyTorch's.
func otherArchive(zip *archive.Archive) error {
	if len(foldersWith(zip, ".data/extern_modules")) > 0 {
		return errors.New("it is a torch.package archive; load it with PackageImporter and save its state_dict")
	}
	return nil
}

func (o options) readZip(file blob.Blob, zip *archive.Archive) (*contents, error) {
	tops := foldersWith(zip, pickleRecord)
	if len(tops) == 0 {
		return nil, cmp.Or(otherArchive(zip), errNoPickle)
	}
	if len(tops) > 1 {
		return nil, fmt.Errorf("the zip archive holds several checkpoints, in %.100q and %.100q; "+
			"zip each folder by itself", tops[0], tops[1])
	}
	r := &records{zip: zip, file: o.file, top: tops[0], isLazy: o.keepsPieces}
	if err := r.readByteOrder(); err != nil {
		return nil, err
	}
	return o.readContents(file, zip.Oddities, r.addAll)
}

func (r *records) has(name string) bool {
	_, ok := r.zip.Member(r.top + name)
	return ok
}

func (r *records) open(name string) (blob.Blob, archive.Member, error) {
	member, ok := r.zip.Member(r.top + name)
	if !ok {
		return nil, member, fmt.Errorf("the member %.100q is missing from the archive", r.top+name)
	}
	if r.isLazy {
		member = member.Lazy()
	}
	contents, err := member.In(r.file).Contents()
	return contents, member, err
}

func (r *records) readByteOrder() error {
	if !r.has(orderRecord) {
		return nil
	}
	record, _, err := r.open(orderRecord)
	if err != nil {
		return err
	}
	order, err := blob.ReadUpTo(record, 0, 16)
	if err != nil {
		return err
	}
	r.bigEndian = string(order) == "big"
	if !r.bigEndian && string(order) != "little" {
		return fmt.Errorf("the byte order is %q, not little or big", order)
	}
	return nil
}

// addAll is the zip form's [filler].
func (r *records) addAll(to *contents) (unshownBytes int64, err error) {
	r.storages = map[string]*storage{}
	err = r.addPickle(to, "data", "")
	if err == nil && r.has(constantsName+".pkl") {
		err = r.addPickle(to, constantsName, "."+constantsName)
	}
	for _, member := range r.zip.Members {
		record, inTop := strings.CutPrefix(member.Name(), r.top)
		if s, shown := r.storages[member.Name()]; shown {
			blob.CheckAfter(s.Blob, s.usedBytes())
		} else if strings.HasPrefix(record, "data/") || !inTop && !member.IsAttributes() {
			unshownBytes += member.StoredBytes()
		}
	}
	return unshownBytes, err
}

// addPickle adds what the record NAME.pkl holds, whose storages are in the folder NAME.
func (r *records) addPickle(to *contents, name, under string) error {
	record, member, err := r.open(name + ".pkl")
	if err != nil {
		return err
	}
	if member.Compressed() && record.Size() > maxCompressedPickleBytes {
		return fmt.Errorf("the compressed pickle has %d bytes, more than the limit of %d MiB; "+
			"zip the file without compression", record.Size(), maxCompressedPickleBytes>>20)
	}
	p, err := to.arena.Load(scan.NewCursor(record, 0), member.StoredBytes())
	if err != nil {
		return fmt.Errorf("the pickle %s.pkl: %w", name, err)
	}
	if list, ok := p.Value.(*pickle.List); ok && under != "" && len(list.Items) == 0 {
		return nil
	}
	to.locate = func(key string) (*storage, error) { return r.storage(name + "/" + key) }
	if err := to.add(p, under); err != nil {
		return err
	}
	if to.arrayBytes <= maxCheckedArrayBytes {
		return blob.Check(record)
	}
	blob.CheckAfter(record, to.arrayBytes)
	return nil
}

func (r *records) storage(name string) (*storage, error) {
	if s, ok := r.storages[r.top+name]; ok {
		return s, nil
	}
	contents, member, err := r.open(name)
	if err != nil {
		return nil, err
	}
	s := &storage{Blob: contents, compressed: member.Compressed(), bigEndian: r.bigEndian}
	r.storages[member.Name()] = s
	return s, nil
}
