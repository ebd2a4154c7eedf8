package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/transform/hf/internal/tokenfile"
)

// A Style is the habits that llama.cpp's converter has with the tokenizers of some families.
// The files decide which kind of tokenizer it is.
type Style int

// The styles.
const (
	// Plain is for GPT-2, Qwen, gpt-oss and DeepSeek.
	Plain Style = iota
	// Llama, which is also for Mistral, Granite and SmolLM, records add_prefix_space.
	Llama
	// Gemma, for versions 2 and 3, puts no space before a text.
	Gemma
	// Gemma4 keeps the merges of a vocabulary like SentencePiece's.
	Gemma4
	// Phi3, which is also for Phi-4, takes no token for a control token by its looks.
	Phi3
	// GLM has more tokens that end a turn.
	GLM
)

// A Model is what the conversion of a tokenizer has to know of its model.
type Model struct {
	// Size is the number of tokens that the model has embeddings for, or 0 for as many as there are.
	Size  int64
	Style Style
	// Name is the model's general.name.
	Name string
	// Lose is told where llama.cpp will treat added tokens otherwise. If it is nil, that is an error.
	Lose func(loss string)
}

func (m Model) lose(loss string) error {
	switch {
	case loss == "":
	case m.Lose == nil:
		return errors.New(loss)
	default:
		m.Lose(loss)
	}
	return nil
}

// ToGGUF returns the keys for the tokenizer and the chat templates in a checkpoint's folder. It
// reads the whole vocabulary. The error is [ErrAbsent], or names what cannot be converted.
// The keys include general.name where llama.cpp would tokenize wrongly by the model's own.
func ToGGUF(store source.Store, m Model) (meta.Map, error) {
	files := &folder{store: store}
	t := &original{}
	t.read(files, m.Style)
	if files.err != nil {
		return meta.Map{}, files.err
	}
	keys, err := t.keys(files, m)
	if err := cmp.Or(files.err, err); err != nil {
		return meta.Map{}, err
	}
	return keys, nil
}

func (t *original) keys(files *folder, m Model) (keys meta.Map, err error) {
	if t.model == sentencePieceModel && !t.hasOwnScores {
		if err := t.scoreByMerges(); err != nil {
			return keys, fmt.Errorf("%s: %w", jsonName, err)
		}
	}
	if err := t.addTokens(files, m.Style); err != nil {
		return keys, err
	}
	tokens, err := t.fitTo(m.Size)
	if err != nil {
		return keys, err
	}
	special, err := t.readSpecial(m.Style)
	if err != nil {
		return keys, err
	}
	p, err := t.pipeline(special, m.Style)
	if err != nil {
		return keys, err
	}
	t.settleFirstToken(special, p, m)
	strips, loss := t.strips()
	if err := cmp.Or(m.lose(loss), m.lose(t.addStops(files, special))); err != nil {
		return keys, err
	}
	if name := nameThatStrips(m.Name, strips); name != m.Name {
		keys.Set(nameKey, meta.Of(name))
	}

	set := func(name string, value meta.Value) { keys.Set(keyPrefix+name, value) }
	set("model", meta.Of(t.model))
	if p.name != "" {
		set("pre", meta.Of(p.name))
	}
	set("tokens", tokens.Value())
	if t.model != byteLevelModel {
		set("scores", t.scores.value())
	}
	set("token_type", t.kinds.value())
	if t.model != sentencePieceModel {
		set("merges", t.merges.Value())
	}
	special.addTo(&keys)
	if err := addTemplates(&keys, t.readTemplates(files)); err != nil {
		return keys, err
	}
	if t.composes {
		set("normalizer.nfc", meta.Of(true))
	}
	if cleans, ok := t.config["clean_up_tokenization_spaces"].(bool); ok {
		set("clean_spaces", meta.Of(cleans))
	}
	if t.prependScheme != "" {
		set("metaspace.prepend_scheme", meta.Of(t.prependScheme))
	}
	if prefixes, isWritten := t.spacePrefix(m.Style); isWritten {
		set("add_space_prefix", meta.Of(prefixes))
	}
	return keys, nil
}

// fitTo pads the vocabulary to the model's size. Like the converter, it drops the added tokens
// of SentencePiece that are beyond it, as Gemma 3's for images is in the models without vision.
func (t *original) fitTo(size int64) (*tokenfile.Texts, error) {
	if size < 0 || size > tokenfile.MaxTokens {
		return nil, fmt.Errorf("the model's %d tokens are more than the limit of %d", size, tokenfile.MaxTokens)
	}
	count := cmp.Or(int(size), len(t.texts))
	for id := count; id < len(t.texts); id++ {
		if t.has(id) && (t.model == byteLevelModel || !isAdded(t.kinds[id])) {
			return nil, fmt.Errorf("the tokenizer's %.100q has the id %d, but the model has only %d tokens",
				t.texts[id], id, count)
		}
		delete(t.ids, t.texts[id])
	}
	return t.fit(count)
}

// pipeline returns how llama.cpp is to split text.
func (t *original) pipeline(s special, style Style) (pipeline, error) {
	switch {
	case t.model == sentencePieceModel:
		return pipeline{name: "default", addsBOS: true}, nil
	case t.merges.Len() == 0:
		return pipeline{}, errors.New("the tokenizer has no merges, which llama.cpp needs")
	case t.model == gemma4Model && t.prefixesSpace:
		return pipeline{}, errors.New("the tokenizer puts a space before a text, which llama.cpp cannot for Gemma 4")
	case t.model == gemma4Model:
		return pipeline{}, nil
	case t.config["add_prefix_space"] == true && (t.stages == nil || t.class() == "GPT2Tokenizer"):
		return pipeline{}, errors.New(configName + " has add_prefix_space, which llama.cpp lacks for a byte-level BPE")
	}
	alike, err := pipelinesLike(t.splits, t.ignoresMerges)
	if err != nil {
		return pipeline{}, fmt.Errorf("%s: %w", jsonName, err)
	}
	if i := slices.IndexFunc(alike, func(p pipeline) bool { return p.name == "glm4" }); i >= 0 && style == GLM {
		return alike[i], nil
	}
	var first []int
	if id, ok := s.ids["bos"]; ok && (s.adds["bos"] || t.config["add_bos_token"] == true) {
		first = []int{id}
	}
	return t.choosePipeline(alike, first), nil
}

// settleFirstToken says whether a text gets one, where the files leave that to a default that is wrong.
func (t *original) settleFirstToken(s special, p pipeline, m Model) {
	const starCoderTokens = 49152 // the converter takes these for Granite's
	_, isSettled := s.adds["bos"]
	switch {
	case t.model == gemma4Model:
		s.adds["bos"] = true
	case !isSettled && (p.addsBOS && t.stages != nil || m.Style == Llama && m.Size == starCoderTokens):
		s.adds["bos"] = false
	}
}

// spacePrefix returns the value for add_space_prefix, and whether that key is wanted.
func (t *original) spacePrefix(style Style) (prefixes, isWritten bool) {
	prefixes, isConfigured := t.config["add_prefix_space"].(bool)
	switch {
	case t.model == byteLevelModel:
		return false, isConfigured && style == Llama
	case style == Gemma || style == Gemma4:
		return t.stages != nil && t.prefixesSpace, true
	case !isConfigured || t.isAsSaved():
		prefixes = t.prefixesSpace
	}
	return prefixes, !prefixes || isConfigured && style == Llama
}
