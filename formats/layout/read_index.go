package layout

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/formats/internal/jsonheader"
	"modelfs/formats/meta"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
	"modelfs/internal/text"
)

// maxJSONBytes bounds metadata.json and the long arrays together. It is room for a million tensors.
const maxJSONBytes = 256 << 20

// An index is a metadata.json, whose sections may come in any order.
type index struct {
	format  string
	version int
	keys    []member
	types   map[string]string
	// trueNames leads from a name as it is shown to one that JSON cannot hold.
	trueNames map[string]string
	// tensors is nil if there is no such section.
	tensors []entry
}

// A member is one name and value of a JSON object.
type member struct {
	name  string
	value jsontext.Value
}

// An entry is a tensor's line. All but the name is optional.
type entry struct {
	name, file, dtype string
	// shape and storedBytes are nil if they are not given.
	shape       []int64
	storedBytes *int64
	incomplete  bool
	attrs       meta.Map
}

func (r reader) readJSON(name string) ([]byte, error) {
	in, err := r.folder.Open(name)
	if err != nil {
		return nil, err
	}
	*r.jsonLeft -= in.Size()
	if *r.jsonLeft < 0 {
		return nil, fmt.Errorf("%s: the directory's JSON files are larger than the limit of %d MiB",
			name, maxJSONBytes>>20)
	}
	saved, err := blob.ReadAll(in)
	return text.FromEditor(saved), err
}

func (r reader) index() (*index, error) {
	source, err := r.readJSON(IndexName)
	if err != nil {
		return nil, err
	}
	x := &index{format: numpy.NPYName, types: map[string]string{}, trueNames: map[string]string{}}
	if err := eachMember(source, maxFields, x.parseSection); err != nil {
		return nil, fmt.Errorf("%s: %w", IndexName, meta.Locate(source, err))
	}
	for i := range x.tensors {
		x.tensors[i].name = x.trueName(x.tensors[i].name)
	}
	return x, nil
}

func (x *index) trueName(shown string) string {
	if name, ok := x.trueNames[shown]; ok {
		return name
	}
	return shown
}

// maxFields bounds the members of the objects whose names the layout fixes.
const maxFields = 64

// eachMember visits the members of an object in order. Their values are slices of object.
func eachMember(object []byte, limit int, visit func(member) error) error {
	dec := jsonheader.Decoder{Decoder: jsontext.NewDecoder(bytes.NewBuffer(object))}
	count := 0
	return dec.Whole(func(name string) error {
		count++
		if count > limit {
			return fmt.Errorf("it has more entries than the limit of %d", limit)
		}
		value, err := dec.ReadValue()
		if err != nil {
			return err
		}
		end := int(dec.InputOffset())
		if err := visit(member{name, object[end-len(value) : end]}); err != nil {
			return fmt.Errorf("%.100q: %w", name, err)
		}
		return nil
	})
}

// decode reads the member's value into a Go value, of which a user would say what.
func (m member) decode(into any, what string) error {
	if json.Unmarshal(m.value, into) != nil {
		return fmt.Errorf("`%.40s` must be %s", m.value, what)
	}
	return nil
}

func (x *index) parseSection(section member) error {
	switch section.name {
	case "format":
		return section.decode(&x.format, "a string")
	case "version":
		return section.decode(&x.version, "a whole number or null")
	case "metadata":
		return eachMember(section.value, tensor.MaxKeys, func(key member) error {
			x.keys = append(x.keys, key)
			return nil
		})
	case "metadata_types":
		return eachMember(section.value, tensor.MaxKeys, func(key member) error {
			var name string
			err := key.decode(&name, `a type's name, such as "u32"`)
			x.types[key.name] = name
			return err
		})
	case "encoded_names":
		return eachMember(section.value, tensor.MaxKeys+tensor.MaxTensors, func(shown member) error {
			name, err := parseValue(shown.value, meta.String.String())
			x.trueNames[shown.name], _ = name.Text()
			return err
		})
	case "tensors":
		x.tensors = []entry{}
		return eachMember(section.value, tensor.MaxTensors, func(line member) error {
			e := entry{name: line.name}
			err := eachMember(line.value, maxFields, e.parseField)
			x.tensors = append(x.tensors, e)
			return err
		})
	}
	return errors.New(`the layout has no such section; a model's keys belong inside "metadata"`)
}

func (e *entry) parseField(field member) error {
	switch field.name {
	case "file":
		return field.decode(&e.file, "a file's name")
	case "dtype":
		return field.decode(&e.dtype, `a type's name, such as "Q4_K"`)
	case "shape":
		if bytes.Count(field.value, []byte(",")) >= tensor.MaxRank {
			return fmt.Errorf("its rank is above the limit of %d", tensor.MaxRank)
		}
		if err := field.decode(&e.shape, "a list of whole numbers"); err != nil {
			return err
		}
		_, err := tensor.CheckShape(e.shape)
		return err
	case "stored_bytes":
		return field.decode(&e.storedBytes, "a whole number")
	case "raw_is_complete":
		e.incomplete = field.value.Kind() != 't'
		return nil
	}
	const maxAttrBytes = 4 << 10
	if len(field.value) > maxAttrBytes {
		return fmt.Errorf("it is longer than the limit of %d bytes", maxAttrBytes)
	}
	value, err := meta.FromJSON(field.value)
	e.attrs.Set(field.name, value)
	return err
}

func (r reader) metadata(x *index) (metadata meta.Map, _ error) {
	for _, key := range x.keys {
		file, source, typeName := IndexName, []byte(key.value), x.types[key.name]
		if elsewhere, ok := arrayFile(key.value, typeName); ok {
			var err error
			source, err = r.readJSON(elsewhere)
			if err != nil {
				return metadata, fmt.Errorf("%w; it holds the value of key %.100q in %s", err, key.name, IndexName)
			}
			file = elsewhere
		}
		value, err := parseValue(source, typeName)
		if err != nil {
			return metadata, fmt.Errorf("%s: key %.100q: %w; correct the value, or its type under \"metadata_types\"",
				file, key.name, err)
		}
		metadata.Set(x.trueName(key.name), value)
	}
	return metadata, nil
}

// arrayFile returns the file that a long array has moved to. The count beside it is only for
// people to read: the file may have been edited.
func arrayFile(value jsontext.Value, typeName string) (string, bool) {
	var link struct {
		Count int    `json:"count"`
		File  string `json:"file"`
	}
	if value.Kind() != '{' || json.Unmarshal(value, &link, json.RejectUnknownMembers(true)) != nil {
		return "", false
	}
	return link.File, strings.HasPrefix(typeName, "[") || typeName == "" && strings.HasPrefix(link.File, ArraysName+"/")
}

func parseValue(source []byte, typeName string) (meta.Value, error) {
	typ, err := meta.ParseType(typeName)
	if typeName == "" {
		typ, err = meta.GuessType(source)
	}
	if err != nil {
		return meta.Value{}, err
	}
	return typ.ParseJSON(source)
}
