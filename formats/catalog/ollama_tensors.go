package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/parallel"
)

// For its MLX runner, Ollama stores a checkpoint as a safetensors blob for each weight, or for the
// experts of each layer, and a blob for each file beside them, such as config.json.

const (
	// maxHeldBlobs leaves descriptors for other models. A large model has thousands of blobs.
	maxHeldBlobs  = 128
	parallelBlobs = 8
)

// blobSettings are the keys of a blob's metadata that say how its codes, of the type codesType, are read.
var blobSettings = [...]string{"quant_type", "group_size"}

const codesType = "U32"

// joinTensorLayers returns the checkpoint that a manifest's tensor layers make.
func joinTensorLayers(store source.Store, m *manifest) (*tensor.Container, error) {
	isOther := func(r blobReference) bool { return r.MediaType != tensorLayer }
	layers := slices.DeleteFunc(slices.Clone(m.Layers), isOther)
	open := store.Open
	if len(layers) > maxHeldBlobs {
		open = func(name string) (source.Input, error) { return source.OpenUnheld(store, name) }
	}
	blobs := make([]*tensor.Container, len(layers))
	err := parallel.Each(len(layers), parallelBlobs, func(i int) error {
		in, err := open(layers[i].file())
		if err == nil {
			blobs[i], err = safetensors.Parse(in)
		}
		if err != nil {
			return fmt.Errorf("layer %.100q: %w", layers[i].Name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	whole := tensor.Container{Format: safetensors.Name, Siblings: namedLayersOf(store, m)}
	for i, layer := range layers {
		addTensorLayer(&whole, layer.Name, blobs[i])
	}
	for _, setting := range blobSettings {
		stateOnce(&whole, setting)
	}
	c, err := tensor.NewContainer(whole)
	if err != nil {
		return nil, err
	}
	return formats.Group(c)
}

// addTensorLayer adds a blob's tensors. What its metadata says of all its weights is kept behind
// the name of each, as Ollama itself writes the settings of one weight among several.
func addTensorLayer(whole *tensor.Container, layerName string, blob *tensor.Container) {
	for _, t := range blob.Tensors {
		name := nameInModel(layerName, t.Name)
		whole.Tensors = append(whole.Tensors, t.Renamed(name))
		if t.DType != codesType {
			continue
		}
		for _, setting := range blobSettings {
			value, stated := blob.Metadata.Lookup(t.Name + "." + setting)
			if !stated {
				value, stated = blob.Metadata.Lookup(setting)
			}
			if stated {
				whole.Metadata.Set(name+"."+setting, value)
			}
		}
	}
	for _, oddity := range blob.Oddities {
		whole.Oddities = append(whole.Oddities, fmt.Sprintf("layer %q: %s", layerName, oddity))
	}
}

// stateOnce gives the whole model the commonest value of a setting, so that only the exceptions
// have keys of their own, and not each of a thousand weights.
func stateOnce(whole *tensor.Container, setting string) {
	counts, usual := map[string]int{}, ""
	for _, t := range whole.Tensors {
		if t.DType != codesType {
			continue
		}
		value := whole.Metadata.Text(t.Name + "." + setting)
		if value == "" { // this weight must not inherit one
			return
		}
		counts[value]++
		if counts[value] > counts[usual] {
			usual = value
		}
	}
	if usual == "" {
		return
	}
	var shorter meta.Map
	shorter.Set(setting, meta.Of(usual))
	for key, value := range whole.Metadata.All() {
		if !strings.HasSuffix(key, "."+setting) || whole.Metadata.Text(key) != usual {
			shorter.Set(key, value)
		}
	}
	whole.Metadata = shorter
}

// nameInModel completes the name that a tensor has in its blob. A pipeline's layers start with
// their component, as in vae/conv_in.weight, and early blobs call their one tensor "data".
func nameInModel(layerName, name string) string {
	if name == "data" {
		return layerName
	}
	component, _ := path.Split(layerName)
	return component + strings.TrimPrefix(name, component)
}

// namedLayers shows the files of a checkpoint under their own names.
type namedLayers struct {
	store source.Store
	blobs map[string]string
}

func namedLayersOf(store source.Store, m *manifest) namedLayers {
	named := namedLayers{store, map[string]string{}}
	for _, layer := range m.Layers {
		if layer.MediaType == fileLayer && fs.ValidPath(layer.Name) && layer.Name != "." {
			named.blobs[layer.Name] = layer.file()
		}
	}
	return named
}

func (n namedLayers) Open(name string) (source.Input, error) {
	blob, listed := n.blobs[name]
	if !listed {
		return source.Input{}, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	in, err := n.store.Open(blob)
	if errors.Is(err, fs.ErrNotExist) { // which must not pass for a model that has no such file
		return in, fmt.Errorf("the blob of %s is missing; pull the model again", name)
	}
	in.Name, in.Siblings = path.Base(name), n
	return in, err
}

func (n namedLayers) List(folder string) (entries []source.Entry, _ error) {
	prefix := strings.TrimPrefix(folder+"/", "./")
	isDir := map[string]bool{}
	for name := range n.blobs {
		if rest, below := strings.CutPrefix(name, prefix); below {
			first, _, deeper := strings.Cut(rest, "/")
			isDir[first] = deeper
		}
	}
	for _, name := range slices.Sorted(maps.Keys(isDir)) {
		entries = append(entries, source.Entry{Name: name, IsDir: isDir[name]})
	}
	return entries, nil
}
