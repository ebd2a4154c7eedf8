package pytorch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/mosaic"
	"modelfs/formats/internal/naming"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/internal/strided"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/once"
	"modelfs/internal/parallel"
)

// torch.distributed.checkpoint (DCP) writes an index, and files of records end to end. A record is
// what torch.save makes of a piece of a tensor, or of any other value. The index says where each
// piece lies in its tensor and in its file, so a piece's record is not opened until it is read.

const (
	dcpIndexName   = ".metadata"
	pieceExtension = ".distcp"
)

var errDCPIndex = errors.New("it is not the index of a torch.distributed.checkpoint, or it is damaged")

func isDCPIndex(name string, head []byte) bool {
	return name == dcpIndexName && head[0] == 0x80 && bytes.Contains(head, []byte("checkpoint.metadata"))
}

// A dcp is a checkpoint whose index is being read.
type dcp struct {
	files []*dcpFile
	// records are by [appendRecordKey].
	records map[string]record
}

type dcpFile struct {
	name string
	blob.Blob
	// end is where its last record ends.
	end int64
	// pieces serves the form in which a file ends with one safetensors file of all its pieces.
	pieces once.Value[*pieceFile]
}

type record struct {
	file           *dcpFile
	offset, length int64
}

func (r record) contents() blob.Blob { return blob.Slice(r.file.Blob, r.offset, r.length) }

func appendRecordKey(key []byte, name string, offsets []int64) []byte {
	key = append(binary.AppendUvarint(key, uint64(len(name))), name...)
	for _, offset := range offsets {
		key = binary.AppendUvarint(key, uint64(offset))
	}
	return key
}

func readDCP(f folder) (*tensor.Container, error) {
	var p *pickle.Pickle
	err := f.parse(dcpIndexName, func(in source.Input) (err error) {
		p, err = pickle.LoadCondensed(in.Blob, condense)
		return err
	})
	if errors.As(err, new(missingError)) {
		return nil, fmt.Errorf("it is one rank's part of a torch.distributed.checkpoint, whose index %s is missing; "+
			"the save was cut short, or a copy left out that hidden file", dcpIndexName)
	}
	if err != nil {
		return nil, err
	}
	entries, places := attribute(p.Value, "state_dict_metadata"), attribute(p.Value, "storage_data")
	if !isDict(entries) || !isDict(places) {
		return nil, errDCPIndex
	}
	var d dcp
	if err := d.locateRecords(pairsOf(places)); err != nil {
		return nil, err
	}
	if err := d.openFiles(f); err != nil {
		return nil, err
	}
	return d.container(pairsOf(entries), p.Opcodes)
}

func (d *dcp) locateRecords(places []any) error {
	d.records = make(map[string]record, len(places)/2)
	files := map[string]*dcpFile{}
	var key []byte
	for pair := range slices.Chunk(places, 2) {
		of, isKey := condensed[dcpKey](pair[0])
		place, isPlace := condensed[dcpPlace](pair[1])
		if !isKey || !isPlace {
			return errDCPIndex
		}
		if place.transform != "" {
			return fmt.Errorf("%.200s is encoded with the extension %.40q; save the checkpoint without it",
				place.path, place.transform)
		}
		r := record{files[place.path], place.offset, place.length}
		if r.file == nil {
			r.file = &dcpFile{name: place.path}
			files[place.path], d.files = r.file, append(d.files, r.file)
		}
		r.file.end = max(r.file.end, r.offset+r.length)
		key = appendRecordKey(key[:0], of.name, of.offsets)
		d.records[string(key)] = r
	}
	return nil
}

func (d *dcp) openFiles(f folder) error {
	f.count = len(d.files)
	isNamed := func(file *dcpFile) bool { return file.name == f.named.Name }
	if f.named.Name != dcpIndexName && f.named.Size() > 0 && !slices.ContainsFunc(d.files, isNamed) {
		return fmt.Errorf("the index %s does not list it, so it is left from another save", dcpIndexName)
	}
	return parallel.Each(len(d.files), parallelFiles, func(i int) error {
		file := d.files[i]
		return f.parse(file.name, func(in source.Input) error {
			file.Blob = in.Blob
			if in.Size() < file.end {
				return blob.Truncated("its last piece", file.end, in.Size())
			}
			return nil
		})
	})
}

