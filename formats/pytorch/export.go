package pytorch

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/tensor"
)

// torch.export.save writes a zip with a member for each storage, and JSON that lays the tensors over
// them. Before PyTorch 2.9 the weights and the constants were each a checkpoint inside the zip.

const oldExportRecord = "serialized_exported_program.json"

// oldExportLists are checkpoints, although the first releases call them JSON.
var oldExportLists = []string{
	"serialized_state_dict.pt", "serialized_constants.pt", "serialized_state_dict.json", "serialized_constants.json",
}

// exportDTypes are by their numbers in the export schema.
var exportDTypes = map[int]string{
	1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64",
	9: "complex32", 10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16",
	29: "float8_e4m3fn", 30: "float8_e5m2", 31: "float8_e4m3fnuz", 32: "float8_e5m2fnuz", 33: "float8_e8m0fnu",
	34: "uint32", 35: "uint64",
}

// exportTop returns the folder that holds an exported program, if the zip has one.
func exportTop(zip *archive.Archive) (top string, ok bool) {
	if tops := foldersWith(zip, "archive_format"); len(tops) == 1 {
		return tops[0], true
	}
	_, ok = zip.Member(oldExportRecord)
	return "", ok
}

// A payloadList is a member that holds or describes the weights or the constants of one program.
type payloadList struct{ record, program string }

func (r *records) payloadLists() (lists []payloadList, programs int) {
	seen := map[string]bool{}
	for _, member := range r.zip.Members {
		record, inTop := strings.CutPrefix(member.Name(), r.top)
		folder, name := path.Split(record)
		program, isList := "", slices.Contains(oldExportLists, record)
		if folder == "data/weights/" || folder == "data/constants/" {
			program = strings.TrimSuffix(strings.TrimSuffix(name, ".pt"), "_"+path.Base(folder)+"_config.json")
			isList = program != name
		}
		if inTop && isList {
			lists = append(lists, payloadList{record, program})
			seen[program] = true
		}
	}
	return lists, len(seen)
}

func readExport(file blob.Blob, r *records) (*tensor.Container, error) {
	if err := r.readByteOrder(); err != nil {
		return nil, err
	}
	lists, programs := r.payloadLists()
	if programs == 0 {
		return nil, errors.New("the archive holds no program of torch.export with its weights; " +
			"those of AOTInductor are compiled in")
	}
	e := export{records: r, contents: &contents{fileBytes: file.Size()}, opened: map[string]bool{}}
	r.storages = map[string]*storage{}
	e.parts = []tensor.Container{{Oddities: r.zip.Oddities}}
	for _, list := range lists {
		under := ""
		if programs > 1 {
			under = "." + list.program
		}
		add := e.addCheckpoint
		if strings.HasSuffix(list.record, "_config.json") {
			add = e.addConfig
		}
		if err := add(list.record, under); err != nil {
			return nil, err
		}
	}
	for _, s := range r.storages {
		blob.CheckAfter(s.Blob, s.usedBytes())
	}
	return merged(e.parts)
}

// An export is an archive that is being read.
type export struct {
	records  *records
	contents *contents
	parts    []tensor.Container
	// opened holds the checkpoints so far, which a damaged file could name again and again.
	opened map[string]bool
}

func (e *export) addCheckpoint(record, under string) error {
	saved, member, err := e.records.open(record)
	if err != nil || saved.Size() == 0 { // old releases leave it empty if there is nothing to save
		return err
	}
	if e.opened[record] {
		return member.Named(errors.New("it is listed twice"))
	}
	e.opened[record] = true
	c, err := options{under: under}.read(saved)
	if err != nil {
		return member.Named(err)
	}
	e.parts = append(e.parts, c.Container)
	return nil
}

type exportedNumber struct {
	AsInt *int64 `json:"as_int"`
}

type payload struct {
	Path      string `json:"path_name"`
	IsPickled bool   `json:"use_pickle"`
	Tensor    *struct {
		DType   int              `json:"dtype"`
		Sizes   []exportedNumber `json:"sizes"`
		Strides []exportedNumber `json:"strides"`
		Offset  exportedNumber   `json:"storage_offset"`
	} `json:"tensor_meta"`
}

func (e *export) addConfig(record, under string) error {
	const maxConfigBytes = 16 << 20
	config, member, err := e.records.open(record)
	if err != nil {
		return err
	}
	if config.Size() > maxConfigBytes {
		return member.Named(fmt.Errorf("it is larger than the limit of %d MiB", maxConfigBytes>>20))
	}
	text, err := blob.ReadAll(config)
	if err != nil {
		return err
	}
	top, _ := hfconfig.Fields(text)
	if len(top) != 1 || top[0].Name != "config" {
		return member.Named(errors.New("it is damaged, or of an unknown form"))
	}
	fields, ok := hfconfig.Fields(top[0].Value)
	if !ok {
		return member.Named(errors.New("it is damaged"))
	}
	for _, field := range fields {
		var p payload
		err := hfconfig.Unmarshal(field.Value, &p)
		if err == nil {
			err = e.addPayload(path.Dir(record)+"/"+p.Path, under+"."+field.Name, p)
		}
		if err != nil {
			return inTensor(field.Name, err)
		}
	}
	return nil
}

func (e *export) addPayload(record, under string, p payload) error {
	switch {
	case strings.HasPrefix(p.Path, "custom_obj_"), strings.HasPrefix(p.Path, "opaque_obj_"):
		return errors.New("it is an object of a custom class, which may hold weights that modelfs cannot show")
	case p.IsPickled:
		return e.addCheckpoint(record, under)
	case p.Tensor == nil || exportDTypes[p.Tensor.DType] == "":
		return errors.New("its type is unknown")
	}
	s, err := e.records.storage(record)
	if err != nil {
		return err
	}
	elem := elemTypeOf(pickle.Global(exportDTypes[p.Tensor.DType]))
	v := view{
		storage: storageID{elem: elem, key: p.Path, count: s.Size() / elem.bytes},
		elem:    elem,
		offset:  naturals(p.Tensor.Offset)[0],
		shape:   naturals(p.Tensor.Sizes...),
		strides: naturals(p.Tensor.Strides...),
	}
	if len(v.shape) != len(v.strides) || v.offset < 0 || slices.Contains(v.strides, -1) {
		return errors.New("its offset, size or stride is malformed, negative or symbolic")
	}
	t, err := e.contents.tensorIn(s, v)
	if err != nil {
		return err
	}
	t.Name = under[1:]
	e.parts = append(e.parts, tensor.Container{Tensors: []*tensor.Tensor{t}})
	return nil
}

// naturals gives -1 for a number that is negative or symbolic.
func naturals(numbers ...exportedNumber) []int64 {
	values := make([]int64, len(numbers))
	for i, number := range numbers {
		values[i] = -1
		if number.AsInt != nil {
			values[i] = max(*number.AsInt, -1)
		}
	}
	return values
}
