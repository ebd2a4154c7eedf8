package tokenizer

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/transform/hf/internal/tokenfile"
)

const configName = "tokenizer_config.json"

// ErrAbsent means that a checkpoint has no files of a tokenizer.
var ErrAbsent = errors.New("there is no tokenizer.json, tokenizer.model or vocab.json beside the weights")

// An original is the tokenizer of a checkpoint.
type original struct {
	// config is tokenizer_config.json, and modelConfig config.json.
	config, modelConfig hfconfig.Settings
	// model is the value for tokenizer.ggml.model.
	model string
	vocabulary
	merges tokenfile.Texts
	// hasOwnScores is set where the vocabulary is that of a tokenizer.model.
	hasOwnScores bool
	// reserved is the number of control tokens after the vocabulary that no file has to name.
	reserved int
	// added has the added tokens of all files, by id.
	added map[int]addedToken

	// stages is nil without a tokenizer.json, from which listed and frame come too.
	stages *stages
	listed []addedToken
	frame  frame

	splits                         []string
	ignoresMerges, hasByteFallback bool
	composes, prefixesSpace        bool
	prependScheme                  string
}

// read finds the vocabulary in the files that transformers would take it from.
func (t *original) read(files *folder, style Style) {
	t.config = files.settings(configName)
	t.modelConfig = files.settings(hfconfig.Name)
	for _, key := range []string{"split_special_tokens", "do_lower_case"} {
		if t.config[key] == true {
			files.fail(configName, fmt.Errorf("GGUF has no key for its %s", key))
		}
	}
	switch {
	case files.parse(jsonName, t.readTokenizerJSON):
		files.fail(jsonName, t.readStages(style))
		if t.model == sentencePieceModel {
			t.readSentencePiece(files)
		}
	case style != Gemma4 && t.readSentencePiece(files):
	case t.readVocabularyAndMerges(files):
	case t.readTiktoken(files):
	case files.has("tekken.json"):
		files.fail("tekken.json", errors.New("it has no chat template and is not converted: "+
			"add the tokenizer.json and the template that transformers has for this model"))
	case files.has(sentencePieceName):
		files.fail(jsonName, errors.New("it is missing, and Gemma 4's "+sentencePieceName+" is not converted"))
	case files.err == nil:
		files.err = ErrAbsent
	}
	if files.err == nil {
		files.fail("the vocabulary", t.index())
	}
}

func (t *original) readStages(style Style) (err error) {
	t.frame, err = t.stages.frame()
	if err != nil {
		return err
	}
	if t.stages.isByteLevel() {
		t.model = byteLevelModel
		err := t.readByteLevel(t.stages)
		// Some of Mistral's files have Llama 3's pattern by mistake, which this has transformers replace.
		isMistral := strings.HasPrefix(t.modelConfig.String("model_type"), "mistral")
		if t.config["fix_mistral_regex"] == true && isMistral && slices.Equal(t.splits, llama3Splits) {
			t.splits = tekkenSplits
		}
		return err
	}
	if err := t.readSpaceMarks(t.stages); err != nil {
		return err
	}
	t.model = sentencePieceModel
	if style == Gemma4 {
		t.model = gemma4Model
	}
	if !t.hasByteFallback || t.ignoresMerges {
		return errors.New("llama.cpp has such a BPE only with byte_fallback and without ignore_merges")
	}
	for id, text := range t.texts {
		if isByte(text) {
			t.kinds[id] = byteToken
		}
	}
	return nil
}

// readSentencePiece takes the vocabulary of tokenizer.model, unless tokenizer.json has outgrown it.
func (t *original) readSentencePiece(files *folder) bool {
	file, found := files.bytes(sentencePieceName, maxFileBytes)
	if !found {
		return false
	}
	pieces, prefixesSpace, err := parseSentencePiece(file)
	files.fail(sentencePieceName, err)
	if err != nil || t.hasOrdinaryTokenFrom(len(pieces.texts)) {
		return false
	}
	if t.stages == nil {
		t.prefixesSpace = prefixesSpace
	}
	t.model, t.vocabulary, t.hasOwnScores, t.merges = sentencePieceModel, pieces, true, tokenfile.Texts{}
	for id, k := range t.kinds {
		switch {
		case k != userToken:
		case t.stages != nil: // which lists the tokens that are matched whole
			t.kinds[id] = normalToken
		default:
			t.texts[id] = unmarkSpaces(t.texts[id])
		}
	}
	return true
}

// hasOrdinaryTokenFrom reports whether any id from first on has a token that is not an added one.
func (t *original) hasOrdinaryTokenFrom(first int) bool {
	later := slices.Clone(t.texts[min(first, len(t.texts)):])
	for _, token := range t.listed {
		if token.ID >= first && t.has(token.ID) {
			later[token.ID-first] = ""
		}
	}
	return slices.ContainsFunc(later, func(text string) bool { return text != "" })
}

// class returns the tokenizer's class in transformers, or "".
func (t *original) class() string {
	for _, config := range []hfconfig.Settings{t.config, t.modelConfig} {
		if name := config.String("tokenizer_class"); name != "" {
			return strings.TrimSuffix(name, "Fast")
		}
	}
	switch t.modelConfig.String("model_type") {
	case "gpt2":
		return "GPT2Tokenizer"
	case "qwen2", "qwen3":
		return "Qwen2Tokenizer"
	}
	return ""
}

// isAsSaved reports whether transformers takes tokenizer.json as it is, whatever the settings say.
func (t *original) isAsSaved() bool {
	return t.stages != nil && (t.class() == "PreTrainedTokenizer" || t.class() == "TokenizersBackend")
}

// readVocabularyAndMerges reads GPT-2's two files, with which only the class says how text is split.
func (t *original) readVocabularyAndMerges(files *folder) bool {
	const vocabularyName, mergesName = "vocab.json", "merges.txt"
	if !files.parse(vocabularyName, t.readVocabulary) {
		return false
	}
	t.model = byteLevelModel
	switch class := t.class(); class {
	case "GPT2Tokenizer":
		t.splits = gpt2Splits
	case "Qwen2Tokenizer":
		t.splits, t.composes = qwen2Splits, true
	default:
		files.fail(vocabularyName, fmt.Errorf("how the class %.100q splits text is not known", class))
	}
	found := files.streamLines(mergesName, func(line []byte) error {
		if t.merges.Len() == 0 && bytes.HasPrefix(line, []byte("#version")) {
			return nil
		}
		if !utf8.Valid(line) {
			return errors.New("it is not UTF-8")
		}
		return t.merges.Add(string(line))
	})
	files.fail(mergesName, t.checkMerges())
	if !found {
		files.fail(mergesName, errors.New("it is missing"))
	}
	return true
}
