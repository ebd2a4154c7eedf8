package lora

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

const tieKey = "tie_word_embeddings"

// mergeIntoCheckpoint also changes the files beside the base, where the adapter changes the vocabulary.
func (a *Adapter) mergeIntoCheckpoint(base *tensor.Container, strength float64) (Result, error) {
	file, err := hfconfig.Read(base.Siblings, hfconfig.Name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Result{}, err
	}
	modelType := file.String("model_type")
	if modelType == "gpt2" || modelType == "gpt_oss" && slices.ContainsFunc(a.modules, (*module).hasExperts) {
		base, err = inFloatOrder(base)
		if err != nil {
			return Result{}, err
		}
	}
	w := newMerger(base.Tensors, transformersFinder, strength)
	w.conv1D = slices.Contains([]string{"gpt2", "openai-gpt", "imagegpt"}, modelType)
	w.transposedExperts = slices.Contains([]string{"gpt_oss", "aria", "ergo", "openai_privacy_filter"}, modelType)
	w.canResize = true
	isTied := file.Settings[tieKey]
	if isTied == nil {
		isTied = file.Object("text_config")[tieKey]
	}
	untied := w.tieHead(isTied, a.peft)
	tokensBefore := tokensIn(w.weights[w.embedding])
	result, err := a.mergeInto(base, w)
	if err != nil || file.Text == nil {
		return result, err
	}
	folder := mixedFolder{Store: base.Siblings, hidesAdapter: a.liesIn(base.Siblings)}
	tokens := tokensIn(w.weights[w.embedding])
	if tokens != tokensBefore {
		folder.tokenizer, err = a.tokenizer()
		if folder.tokenizer == nil {
			result.Notes = append(result.Notes, fmt.Sprintf("the model now has %d tokens, not %d, "+
				"but there is no tokenizer beside the adapter, so the base's stays", tokens, tokensBefore))
		}
	}
	if folder.hidesAdapter || folder.tokenizer != nil {
		result.Siblings = folder
	}
	if err == nil && tokens != tokensBefore {
		err = result.set(file.Settings, "vocab_size", strconv.FormatInt(tokens, 10))
	}
	if err == nil && untied {
		err = result.set(file.Settings, tieKey, "false")
	}
	return result, err
}

// inFloatOrder turns back the weights that a quantizer has transposed.
func inFloatOrder(base *tensor.Container) (*tensor.Container, error) {
	if !slices.ContainsFunc(base.Tensors, (*tensor.Tensor).IsGrouped) {
		return base, nil
	}
	opened, err := checkpoint.Open(base)
	if err != nil {
		return nil, err
	}
	weights, _, err := opened.Weights()
	if err != nil {
		return nil, err
	}
	return base.With(base.Metadata, weights)
}

// set changes a key of config.json, and of its text_config if that has it.
func (r *Result) set(config hfconfig.Settings, key, value string) (err error) {
	var keys []string
	if config.Object("text_config").Has(key) {
		keys = append(keys, "text_config."+key)
	}
	if config.Has(key) || len(keys) == 0 || key == tieKey {
		keys = append(keys, key)
	}
	for _, key := range keys {
		r.Siblings, _, err = checkpoint.Set(r.Siblings, "config."+key, value)
		if err != nil {
			return err
		}
	}
	r.Settings = append(r.Settings, keys...)
	return nil
}

// liesIn reports whether a folder has this adapter's settings, and so most likely the adapter.
func (a *Adapter) liesIn(folder source.Store) bool {
	there, _ := hfconfig.Read(folder, configName) // hf/ meets a failure itself
	own, _ := hfconfig.Read(a.source.Siblings, configName)
	return there.Text != nil && bytes.Equal(there.Text, own.Text)
}

// tokenizer returns the adapter's folder if a tokenizer was saved there, or else nil.
func (a *Adapter) tokenizer() (source.Store, error) {
	_, err := a.source.Siblings.Open("tokenizer_config.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return a.source.Siblings, err
}

// A mixedFolder is the base's folder after a merge.
type mixedFolder struct {
	source.Store
	// tokenizer, if set, has the tokenizer's files instead.
	tokenizer source.Store
	// hidesAdapter keeps transformers from applying the adapter a second time.
	hidesAdapter bool
}

var tokenizerFiles = []string{
	"tokenizer.json", "tokenizer_config.json", "tokenizer.model", "special_tokens_map.json", "added_tokens.json",
	"vocab.json", "vocab.txt", "merges.txt", "chat_template.jinja",
}

// folderOf returns the folder that a file is taken from.
func (f mixedFolder) folderOf(name string) (folder source.Store, isBase bool) {
	switch {
	case f.tokenizer != nil && slices.Contains(tokenizerFiles, name):
		return f.tokenizer, false
	case f.hidesAdapter && strings.HasPrefix(name, "adapter_"):
		return source.Memory(nil), false
	}
	return f.Store, true
}

// Open implements [source.Store].
func (f mixedFolder) Open(name string) (source.Input, error) {
	folder, _ := f.folderOf(name)
	return folder.Open(name)
}

// List implements [source.Store].
func (f mixedFolder) List(name string) ([]source.Entry, error) {
	entries, err := source.Browse(f.Store, name)
	if err != nil || name != "." {
		return entries, err
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(entry source.Entry) bool {
		_, isBase := f.folderOf(entry.Name)
		return !isBase
	})
	if f.tokenizer == nil {
		return entries, nil
	}
	others, err := source.Browse(f.tokenizer, name)
	for _, entry := range others {
		if slices.Contains(tokenizerFiles, entry.Name) {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b source.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}
