package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/go-json-experiment/json"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/gguf"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// The media types of Ollama's layers.
const (
	layerPrefix    = "application/vnd.ollama.image."
	modelLayer     = layerPrefix + "model"
	projectorLayer = layerPrefix + "projector"
	// draftLayer is a small model that only speeds the main one up.
	draftLayer   = layerPrefix + "draft"
	adapterLayer = layerPrefix + "adapter"
	tensorLayer  = layerPrefix + "tensor"
	// fileLayer is a file of a checkpoint, such as its config.json.
	fileLayer = layerPrefix + "json"
	// A name in the older tree lists its manifests as layers, so that earlier releases do not prune them.
	manifestLayer     = "application/vnd.docker.distribution.manifest.v2+json"
	manifestListLayer = "application/vnd.ollama.manifest.list.v2+json"
)

const maxManifestBytes = 4 << 20

var (
	// accountedLayers are the media types, without layerPrefix, that leave a model's weights as
	// its model layers have them.
	accountedLayers = []string{
		"model", "projector", "draft", "template", "prompt", "system", "params", "messages", "license", "embed",
		manifestLayer, manifestListLayer,
	}
	// runners are in the order in which Ollama chooses among them on Linux.
	runners = []string{"llamacpp", "ggml", "mlx"}
)

// A manifest lists the layers of an Ollama model, or else one manifest for each runner.
type manifest struct {
	Layers    []blobReference `json:"layers"`
	Manifests []blobReference `json:"manifests"`
}

type blobReference struct {
	MediaType string `json:"mediaType"`
	Digest    string `json:"digest"`
	Runner    string `json:"runner"`
	Name      string `json:"name"`
	// Layers are set where a list holds a runner's manifest itself.
	Layers []blobReference `json:"layers"`
}

// file returns the blob's path in the store. No digest leads out of blobs.
func (r blobReference) file() string {
	return ollamaBlobs + "/" + strings.ReplaceAll(strings.Replace(r.Digest, ":", "-", 1), "/", "-")
}

func readManifest(in source.Input) (_ *manifest, bytes int, _ error) {
	if in.Size() > maxManifestBytes {
		return nil, 0, errors.New("the manifest is too large to be Ollama's")
	}
	text, err := blob.ReadAll(in)
	if err != nil {
		return nil, 0, err
	}
	m := new(manifest)
	if err := json.Unmarshal(text, m); err != nil {
		return nil, 0, fmt.Errorf("the manifest is damaged: %w", err)
	}
	return m, len(text), nil
}

// resolveManifest reads the manifest at path or, if that is a list, the one that Ollama would run.
// store is the path of the store, with its last slash. With an error, the manifest is empty.
func resolveManifest(path, store string, read func(path string) (*manifest, error)) (*manifest, error) {
	top, err := read(path)
	if err != nil {
		return new(manifest), err
	}
	if len(top.Manifests) == 0 {
		return top, nil
	}
	for _, runner := range runners {
		at := slices.IndexFunc(top.Manifests, func(r blobReference) bool { return r.Runner == runner })
		if at < 0 {
			continue
		}
		if layers := top.Manifests[at].Layers; len(layers) > 0 {
			return &manifest{Layers: layers}, nil
		}
		child, err := read(store + top.Manifests[at].file())
		if err == nil {
			return child, nil
		}
		if !errors.Is(err, fs.ErrNotExist) { // a pull fetches only one runner's
			return new(manifest), err
		}
	}
	return new(manifest), fmt.Errorf("the store has none of its manifests for %s; pull the model again",
		strings.Join(runners, ", "))
}

// blobsOf returns the paths in the store of the layers of one type.
func (m *manifest) blobsOf(mediaType string) (files []string) {
	for _, layer := range m.Layers {
		if layer.MediaType == mediaType {
			files = append(files, layer.file())
		}
	}
	return files
}

// checkLayers refuses a model whose weights may be other than those of its model layers.
func (m *manifest) checkLayers(store string) error {
	base := m.blobsOf(modelLayer)
	for _, layer := range m.Layers {
		switch {
		case slices.Contains(accountedLayers, strings.TrimPrefix(layer.MediaType, layerPrefix)):
		case len(base) == 0 && (layer.MediaType == tensorLayer || layer.MediaType == fileLayer):
		case len(base) == 0:
			return fmt.Errorf("modelfs does not read layers of type %.100q", layer.MediaType)
		case layer.MediaType == adapterLayer:
			return fmt.Errorf("it is a base model with an adapter, which modelfs does not merge; "+
				"name the base, %s, or the adapter, %s", store+base[0], store+layer.file())
		default:
			return fmt.Errorf("its layer of type %.100q may change the weights; for those without it, name %s",
				layer.MediaType, store+base[0])
		}
	}
	return nil
}

// loadLayers parses the layers of one type in the manifest at path.
func loadLayers(files *source.Set, path, store, mediaType string) (*tensor.Container, error) {
	m, err := resolveManifest(path, store, func(path string) (*manifest, error) {
		in, err := files.Open(path)
		if err != nil {
			return nil, err
		}
		m, _, err := readManifest(in)
		return m, err
	})
	if err == nil && mediaType == modelLayer {
		err = m.checkLayers(store)
	}
	if err != nil {
		return nil, err
	}
	if mediaType == modelLayer && len(m.blobsOf(tensorLayer)) > 0 {
		return joinTensorLayers(files.Folder(store), m)
	}
	split := &splitLayers{Store: files.Folder(store), files: m.blobsOf(mediaType)}
	if len(split.files) == 0 {
		return nil, fmt.Errorf("the manifest has no layer of type %s; the model may be a cloud model", mediaType)
	}
	first, err := split.Open(gguf.Shard{Count: len(split.files)}.Name(1))
	if err != nil {
		return nil, err
	}
	c, err := formats.Read(first)
	if err == nil && int(split.opened.Load()) < len(split.files) {
		return nil, fmt.Errorf("its %d layers of type %s are not the shards of one model", len(split.files), mediaType)
	}
	return c, err
}

// splitLayers is a store that gives layers the names by which the shards of a GGUF find each other.
type splitLayers struct {
	source.Store
	files  []string
	opened atomic.Int64
}

func (s *splitLayers) Open(name string) (source.Input, error) {
	shard, ok := gguf.ParseShard(name)
	if !ok || shard.Count != len(s.files) {
		return source.Input{}, fmt.Errorf("%s: %w", name, fs.ErrNotExist)
	}
	s.opened.Add(1)
	in, err := s.Store.Open(s.files[shard.Number-1])
	if len(s.files) > 1 {
		in.Name, in.Siblings = name, s
	}
	return in, err
}
