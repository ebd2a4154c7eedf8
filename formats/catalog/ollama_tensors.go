package catalog

import (
	"cmp"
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

const parallelBlobs = 8

// blobSettings are the keys of a blob's metadata that say how its codes, of the type codesType, are read.
var blobSettings = [...]string{"quant_type", "group_size"}

const codesType = "U32"

// joinTensorLayers returns the checkpoint that a manifest's tensor layers make.
func joinTensorLayers(store source.Store, m *manifest) (*tensor.Container, error) {
	isOther := func(r blobReference) bool { return r.MediaType != tensorLayer }
	layers := slices.DeleteFunc(slices.Clone(m.Layers), isOther)
	blobs := make([]*tensor.Container, len(layers))
	err := parallel.Each(len(layers), parallelBlobs, func(i int) error {
		in, err := source.OpenAmong(store, layers[i].file(), len(layers))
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
	var stated []statement
	for i, layer := range layers {
		stated = append(stated, addTensorLayer(&whole, layer.Name, blobs[i])...)
	}
	whole.Metadata = metadataOf(stated)
	c, err := tensor.NewContainer(whole)
	if err != nil {
		return nil, err
	}
	return formats.Group(c)
}

// A statement is the value, or "", that a blob gives each of [blobSettings] for one weight.
type statement struct {
	weight string
	values [len(blobSettings)]string
}

// addTensorLayer adds a blob's tensors, and returns what it says of its weights.
func addTensorLayer(whole *tensor.Container, layerName string, blob *tensor.Container) (stated []statement) {
	for _, t := range blob.Tensors {
		s := statement{weight: nameInModel(layerName, t.Name)}
		whole.Tensors = append(whole.Tensors, t.Renamed(s.weight))
		if t.DType != codesType {
			continue
		}
		for i, setting := range blobSettings {
			s.values[i] = cmp.Or(blob.Metadata.Text(t.Name+"."+setting), blob.Metadata.Text(setting))
		}
		stated = append(stated, s)
	}
	for _, oddity := range blob.Oddities {
		whole.Oddities = append(whole.Oddities, fmt.Sprintf("layer %q: %s", layerName, oddity))
	}
	return stated
}

// metadataOf gives the whole model the usual value of each setting. Only the exceptions have keys
// behind their names, as Ollama itself writes the settings of one weight among several.
func metadataOf(stated []statement) (metadata meta.Map) {
	var usual [len(blobSettings)]string
	for i, setting := range slices.Backward(blobSettings[:]) {
		usual[i] = usualValue(stated, i)
		if usual[i] != "" {
			metadata.Set(setting, meta.Of(usual[i]))
		}
	}
	for _, s := range stated {
		for i, setting := range blobSettings {
			if s.values[i] != usual[i] {
				metadata.Set(s.weight+"."+setting, meta.Of(s.values[i]))
			}
		}
	}
	return metadata
}

// usualValue returns a setting's commonest value, or "" if a weight has none, since that must not inherit one.
func usualValue(stated []statement, setting int) (usual string) {
	counts := map[string]int{}
	for _, s := range stated {
		value := s.values[setting]
		if value == "" {
			return ""
		}
		counts[value]++
		if counts[value] > counts[usual] {
			usual = value
		}
	}
	return usual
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
