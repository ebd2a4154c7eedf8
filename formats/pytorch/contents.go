package pytorch

import (
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/naming"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/meta"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
)

// loneKey is the metadata key of a pickle that is nothing but one plain value.
const loneKey = "value"

// contents is a container under construction.
type contents struct {
	tensor.Container
	options
	names, keys naming.Space
	fileBytes   int64
	// repeated counts the values that expanded tensors have beyond their storage.
	repeated int64
	// arrays holds the NumPy arrays that were met, since making one may take some decoding.
	arrays map[any]*tensor.Tensor
	// arrayBytes is the room that they take in the pickle.
	arrayBytes int64
	// withAttributes asks for the Python attributes of tensors and of subclasses of dict.
	withAttributes bool
	// spreads holds what each stand-in among the tensors stands for, where keepsPieces is set.
	spreads map[*tensor.Tensor]*spread
	// pieces counts those of all the spreads.
	pieces int64
	mesh   deviceMesh
	// locate returns the storage of a key, for the pickle that is being added.
	locate func(key string) (*storage, error)
}

// options say how to read a file that is a part of something larger. The zero value reads a checkpoint.
type options struct {
	// file is its name, for the errors of later reads.
	file string
	// under is the path of the file's top, as in a [leaf].
	under string
	// keepsPieces asks for a stand-in in place of each DTensor and ShardedTensor, rather than its attributes.
	keepsPieces bool
	// arena, if set, holds the pickle. The tensors and the metadata do not refer to it.
	arena *pickle.Arena
	// isEarly says that the file is in the tar form.
	isEarly bool
	// visit, if set, is given the top of the pickle, to take from it what it wants.
	visit func(c *contents, top any) error
}

// read reads what one call of torch.save wrote.
func (o options) read(file blob.Blob) (*contents, error) {
	head, err := blob.ReadUpTo(file, 0, legacyHeadBytes)
	if err != nil {
		return nil, err
	}
	if isLegacy(head) {
		return o.readLegacy(file)
	}
	zip, err := archive.Open(file)
	if err != nil {
		return nil, err
	}
	return o.readZip(file, zip)
}

// A filler adds a file's pickles, and returns the size of the storages of which it showed nothing.
type filler func(to *contents) (unshownBytes int64, err error)

// readContents shows the attributes of tensors and dicts only where they hold most of the file.
func (o options) readContents(file blob.Blob, oddities []string, fill filler) (*contents, error) {
	for withAttributes := false; ; withAttributes = true {
		c := &contents{
			Container:      tensor.Container{Format: Name, Oddities: oddities},
			options:        o,
			fileBytes:      file.Size(),
			names:          naming.Space{},
			keys:           naming.Space{},
			arrays:         map[any]*tensor.Tensor{},
			withAttributes: withAttributes,
		}
		unshownBytes, err := fill(c)
		if err != nil {
			return nil, err
		}
		if o.visit != nil || !diagnose.IsMost(unshownBytes, file.Size()) {
			return c, nil
		}
		if withAttributes {
			return nil, diagnose.ErrMost(unshownBytes, "belong to no tensor that the pickle names")
		}
	}
}

func containerOf(c *contents, err error) (*tensor.Container, error) {
	if err != nil {
		return nil, err
	}
	return tensor.NewContainer(c.Container)
}

// add turns a pickle into tensors and metadata. under is the path of its top, as in a [leaf].
func (c *contents) add(p *pickle.Pickle, under string) error {
	if c.visit != nil {
		return c.visit(c, p.Value)
	}
	leaves, err := tree{p, c, c.under + under}.leaves()
	if err != nil {
		return err
	}
	for _, l := range leaves {
		if isTensor(l.value) {
			name := c.names.Claim(l.name(numpy.LoneName))
			t, err := c.tensorOf(l.value)
			if err != nil {
				return inTensor(name, err)
			}
			t.Name = name
			c.Tensors = append(c.Tensors, t)
			continue
		}
		key := c.keys.Claim(l.name(loneKey))
		value, err := metadataOf(l.value)
		if err != nil {
			return fmt.Errorf("the value %.100q: %w", key, err)
		}
		c.Metadata.Set(key, value)
	}
	return nil
}

func (l leaf) name(atTop string) string {
	if l.path == "" {
		return atTop
	}
	return l.path[1:]
}

func metadataOf(value any) (meta.Value, error) {
	list, ok := value.(*pickle.List)
	if !ok {
		return scalarOf(value)
	}
	elements := make([]meta.Value, len(list.Items))
	for i, item := range list.Items {
		element, err := scalarOf(item)
		if err != nil {
			return meta.Value{}, err
		}
		elements[i] = element
	}
	return meta.ArrayOf(elements), nil
}
