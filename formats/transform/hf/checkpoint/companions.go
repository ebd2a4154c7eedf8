package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

// A model's folder may also hold tokens, logs and a trainer's state. So a file is shown only if a
// library reads files of its name, or if a file that is shown refers to it.
const (
	// libraryFiles are the patterns of the names that transformers and sentence-transformers read.
	libraryFiles = `
		generation_config.json chat_template.jinja chat_template.json
		tokenizer.json tokenizer.[0-9]*.json tokenizer_config.json special_tokens_map.json added_tokens.json
		vocab.json vocab.txt merges.txt bpe.codes dict.txt normalizer.json tekken.json tiktoken.model *.tiktoken
		tokenizer.model tokenizer.model.v[0-9] spiece.model spm.model spm_char.model sentencepiece.model
		sentencepiece.bpe.model source.spm target.spm target_vocab.json vocab-src.json vocab-tgt.json
		entity_vocab.json word_shape.json word_pronunciation.json emoji.json byte_maps.json prophetnet.tokenizer
		preprocessor_config.json processor_config.json video_preprocessor_config.json audio_tokenizer_config.json
		adapter_config.json adapter_model.safetensors adapter_model.bin
		modules.json config_sentence_transformers.json sentence_*_config.json router_config.json
	`
	// moduleFiles are what a module of sentence-transformers has in its folder besides those.
	moduleFiles = `
		config.json model.safetensors model-*-of-*.safetensors model.safetensors.index.json
		pytorch_model.bin pytorch_model-*-of-*.bin pytorch_model.bin.index.json idf.json
		lstm_config.json cnn_config.json wordembedding_config.json whitespacetokenizer_config.json
		phrasetokenizer_config.json
	`
	// maxFolderDepth leaves room for a router of sentence-transformers and the modules in it.
	maxFolderDepth = 2
	// maxReferrerBytes bounds the code and the lists that are searched for references.
	maxReferrerBytes = 16 << 20
)

// Companions returns the files that the model's library reads besides the weights and config.json.
// A name has a slash for each folder.
func (c *Checkpoint) Companions() (map[string]blob.Blob, error) {
	found := newCollector(c.stored.Siblings)
	found.addFolder(".", libraryFiles)
	found.addCodeNamedIn(".", c.config.Settings)
	found.addModules()
	found.addTokenizerFolders(c.ModelType())
	delete(found.files, hfconfig.Name)
	if found.files["adapter_model.safetensors"] == nil && found.files["adapter_model.bin"] == nil {
		delete(found.files, "adapter_config.json") // left over from a merge
	}
	return found.files, found.err
}

// A collector gathers files. It opens only names that it finds in a listing, so it passes over a
// reference that is broken or leads out of the folder. The library then meets that just as it does
// in the source. A file that is there but cannot be shown is a failure, and the first one sticks.
type collector struct {
	store    source.Store
	listings map[string][]source.Entry
	files    map[string]blob.Blob
	err      error
}

func newCollector(store source.Store) *collector {
	return &collector{store: store, listings: map[string][]source.Entry{}, files: map[string]blob.Blob{}}
}

func (c *collector) note(err error) {
	if c.err == nil && !errors.Is(err, fs.ErrNotExist) {
		c.err = err
	}
}

// list returns nothing for a name that is no folder of the model.
func (c *collector) list(folder string) []source.Entry {
	entries, isListed := c.listings[folder]
	if !isListed && (folder == "." || strings.Count(folder, "/") < maxFolderDepth && c.has(folder, true)) {
		var err error
		entries, err = source.Browse(c.store, folder)
		c.note(err)
		c.listings[folder] = entries
	}
	return entries
}

// has reports whether a listing has the name. It denies hidden names, such as .env, and files
// without an extension, such as token: no library calls its files so.
func (c *collector) has(name string, isDir bool) bool {
	base := path.Base(name)
	if !fs.ValidPath(name) || base[0] == '.' || !isDir && path.Ext(base) == "" {
		return false
	}
	if slices.ContainsFunc(c.list("."), func(entry source.Entry) bool { return entry.Guessed }) {
		return strings.Count(name, "/") <= maxFolderDepth // only opening it can tell
	}
	entries := c.list(path.Dir(name))
	i, found := slices.BinarySearchFunc(entries, base, func(entry source.Entry, base string) int {
		return strings.Compare(entry.Name, base)
	})
	if !found && len(entries) > source.ManyNames {
		_, _ = c.store.Open(name) // so that its coming is noticed
	}
	return found && entries[i].IsDir == isDir
}

