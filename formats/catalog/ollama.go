package catalog

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// An Ollama store has a manifest at manifests/HOST/NAMESPACE/MODEL/TAG for each model. It lists
// layers, each of which is the file blobs/sha256-DIGEST.
const (
	ollamaManifests      = "manifests"
	ollamaBlobs          = "blobs"
	ollamaModelLayer     = "application/vnd.ollama.image.model"
	ollamaProjectorLayer = "application/vnd.ollama.image.projector"
	manifestDepth        = 4
	maxManifestBytes     = 4 << 20
)

// declaredScore is the score of a projector that a manifest names.
const declaredScore = 100

// A storeOrFolder is a folder on disk that shows models by name while it is an Ollama store.
type storeOrFolder struct{ *storedFolder }

func (f storeOrFolder) current() (Folder, error) {
	l, err := f.list()
	if err != nil || !l.has(ollamaManifests) || !l.has(ollamaBlobs) {
		return f.storedFolder, err
	}
	return cached(&f.catalog.answers, question{"ollama", f.path, f.place}, nil, f.readOllamaStore)
}

func (f storeOrFolder) Entries() ([]Entry, error) {
	folder, err := f.current()
	if err != nil {
		return nil, err
	}
	return folder.Entries()
}

func (f storeOrFolder) Lookup(name string) (Entry, error) {
	folder, err := f.current()
	if err != nil {
		return Entry{}, err
	}
	return folder.Lookup(name)
}

func (f *storedFolder) readOllamaStore() (_ Folder, bytes int, _ error) {
	root := f.pathOf(ollamaManifests)
	store := newVirtualFolder(root)
	for _, path := range f.catalog.pathsBelow(root, manifestDepth) {
		stamp, _ := f.catalog.storage().Stat(path)
		if !stamp.IsRegular() {
			continue
		}
		layers, _ := readOnce(f.catalog, question{topic: "manifest", path: path}, stamp, readManifest)
		name := ollamaName(path[len(root)+1:])
		model := f.ollamaLayer(path, ollamaModelLayer, layers)
		model.Place = f.placeOf(name)
		if layers[ollamaProjectorLayer] != "" {
			pairing := Pairing{f.ollamaLayer(path, ollamaProjectorLayer, layers), declaredScore}
			model.pair = func(meta.Map) (Pairing, bool) { return pairing, true }
		}
		store.add(name, Entry{Model: model})
		bytes += 2 * (answerOverhead + len(path))
	}
	if len(store.entries) == 0 { // the folders' names were a coincidence
		return f, 0, nil
	}
	return store, bytes, nil
}

// pathsBelow returns the paths that lie depth names below a folder, without hidden ones.
func (c *Catalog) pathsBelow(folder string, depth int) (paths []string) {
	if depth == 0 {
		return []string{folder}
	}
	entries, _ := c.storage().ReadDir(folder) // what cannot be read holds no models
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, c.pathsBelow(folder+"/"+entry.Name(), depth-1)...)
		}
	}
	return paths
}

// ollamaName returns what ollama list calls the model of a manifest.
func ollamaName(manifest string) string {
	name, isDefaultHost := strings.CutPrefix(manifest, "registry.ollama.ai/")
	if isDefaultHost {
		name = strings.TrimPrefix(name, "library/")
	}
	tag := strings.LastIndexByte(name, '/')
	return name[:tag] + ":" + name[tag+1:]
}

// readManifest returns the file of the first layer of each media type, relative to the store.
func readManifest(in source.Input) (layers map[string]string, bytes int, err error) {
	var manifest struct {
		Layers []struct {
			MediaType string `json:"mediaType"`
			Digest    string `json:"digest"`
		} `json:"layers"`
	}
	if in.Size() > maxManifestBytes {
		return nil, 0, errors.New("the manifest is too large to be Ollama's")
	}
	if err := json.UnmarshalRead(blob.Reader(in), &manifest); err != nil {
		return nil, 0, fmt.Errorf("the manifest is damaged: %w", err)
	}
	layers = map[string]string{}
	for _, layer := range manifest.Layers {
		if layers[layer.MediaType] == "" {
			layers[layer.MediaType] = ollamaBlobs + "/" + strings.Replace(layer.Digest, ":", "-", 1)
		}
	}
	return layers, int(in.Size()), nil
}

// ollamaLayer returns a model that reads the manifest anew, so that it follows the tag.
func (f *storedFolder) ollamaLayer(manifest, mediaType string, known map[string]string) *Model {
	model := &Model{Path: manifest, Variant: mediaType}
	if name := known[mediaType]; name != "" {
		model.others = []string{f.pathOf(name)}
	}
	model.load = func(files *source.Set) (*tensor.Container, error) {
		in, err := files.Open(manifest)
		if err != nil {
			return nil, err
		}
		layers, _, err := readManifest(in)
		if err != nil {
			return nil, err
		}
		if layers[mediaType] == "" {
			return nil, fmt.Errorf("the manifest has no layer of type %s; the model may be a cloud model", mediaType)
		}
		if in, err = files.Folder(f.path).Open(layers[mediaType]); err != nil {
			return nil, err
		}
		return formats.Read(in)
	}
	return model
}
