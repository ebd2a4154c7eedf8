package pytorch

import (
	"errors"
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	pickleRecord = "data.pkl"
	orderRecord  = "byteorder"
	// constantsName is the name of TorchScript's second pickle, of its storages' folder and of what it holds.
	constantsName = "constants"

	// MaxCompressedPickleBytes bounds a pickle that has to be inflated, even where it is only skipped.
	MaxCompressedPickleBytes = 256 << 20
	// maxCheckedPickleBytes bounds a stored pickle whose CRC is tested at open. A larger one is mostly
	// arrays, which opening must not read.
	maxCheckedPickleBytes = 8 << 20
)

// records are the members of a zip under its one top folder.
type records struct {
	zip *archive.Archive
	top string
}

func findRecords(zip *archive.Archive) (records, bool) {
	for _, member := range zip.Members {
		if top, record, _ := strings.Cut(member.Name(), "/"); record == pickleRecord {
			return records{zip, top + "/"}, true
		}
	}
	return records{}, false
}

func (r records) has(name string) bool {
	_, ok := r.zip.Member(r.top + name)
	return ok
}

func (r records) open(name string) (stored, error) {
	member, ok := r.zip.Member(r.top + name)
	if !ok {
		return stored{}, fmt.Errorf("the member %.100q is missing from the archive", r.top+name)
	}
	contents, err := member.Contents()
	return stored{Blob: contents, compressed: member.Compressed()}, err
}

func openZip(file blob.Blob) (*tensor.Container, error) {
	zip, err := archive.Open(file)
	if err != nil {
		return nil, err
	}
	r, ok := findRecords(zip)
	if !ok {
		return nil, errors.New("the zip archive has no data.pkl, so saving it failed or it is a zip of other files; save it again or unzip it")
	}
	bigEndian, err := r.isBigEndian()
	if err != nil {
		return nil, err
	}
	contents := newContents(file)
	if err := r.addPickle(contents, "data", nil, bigEndian); err != nil {
		return nil, err
	}
	if r.has(constantsName + ".pkl") {
		if err := r.addPickle(contents, constantsName, []byte("."+constantsName), bigEndian); err != nil {
			return nil, err
		}
	}
	return tensor.NewContainer(contents.Container)
}

func (r records) isBigEndian() (bool, error) {
	if !r.has(orderRecord) {
		return false, nil
	}
	record, err := r.open(orderRecord)
	if err != nil {
		return false, err
	}
	order, err := blob.ReadAll(blob.Slice(record.Blob, 0, min(record.Size(), 16)))
	if err == nil && string(order) != "big" && string(order) != "little" {
		err = fmt.Errorf("the byte order is %q, not little or big", order)
	}
	return string(order) == "big", err
}

// addPickle adds what the record NAME.pkl holds, whose storages are in the folder NAME.
func (r records) addPickle(to *contents, name string, under []byte, bigEndian bool) error {
	record, err := r.open(name + ".pkl")
	if err != nil {
		return err
	}
	if record.compressed && record.Size() > MaxCompressedPickleBytes {
		return fmt.Errorf("the compressed pickle has %d bytes, more than the limit of %d MiB; zip the file without compression",
			record.Size(), MaxCompressedPickleBytes>>20)
	}
	member, _ := r.zip.Member(r.top + name + ".pkl")
	p, err := pickle.Load(blob.NewCursor(record.Blob, 0), member.StoredBytes())
	if err != nil {
		return fmt.Errorf("the pickle %s.pkl: %w", name, err)
	}
	if record.Size() <= maxCheckedPickleBytes {
		if err := blob.Check(record.Blob); source.IsTransient(err) {
			return err
		} else if err != nil {
			to.Oddities = append(to.Oddities, err.Error())
		}
	}
	if list, ok := p.Value.(*pickle.List); ok && under != nil && len(list.Items) == 0 {
		return nil
	}
	// Tensors that share a storage must share its blob too, or it would be inflated for each.
	opened := map[string]stored{}
	return to.add(p, under, func(id storageID) (data stored, err error) {
		data, ok := opened[id.key]
		if !ok {
			data, err = r.open(name + "/" + id.key)
			data.bigEndian = bigEndian
			opened[id.key] = data
		}
		return data, err
	})
}
