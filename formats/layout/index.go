package layout

import (
	"fmt"
	"strconv"
	"unicode/utf8"

	"modelfs/formats/blob"
	"modelfs/formats/internal/pagedtext"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/text"
	"modelfs/internal/whole"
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
	entries, err := pagedtext.New(list.Pages(), func(dst []byte, page int) ([]byte, error) {
		values, err := list.Page(page)
		for i := 0; i < len(values) && err == nil; i++ {
			dst, err = values[i].AppendJSON(append(dst, separator(page+i, "")...))
		}
		return dst, err
	})
	if err != nil {
		return nil, err
	}
	return blob.Concat(blob.Bytes("["), entries, blob.Bytes("\n]\n")), nil
}

// separator starts the line of item i in an array or object.
func separator(i int, indent string) string {
	if i == 0 {
		return "\n" + indent
	}
	return ",\n" + indent
}

const itemIndent = "    "

// Index returns a container's metadata.json. fileOf names the file that is listed for a tensor.
func Index(c *tensor.Container, fileOf func(*tensor.Tensor) string) (blob.Blob, error) {
	names := newJSONNames(c)
	head := text.AppendJSON([]byte("{\n  \"format\": "), c.Format)
	if c.Version == 0 {
		head = append(head, ",\n  \"version\": null"...)
	} else {
		head = fmt.Appendf(head, ",\n  \"version\": %d", c.Version)
	}
	head, err := names.appendSection(head, "metadata", c.Metadata, appendValue)
	if err != nil {
		return nil, err
	}
	// Only a lazy array can fail to render, and these two sections have none.
	head, _ = names.appendSection(head, "metadata_types", c.Metadata, appendType)
	if names.originals.Len() > 0 {
		head, _ = names.appendSection(head, "encoded_names", names.originals, appendValue)
	}
	head = append(head, ",\n  \"tensors\": {"...)

	const perPage = 256
	pages := whole.DivideUp(len(c.Tensors), perPage)
	lines, err := pagedtext.New(pages, func(dst []byte, page int) (_ []byte, err error) {
		for i := page * perPage; i < min((page+1)*perPage, len(c.Tensors)) && err == nil; i++ {
			t := c.Tensors[i]
			dst, err = appendTensor(names.appendKey(dst, i, t.Name), t, fileOf(t))
		}
		return dst, err
	})
	if err != nil {
		return nil, err
	}
	return blob.Concat(blob.Bytes(head), lines, blob.Bytes(closing(len(c.Tensors))+"\n}\n")), nil
}

func closing(items int) string {
	if items == 0 {
		return "}"
	}
	return "\n  }"
}

func appendType(dst []byte, _ string, v meta.Value) ([]byte, error) {
	return text.AppendJSON(dst, v.Type()), nil
}

func appendValue(dst []byte, key string, v meta.Value) ([]byte, error) {
	list, long := LongArray(v)
	if !long {
		return v.AppendJSON(dst)
	}
	dst = fmt.Appendf(dst, `{"count": %d, "file": `, list.Len())
	return append(text.AppendJSON(dst, ArraysName+"/"+ArrayName(key)), '}'), nil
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

// jsonNames stands in for the keys and tensor names that JSON cannot hold, those that are not UTF-8.
type jsonNames struct {
	shown map[string]string
	// originals leads from what is shown back to the true names.
	originals meta.Map
}

func newJSONNames(c *tensor.Container) *jsonNames {
	names := &jsonNames{shown: map[string]string{}}
	taken := func(name string) bool {
		_, isKey := c.Metadata.Lookup(name)
		_, isTensor := c.Tensor(name)
		_, isStandIn := names.originals.Lookup(name)
		return isKey || isTensor || isStandIn
	}
	add := func(name string) {
		if utf8.ValidString(name) || names.shown[name] != "" {
			return
		}
		shown := text.PercentEncode(name)
		for taken(shown) {
			shown = text.PercentEncode(shown)
		}
		names.shown[name] = shown
		names.originals.Set(shown, meta.Of(name))
	}
	for key := range c.Metadata.All() {
		add(key)
	}
	for _, t := range c.Tensors {
		add(t.Name)
	}
	return names
}

func (n *jsonNames) appendKey(dst []byte, i int, name string) []byte {
	if shown, ok := n.shown[name]; ok {
		name = shown
	}
	dst = append(dst, separator(i, itemIndent)...)
	return append(text.AppendJSON(dst, name), ": "...)
}

type appender func(dst []byte, key string, v meta.Value) ([]byte, error)

func (n *jsonNames) appendSection(dst []byte, title string, items meta.Map, value appender) (_ []byte, err error) {
	dst = fmt.Appendf(dst, ",\n  %q: {", title)
	i := 0
	for key, v := range items.All() {
		dst, err = value(n.appendKey(dst, i, key), key, v)
		if err != nil {
			return nil, err
		}
		i++
	}
	return append(dst, closing(i)...), nil
}
