package catalog

import (
	"io/fs"
	"slices"
	"strings"

	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// An Ollama store has a manifest at TREE/HOST/NAMESPACE/MODEL/TAG for each model, and each of its
// layers at blobs/sha256-DIGEST.
const (
	ollamaBlobs   = "blobs"
	manifestDepth = 4
	// declaredScore is the score of a projector that a manifest names.
	declaredScore = 100
)

// manifestTrees are in the order of precedence. Ollama keeps a name in the older one too, for its
// earlier releases.
var manifestTrees = []string{"manifests-v2", "manifests"}

// A storeOrFolder is a stored folder that shows models by name while it is an Ollama store.
type storeOrFolder struct{ *storedFolder }

func (f storeOrFolder) current() (Folder, error) {
	l, err := f.list()
	if err != nil || !l.has(ollamaBlobs) || !slices.ContainsFunc(manifestTrees, l.has) {
		return f.storedFolder, err
	}
	q := question{"ollama", f.path, f.place}
	return surveyed(f.catalog, q, f.path, func(*source.Set) (_ Folder, bytes, files int, _ error) {
		l, err := f.listWhole()
		if err != nil || !slices.ContainsFunc(manifestTrees, l.has) {
			return f.storedFolder, 0, 0, err
		}
		store, bytes := f.readOllamaStore(l)
		return store, bytes, len(l.names), nil
	})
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

func (f *storedFolder) readOllamaStore(l *listing) (_ Folder, bytes int) {
	store := newVirtualFolder(f.pathOf(manifestTrees[slices.IndexFunc(manifestTrees, l.has)]))
	var manifests, brokenLinks []string
	var visit func(below string, depth int)
	visit = func(below string, depth int) {
		entries, err := f.catalog.storage().ReadDir(f.pathOf(below))
		if stamp, _ := f.catalog.storage().Stat(f.pathOf(below)); err != nil && stamp.IsDir() {
			// It is shown as it is, so that whoever lists it learns of the failure.
			store.add(below, Entry{Folder: &storedFolder{catalog: f.catalog, path: f.pathOf(below)}})
		}
		for _, entry := range entries {
			path := below + "/" + entry.Name()
			switch {
			case strings.HasPrefix(entry.Name(), "."):
			case depth > 1:
				visit(path, depth-1)
			case entry.Type() == fs.ModeSymlink && !f.catalog.exists(f.pathOf(path)):
				brokenLinks = append(brokenLinks, path)
			case entry.Type()&^fs.ModeSymlink == 0:
				manifests = append(manifests, path)
			}
		}
	}
	for _, tree := range manifestTrees {
		visit(tree, manifestDepth)
	}
	// Like Ollama, take the older tree's manifest where the newer one's link leads nowhere.
	for _, path := range append(manifests, brokenLinks...) {
		name := ollamaName(path)
		store.add(name, Entry{Model: f.ollamaModel(f.pathOf(path), f.placeOf(name))})
		bytes += 2 * (answerOverhead + len(f.path) + len(path))
	}
	if len(store.entries) == 0 { // the folders' names were a coincidence
		return f, 0
	}
	for _, name := range l.names {
		if name == ollamaBlobs || name == "metadata" || slices.Contains(manifestTrees, name) {
			continue
		}
		if entry := f.entry(l, name); entry.Name != "" { // what the user has put beside Ollama's folders
			store.add(name, entry)
			bytes += answerOverhead
		}
	}
	return store, bytes
}

// ollamaName returns what ollama list calls the model whose manifest has that path in the store.
func ollamaName(manifest string) string {
	names := strings.Split(manifest, "/")
	host, namespace, name := names[1], names[2], names[3]+":"+names[4]
	switch {
	case host != "registry.ollama.ai" && host != "ollama.com":
		return strings.ReplaceAll(host, "%3A", ":") + "/" + namespace + "/" + name
	case namespace != "library":
		return namespace + "/" + name
	}
	return name
}

func (f *storedFolder) ollamaModel(path, place string) *Model {
	known, _ := resolveManifest(path, f.pathOf(""), func(path string) (*manifest, error) {
		if found := readOrZero(f.catalog, question{topic: "manifest", path: path}, readManifest); found != nil {
			return found, nil
		}
		return nil, fs.ErrNotExist // loading the model gives the real cause
	})
	model := f.ollamaLayers(path, modelLayer, known)
	model.Place = place
	model.guests = map[string]*Model{}
	if len(known.blobsOf(projectorLayer)) > 0 {
		pairing := Pairing{f.ollamaLayers(path, projectorLayer, known), declaredScore}
		model.pair = func(meta.Map) (Pairing, bool) { return pairing, true }
		model.guests[GuestProjector] = pairing.Projector
	}
	if len(known.blobsOf(draftLayer)) > 0 {
		model.guests[".draft"] = f.ollamaLayers(path, draftLayer, known)
	}
	return model
}

// ollamaLayers returns the model in a manifest's layers of one type. It reads the manifest anew
// when it is loaded, so that it follows the tag.
func (f *storedFolder) ollamaLayers(path, mediaType string, known *manifest) *Model {
	model := &Model{Path: path, Variant: mediaType}
	blobs := known.blobsOf(mediaType)
	if mediaType == modelLayer {
		blobs = append(blobs, known.blobsOf(tensorLayer)...)
	}
	for _, name := range blobs {
		model.others = append(model.others, f.pathOf(name))
	}
	model.load = func(files *source.Set) (*tensor.Container, error) {
		return loadLayers(files, path, f.pathOf(""), mediaType)
	}
	return model
}
