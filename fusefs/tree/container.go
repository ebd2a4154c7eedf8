package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"

	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
	"modelfs/internal/once"
)

// A containerDirectory shows one container. Everything in it is made when it is first asked for.
type containerDirectory struct {
	container *tensor.Container
	views     []tensorView
	// mixed is nil for the parts of a tensor.
	mixed mixer

	// escaped and arrays index the tensors whose stem is not their name, and the long arrays.
	escaped func() map[string]*tensor.Tensor
	arrays  func() map[string]*meta.List

	// costly keeps the items that take a pass over the whole container, as *once.Value[item] by path.
	costly sync.Map
	// resident estimates the bytes of all this on the heap.
	resident atomic.Int64
	// shrunk says that the garbage from parsing, and from the latest costly item, has been seen to.
	shrunk atomic.Bool
}

func newContainerDirectory(c *tensor.Container, views []tensorView) *containerDirectory {
	d := &containerDirectory{container: c, views: views}
	d.escaped = sync.OnceValue(func() map[string]*tensor.Tensor {
		escaped := map[string]*tensor.Tensor{}
		for _, t := range c.Tensors {
			if stem := layout.Stem(t.Name); stem != t.Name {
				escaped[stem] = t
			}
		}
		return escaped
	})
	d.arrays = sync.OnceValue(func() map[string]*meta.List {
		arrays := map[string]*meta.List{}
		for key, value := range c.Metadata.All() {
			if list, long := layout.LongArray(value); long {
				arrays[layout.ArrayName(key)] = list
			}
		}
		return arrays
	})
	d.resident.Store(c.Resident())
	return d
}

func (d *containerDirectory) list() ([]Entry, error) {
	entries := append(make([]Entry, 0, len(d.container.Tensors)+3), Entry{Name: layout.IndexName})
	if len(d.arrays()) > 0 {
		entries = append(entries, Entry{layout.ArraysName, fs.ModeDir})
	}
	for stem := range d.escaped() { // only these can be another tensor's too
		if _, err := d.tensor(stem); err != nil {
			return nil, err
		}
	}
	for _, t := range d.container.Tensors {
		stem := layout.Stem(t.Name)
		for _, suffix := range listedSuffixes(t, d.views) {
			entries = append(entries, Entry{Name: stem + "." + suffix})
		}
	}
	return entries, nil
}

func (d *containerDirectory) lookup(name string) (item, error) {
	if file, ok, err := d.ggufView(name); ok {
		return file, err
	}
	if write, ok := fileViews()[name]; ok {
		return d.once(name, func() (item, error) {
			file, err := write(d.container)
			return file, absent(err)
		})
	}
	if folder, ok := folderViews[name]; ok {
		return d.once(name, func() (item, error) {
			files, err := folder.Files(d.container)
			return nest(files), absent(err)
		})
	}
	switch {
	case name == layout.IndexName:
		return d.once(name, func() (item, error) { return layout.Index(d.container, d.listedFile) })
	case name == layout.ArraysName && len(d.arrays()) > 0:
		return arraysDirectory{d}, nil
	}
	return d.tensorView(name)
}

func (d *containerDirectory) listedFile(t *tensor.Tensor) string {
	return layout.Stem(t.Name) + "." + listedSuffixes(t, d.views)[0]
}

// once makes an item a single time however many callers come, or again after a failure.
func (d *containerDirectory) once(path string, build func() (item, error)) (item, error) {
	slot, _ := d.costly.LoadOrStore(path, new(once.Value[item]))
	return slot.(*once.Value[item]).Get(func() (item, error) {
		made, err := build()
		if err != nil {
			return nil, err
		}
		d.resident.Add(residentBytes(made))
		if !strings.HasPrefix(path, layout.ArraysName+"/") { // of which there may be thousands
			d.shrunk.Store(false)
		}
		return made, nil
	})
}

func (d *containerDirectory) tensor(stem string) (*tensor.Tensor, error) {
	plain, isPlain := d.container.Tensor(stem)
	isPlain = isPlain && layout.Stem(stem) == stem
	escaped, isEscaped := d.escaped()[stem]
	switch {
	case isPlain && isEscaped: // only a file made for the purpose names one tensor after another's hash
		return nil, fmt.Errorf("two tensors have the file name %s", stem)
	case isPlain:
		return plain, nil
	case isEscaped:
		return escaped, nil
	}
	return nil, fs.ErrNotExist
}

// tensorOrSlice also knows a stem such as w[3,0:8]. The longest name that a tensor has wins.
func (d *containerDirectory) tensorOrSlice(stem string) (t *tensor.Tensor, isSlice bool, err error) {
	t, err = d.tensor(stem)
	name := stem
	for errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(stem, "]") && strings.Contains(name, "[") {
		name = name[:strings.LastIndexByte(name, '[')]
		t, err = d.tensor(name)
	}
	if err != nil || name == stem {
		return t, false, err
	}
	t, err = ops.Index(t, stem[len(name):])
	return t, true, absent(err)
}

func (d *containerDirectory) tensorView(name string) (item, error) {
	dot := strings.LastIndexByte(name, '.')
	t, isSlice, err := d.tensorOrSlice(name[:max(dot, 0)])
	if err != nil {
		if t, _, bare := d.tensorOrSlice(name); bare == nil {
			listed := name + "." + listedSuffixes(t, d.views)[0]
			return nil, absent(fmt.Errorf("that is a tensor's name; add a view, as in %s", listed))
		}
		if !isSlice && errors.Is(err, fs.ErrNotExist) {
			return nil, unknownName{d, name}
		}
		return nil, err
	}
	suffix := name[dot+1:]
	if isSlice && suffix == layout.RawSuffix && !t.RawIsComplete() {
		return nil, absent(errors.New("only whole blocks of a plainly stored tensor have stored bytes of their own"))
	}
	if suffix == layout.PartsSuffix {
		parts := t.Components()
		if parts == nil {
			return nil, absent(fmt.Errorf("tensor %q has no parts", t.Name))
		}
		return newContainerDirectory(parts, d.views), nil
	}
	chosen := usualView(t)
	if suffix != chosen.Suffix {
		chosen, err = viewBySuffix(suffix)
		if err != nil {
			return nil, absent(err)
		}
	}
	file, err := chosen.Of(t)
	return file, absent(err)
}

// An arraysDirectory holds the arrays that are too long for metadata.json.
type arraysDirectory struct{ of *containerDirectory }

var _ directory = arraysDirectory{}

func (a arraysDirectory) list() (entries []Entry, _ error) {
	for name := range a.of.arrays() {
		entries = append(entries, Entry{Name: name})
	}
	return entries, nil
}

func (a arraysDirectory) lookup(name string) (item, error) {
	list, ok := a.of.arrays()[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return a.of.once(layout.ArraysName+"/"+name, func() (item, error) { return layout.Array(list) })
}