// container takes the index's names and entries in turn. Entries may share what they are made of,
// so the work is held to the index's opcodes.
func (d *dcp) container(entries []any, opcodes int) (*tensor.Container, error) {
	seen := make(map[string]bool, len(entries)/2)
	for pair := range slices.Chunk(entries, 2) {
		name, ok := pair[0].(string)
		opcodes -= len(tupleOf(attribute(pair[1], "chunks")))
		if !ok || seen[name] || opcodes < 0 {
			return nil, errDCPIndex
		}
		seen[name] = true
	}
	parts := make([]tensor.Container, len(entries)/2)
	err := parallel.Each(len(parts), parallelFiles, func(i int) (err error) {
		name, entry := entries[2*i].(string), entries[2*i+1]
		if class, _ := callOf(entry); lastName(class) == "BytesStorageMetadata" {
			parts[i], err = d.value(name)
			return err
		}
		t, err := d.tensor(name, entry)
		parts[i].Tensors = []*tensor.Tensor{t}
		return inTensor(name, err)
	})
	if err != nil {
		return nil, err
	}
	return merged(parts)
}

// merged returns the tensors and metadata of all the parts.
func merged(parts []tensor.Container) (*tensor.Container, error) {
	c := tensor.Container{Format: Name}
	names, keys := naming.Space{}, naming.Space{}
	for _, part := range parts {
		for _, t := range part.Tensors {
			t.Name = names.Claim(t.Name)
			c.Tensors = append(c.Tensors, t)
		}
		for key, value := range part.Metadata.All() {
			c.Metadata.Set(keys.Claim(key), value)
		}
		c.Oddities = append(c.Oddities, part.Oddities...)
	}
	return tensor.NewContainer(c)
}

// value reads an entry that is no tensor.
func (d *dcp) value(name string) (tensor.Container, error) {
	r, ok := d.records[string(appendRecordKey(nil, name, nil))]
	if !ok {
		return tensor.Container{}, fmt.Errorf("the index has no place for the value %.100q", name)
	}
	c, err := options{under: "." + name}.read(r.contents())
	if err != nil {
		return tensor.Container{}, fmt.Errorf("%.200s: the value %.100q: %w", r.file.name, name, err)
	}
	return c.Container, nil
}

func (d *dcp) tensor(name string, entry any) (*tensor.Tensor, error) {
	properties := attribute(entry, "properties")
	dtype := attribute(properties, "dtype")
	if object, ok := properties.(*pickle.Object); ok && dtype == nil {
		dtype = tupleOf(object.State).at(0)
	}
	typ, err := pieceType(dtype)
	if err != nil {
		return nil, err
	}
	shape, ok := dimensions(attribute(entry, "size"))
	if !ok {
		return nil, errDCPIndex
	}
	chunks := tupleOf(attribute(entry, "chunks"))
	pieces := make([]mosaic.Piece, 0, len(chunks))
	// sizesIn holds the pieces so far, since one that several ranks have may be listed for each.
	sizesIn := make(map[record][]int64, len(chunks))
	var key []byte
	for _, item := range chunks {
		chunk, ok := condensed[dcpChunk](item)
		if !ok {
			return nil, errDCPIndex
		}
		offsets, sizes := chunk.offsets, chunk.sizes
		elements, err := tensor.CheckShape(sizes)
		if err != nil {
			return nil, err
		}
		key = appendRecordKey(key[:0], name, offsets)
		r, isStored := d.records[string(key)]
		if earlier, met := sizesIn[r]; elements == 0 || met && slices.Equal(earlier, sizes) {
			continue
		}
		if !isStored {
			return nil, fmt.Errorf("the index has no place for its piece at %v", offsets)
		}
		size := elements * int64(typ.BlockBytes)
		if size > r.length {
			return nil, fmt.Errorf("its piece in %.200s has only %d bytes for shape %v", r.file.name, r.length, sizes)
		}
		sizesIn[r] = sizes
		values := blob.Deferred(size, func() (blob.Blob, error) {
			values, err := r.piece(name, typ, offsets, sizes)
			return values, inFile(r.file.name, inTensor(name, err))
		})
		pieces = append(pieces, mosaic.Piece{Offsets: offsets, Sizes: sizes, Values: values, File: r.file.name})
	}
	return joined(name, typ, shape, pieces)
}

// pieceType takes the dtype of a tensor that is in pieces.
func pieceType(dtype any) (*codec.Type, error) {
	elem := elemTypeOf(dtype)
	if elem.typ == nil {
		return nil, fmt.Errorf("modelfs cannot join pieces of the PyTorch type %.40q", elem.name)
	}
	return elem.typ, nil
}

// joined returns the tensor that pieces make. Shapes count blocks of typ, as PyTorch's do.
func joined(name string, typ *codec.Type, shape []int64, pieces []mosaic.Piece) (*tensor.Tensor, error) {
	values, err := mosaic.Join(shape, int64(typ.BlockBytes), pieces)
	if err != nil {
		return nil, err
	}
	return wholeTensor(name, typ, shape, values), nil
}

func wholeTensor(name string, typ *codec.Type, shape []int64, values blob.Blob) *tensor.Tensor {
	return strided.Array{Type: typ, Shape: shape, Strides: strided.RowMajor(shape), Raw: values}.Tensor(name)
}
