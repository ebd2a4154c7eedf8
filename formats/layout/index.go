package layout

import (
	"cmp"
	"fmt"
	"strconv"
	"unicode/utf8"

	"modelfs/formats/blob"
	"modelfs/formats/internal/pagedtext"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/text"
)

// maxInline is the length of the longest array that stays in metadata.json.
const maxInline = 1024

// LongArray returns a value's elements if they are too many for metadata.json.
func LongArray(v meta.Value) (*meta.List, bool) {
	list, ok := v.List()
	return list, ok && list.Len() > maxInline
}

// Array returns a long array's file: JSON with one entry a line.
func Array(list *meta.List) (blob.Blob, error) {
	entries, err := pagedtext.AsJSON().Elements(list, "\n", ",\n")
	if err != nil {
		return nil, err
	}
	return blob.Concat(blob.Bytes("["), entries, blob.Bytes("\n]\n")), nil
}

// JSON returns a value on one line, as [meta.Value.AppendJSON] does, without holding the text.
func JSON(v meta.Value) (blob.Blob, error) { return pagedtext.JSON(v) }

// Index returns a container's metadata.json. fileOf names the file that is listed for a tensor.
func Index(c *tensor.Container, fileOf func(*tensor.Tensor) string) (blob.Blob, error) {
	head := text.AppendJSON([]byte("{\n  \"format\": "), c.Format)
	if c.Version == 0 {
		head = append(head, ",\n  \"version\": null"...)
	} else {
		head = fmt.Appendf(head, ",\n  \"version\": %d", c.Version)
	}
	w := indexWriter{Container: c, parts: []blob.Blob{blob.Bytes(head)}}
	w.values("metadata", c.Metadata.Len(), c.Metadata.At, inlined)
	w.values("metadata_types", c.Metadata.Len(), c.Metadata.At, typeOf)
	if names := namesNotInUTF8(c); len(names) > 0 {
		original := func(i int) (string, meta.Value) { return names[i], meta.Of(names[i]) }
		w.values("encoded_names", len(names), original, inlined)
	}
	lines, err := pagedtext.Items(len(c.Tensors), func(dst []byte, i int) ([]byte, error) {
		t := c.Tensors[i]
		return appendTensor(w.appendKey(dst, i, t.Name), t, fileOf(t))
	}, nil)
	w.section("tensors", lines, err)
	return blob.Concat(append(w.parts, blob.Bytes("\n}\n"))...), w.err
}

// An indexWriter gathers the sections of metadata.json. The first failure sticks.
type indexWriter struct {
	*tensor.Container
	parts []blob.Blob
	err   error
}

func (w *indexWriter) section(title string, members blob.Blob, err error) {
	w.err = cmp.Or(w.err, err)
	if err != nil {
		return
	}
	closing := "\n  }"
	if members.Size() == 0 {
		closing = "}"
	}
	w.parts = append(w.parts, blob.Bytes(fmt.Sprintf(",\n  %q: {", title)), members, blob.Bytes(closing))
}

// values adds a section that has what show makes of each key and its value.
func (w *indexWriter) values(
	title string, count int, at func(i int) (string, meta.Value), show func(string, meta.Value) meta.Value,
) {
	members, err := pagedtext.AsJSON().Values(count, func(dst []byte, i int) []byte {
		key, _ := at(i)
		return w.appendKey(dst, i, key)
	}, func(i int) meta.Value { return show(at(i)) })
	w.section(title, members, err)
}

func typeOf(_ string, v meta.Value) meta.Value { return meta.Of(v.Type()) }

// inlined replaces a long array by a pointer to its file.
func inlined(key string, v meta.Value) meta.Value {
	list, long := LongArray(v)
	if !long {
		return v
	}
	file := text.AppendJSON(nil, ArraysName+"/"+ArrayName(key))
	return meta.OfRawJSON(fmt.Sprintf(`{"count": %d, "file": %s}`, list.Len(), file))
}

func appendTensor(dst []byte, t *tensor.Tensor, file string) (_ []byte, err error) {
	dst = text.AppendJSON(append(dst, `{"file": `...), file)
	dst = append(dst, `, "dtype": `...)
	if t.DType == "" {
		dst = append(dst, "null"...)
	} else {
		dst = text.AppendJSON(dst, t.DType)
	}
	dst = append(dst, `, "shape": [`...)
	for i, dim := range t.Shape {
		if i > 0 {
			dst = append(dst, ", "...)
		}
		dst = strconv.AppendInt(dst, dim, 10)
	}
	dst = strconv.AppendInt(append(dst, `], "stored_bytes": `...), t.Raw.Size(), 10)
	if !t.RawIsComplete() {
		dst = append(dst, `, "raw_is_complete": false`...)
	}
	for key, v := range t.Attrs.All() {
		dst = text.AppendJSON(append(dst, ", "...), key)
		dst, err = v.AppendJSON(append(dst, ": "...))
		if err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// namesNotInUTF8 returns the keys and tensor names that JSON cannot hold, each once.
func namesNotInUTF8(c *tensor.Container) (names []string) {
	for key := range c.Metadata.All() {
		if !utf8.ValidString(key) {
			names = append(names, key)
		}
	}
	for _, t := range c.Tensors {
		if _, isKey := c.Metadata.Lookup(t.Name); !isKey && !utf8.ValidString(t.Name) {
			names = append(names, t.Name)
		}
	}
	return names
}

// standIn encodes such a name until it is no other's. Encoding is one to one, so no two get the same.
func (w *indexWriter) standIn(name string) string {
	for {
		name = text.PercentEncode(name)
		_, isKey := w.Metadata.Lookup(name)
		if _, isTensor := w.Tensor(name); !isKey && !isTensor {
			return name
		}
	}
}

// appendKey starts the line of member i of a section.
func (w *indexWriter) appendKey(dst []byte, i int, name string) []byte {
	if !utf8.ValidString(name) {
		name = w.standIn(name)
	}
	if i > 0 {
		dst = append(dst, ',')
	}
	return append(text.AppendJSON(append(dst, "\n    "...), name), ": "...)
}