// CheckLink refuses a link that passes another kind of file off as one of the model's, as a link
// from vocab.txt to a private key would. Caches name their files by digests.
func CheckLink(name, target string) error {
	isNamesake := target == "" || strings.HasSuffix(target, "/"+name)
	isAlike := strings.Contains(path.Base(target), path.Ext(name)) && !strings.Contains(target, "/.")
	if isNamesake || isAlike || regexp.MustCompile(`[0-9a-f]{30}`).MatchString(path.Base(target)) {
		return nil
	}
	return fmt.Errorf("%.100q is a link to a file that may not be the model's; if it is, put a copy there", name)
}

// addFile adds a file, and those that it refers to.
func (c *collector) addFile(name string) {
	if c.files[name] != nil || !c.has(name, false) {
		return
	}
	in, err := c.store.Open(name)
	if err == nil {
		err = CheckLink(name, in.Target())
	}
	if err != nil {
		c.note(err)
		return
	}
	c.files[name] = in.Blob
	switch {
	case path.Ext(name) == ".py":
		c.addNamedInCode(name)
	case strings.HasSuffix(name, "config.json"):
		settings, _ := hfconfig.Parse(c.textOf(name))
		c.addCodeNamedIn(path.Dir(name), settings)
		for module, class := range settings.Object("types") { // a router's own modules
			c.addModule(path.Join(path.Dir(name), module), class)
		}
	}
}

// textOf returns the contents of a file that has been added, or nil.
func (c *collector) textOf(name string) []byte {
	file := c.files[name]
	if file == nil || file.Size() > maxReferrerBytes {
		return nil
	}
	saved, err := blob.ReadAll(file)
	c.note(err)
	return text.FromEditor(saved)
}

// addFolder adds the files that match one of the patterns, and the named chat templates.
func (c *collector) addFolder(folder, patterns string) {
	for pattern := range strings.FieldsSeq(patterns) {
		for _, name := range c.matching(folder, pattern) {
			c.addFile(name)
		}
	}
	for _, name := range c.matching(path.Join(folder, "additional_chat_templates"), "*.jinja") {
		c.addFile(name)
	}
}

// matching returns the names in a folder that fit a pattern. A plain name is returned unchecked,
// which saves a pass through a folder that may be huge.
func (c *collector) matching(folder, pattern string) (names []string) {
	if !strings.ContainsAny(pattern, "*[") {
		return []string{path.Join(folder, pattern)}
	}
	for _, entry := range c.list(folder) {
		if matched, _ := path.Match(pattern, entry.Name); matched {
			names = append(names, path.Join(folder, entry.Name))
		}
	}
	return names
}

// addTokenizerFolders adds the further tokenizers that a processor or a RAG model keeps in folders.
// Beside another model, such a folder is somebody's own.
func (c *collector) addTokenizerFolders(modelType string) {
	if modelType == "rag" || c.files["processor_config.json"] != nil || c.files["preprocessor_config.json"] != nil {
		for _, folder := range c.matching(".", "*_tokenizer") {
			c.addFolder(folder, libraryFiles)
		}
	}
}

// addModules adds the steps that sentence-transformers runs after the model, such as its pooling.
func (c *collector) addModules() {
	var modules []hfconfig.Settings
	_ = hfconfig.Unmarshal(c.textOf("modules.json"), &modules) // a damaged list refers to nothing
	for _, module := range modules {
		c.addModule(path.Clean(module.String("path")), module["type"])
	}
}

func (c *collector) addModule(folder string, class any) {
	if folder != "." { // where the weights are the model's own
		c.addFolder(folder, libraryFiles+moduleFiles)
	}
	c.addClass(".", class)
}
