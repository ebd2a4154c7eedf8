package tensor

import (
	"fmt"

	"modelfs/formats/meta"
	"modelfs/formats/source"
)

// A Container is the contents of one model, however many files hold it. Make one with [NewContainer].
type Container struct {
	// Format is the name that metadata.json shows, such as "gguf".
	Format string
	// Version is the format's own version number, or 0 if it has none.
	Version  int
	Metadata meta.Map
	// Tensors are in the file's own order.
	Tensors []*Tensor
	// Oddities are faults of structure that do not stop a read, such as trailing bytes, one
	// sentence each. The verify command reports them.
	Oddities []string
	// Partial says that one file was opened alone, so the model may have more tensors.
	Partial bool
	// Dropped names the tensors that edits have removed.
	Dropped []string
	// File is the name of the file that was opened, without its folder.
	File string
	// Folder is the path or URL of that folder, if the model was opened by one.
	Folder string
	// Siblings opens the files that lie beside the model, such as config.json.
	Siblings source.Store

	byName nameIndex
	// fileOrder is the tensors as they were before [Container.Grouped].
	fileOrder []*Tensor
}

// NewContainer validates c and indexes its tensors.
func NewContainer(c Container) (*Container, error) {
	if len(c.Tensors) > MaxTensors {
		return nil, fmt.Errorf("%d tensors are more than the limit of %d", len(c.Tensors), MaxTensors)
	}
	if c.Siblings == nil {
		c.Siblings = source.Memory(nil)
	}
	c.byName = newNameIndex(len(c.Tensors))
	var total int64
	for _, t := range c.Tensors {
		slot := c.byName.slot(t.Name)
		if *slot != nil {
			return nil, fmt.Errorf("duplicate tensor name %q", t.Name)
		}
		*slot = t
		elements, err := t.check()
		if err != nil {
			return nil, fmt.Errorf("tensor %.100q: %w", t.Name, err)
		}
		total += max(elements, t.Raw.Size())
		if total > MaxElements {
			return nil, fmt.Errorf("the tensors up to %q are too large together: the limit is 2^56 values", t.Name)
		}
	}
	return &c, nil
}

func (t *Tensor) check() (elements int64, err error) {
	if len(t.Name) > MaxNameBytes {
		return 0, fmt.Errorf("its name is longer than the limit of %d bytes", MaxNameBytes)
	}
	elements, err = CheckShape(t.Shape)
	if err != nil || t.data.Type == nil {
		return elements, err
	}
	if want := t.data.Type.Size(elements); t.data.Size() != want {
		return 0, fmt.Errorf("it has %d bytes, but shape %v in %s takes %d",
			t.data.Size(), t.Shape, t.data.Type.Name, want)
	}
	return elements, nil
}

// Tensor returns the tensor of that name, if there is one.
func (c *Container) Tensor(name string) (*Tensor, bool) {
	if c.byName == nil {
		return nil, false
	}
	t := *c.byName.slot(name)
	return t, t != nil
}

// With returns a container like c that has other contents.
func (c *Container) With(metadata meta.Map, tensors []*Tensor) (*Container, error) {
	changed := *c
	changed.Metadata, changed.Tensors = metadata, tensors
	return NewContainer(changed)
}

// Resident estimates the bytes that c holds on the heap, for caches that keep a budget.
func (c *Container) Resident() int64 {
	const bytesPerTensor = 400
	total := c.Metadata.Resident()
	for _, t := range c.Tensors {
		total += int64((bytesPerTensor + len(t.Name) + 8*len(t.Shape)) * (1 + len(t.Members)))
	}
	return total
}

// Parameters returns the number of values in all tensors.
func (c *Container) Parameters() (total int64) {
	for _, t := range c.Tensors {
		total += t.Elements()
	}
	return total
}

// Names returns the names of tensors, in their order.
func Names(tensors []*Tensor) []string {
	names := make([]string, len(tensors))
	for i, t := range tensors {
		names[i] = t.Name
	}
	return names
}
