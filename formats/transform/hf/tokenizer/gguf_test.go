package tokenizer_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/transform/hf/tokenizer"
	"modelfs/internal/modeltest"
)

var (
	forms = []string{"added_pieces", "pieces_as_json", "template_files", "last_token", "two_files"}
	// formsModel is the model for which the converter recorded their keys.
	formsModel = tokenizer.Model{Size: 304, Style: tokenizer.Llama}
)

func plain(t testing.TB, keys meta.Map) object {
	fields := object{}
	for key, value := range keys.All() {
		fields[key] = parse(t, fmt.Appendf(nil, `{"v": %s}`, must(value.AppendJSON(nil))))["v"]
	}
	return fields
}

func TestFormsGetTheConvertersKeys(t *testing.T) {
	for _, form := range forms {
		want := parse(t, modeltest.ReadFile(t, "testdata/"+form+".json"))
		model := formsModel
		if form == "pieces_as_json" { // here the converter neither pads nor scores
			model.Size = 0
		}
		got := plain(t, must(tokenizer.ToGGUF(folderAt(t, "testdata/"+form), model)))
		if form == "pieces_as_json" {
			got[prefix+"scores"] = want[prefix+"scores"]
		}
		both := maps.Clone(got)
		maps.Copy(both, want)
		for key := range both {
			if !reflect.DeepEqual(got[key], want[key]) {
				t.Errorf("%s: %s is %v, want %v", form, key, got[key], want[key])
			}
		}
	}
}

// A change makes another checkpoint of a fixture.
type change func(files source.Memory)

func without(name string) change { return func(files source.Memory) { delete(files, name) } }

func renaming(old, name string) change {
	return func(files source.Memory) {
		files[name] = files[old]
		delete(files, old)
	}
}

func writing(name, text string) change {
	return func(files source.Memory) { files[name] = []byte(text) }
}

func replacing(name, old, with string) change {
	return func(files source.Memory) {
		if !bytes.Contains(files[name], []byte(old)) {
			panic(name + " lacks " + old)
		}
		files[name] = bytes.Replace(files[name], []byte(old), []byte(with), 1)
	}
}

func setting(name, key, value string) change {
	return func(files source.Memory) {
		fields := map[string]json.RawMessage{}
		_ = json.Unmarshal(files[name], &fields)
		fields[key] = json.RawMessage(value)
		files[name] = must(json.Marshal(fields))
	}
}

func appending(name, text string) change {
	return func(files source.Memory) { files[name] = append(files[name], text...) }
}

func halving(name string) change {
	return func(files source.Memory) { files[name] = files[name][:len(files[name])/2] }
}

func changed(t testing.TB, form string, changes ...change) source.Memory {
	files := folderAt(t, "testdata/"+form)
	for _, each := range changes {
		each(files)
	}
	return files
}

const (
	jsonFile   = "tokenizer.json"
	configFile = "tokenizer_config.json"
	modelFile  = "tokenizer.model"
)

func TestRefusals(t *testing.T) {
	const bpe, pieces, asJSON, twoFiles = "template_files", "added_pieces", "pieces_as_json", "two_files"
	twoFirst := `{"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "a"}}, {"SpecialToken": {"id": "b"}},
		{"Sequence": {"id": "A"}}]}`
	otherFirst := `{"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<think>"}}, {"Sequence": {}}]}`
	for _, c := range []struct {
		form   string
		change change
		want   string
	}{
		{bpe, setting(jsonFile, "normalizer", `{"type": "Lowercase"}`), "Lowercase"},
		{bpe, setting(jsonFile, "post_processor", `{"type": "RobertaProcessing"}`), "RobertaProcessing"},
		{bpe, setting(jsonFile, "post_processor", twoFirst), "post-processor"},
		{bpe, setting(jsonFile, "post_processor", otherFirst), `starts a text with "<think>"`},
		{bpe, setting(jsonFile, "pre_tokenizer", `{"type": "ByteLevel", "add_prefix_space": true}`), "prefix_space"},
		{bpe, setting(jsonFile, "pre_tokenizer", `null`), "normalizer"},
		{bpe, setting(jsonFile, "model", `{"type": "WordPiece"}`), "WordPiece"},
		{bpe, setting(jsonFile, "future", `1`), `"future" is not known`},
		{bpe, replacing(jsonFile, `p{N}|`, `p{N}+|`), "no known pre-tokenizer"},
		{bpe, replacing(jsonFile, `"Isolated"`, `"Contiguous"`), "Contiguous"},
		{bpe, replacing(jsonFile, `"ignore_merges": false`, `"ignore_merges": true`), "ignore_merges"},
		{bpe, replacing(jsonFile, `"dropout": null`, `"dropout": 0.1`), "dropout"},
		{bpe, replacing(jsonFile, `"lstrip": false`, `"lstrip": true`), "lstrip"},
		{bpe, replacing(jsonFile, `"#": 2`, `"#": 1`), "both have the id 1"},
		{bpe, replacing(jsonFile, `"#": 2`, `"!": 2`), `tokens 0 and 2 are both "!"`},
		{bpe, replacing(jsonFile, `"#": 2`, `"#": 304`), "the model has only 304"},
		{bpe, replacing(jsonFile, `"#": 2`, `"#": 9999999`), "limit of 2097152"},
		{bpe, replacing(jsonFile, `"#": 2`, `"[PAD300]": 2`), `both "[PAD300]"`},
		{bpe, replacing(jsonFile, `"#": 2`, `"`+strings.Repeat("#", 4097)+`": 2`), "limit of 4096"},
		{bpe, replacing(jsonFile, `"id": 272`, `"id": 5`), "which is that of"},
		{bpe, replacing(jsonFile, `"merges": [`, `"merges": [["a b", "c"], `), "not two tokens"},
		{bpe, halving(jsonFile), "tokenizer.json: "},
		{bpe, appending(jsonFile, "{}"), "more follows"},
		{bpe, writing(jsonFile, ""), "unexpected EOF"},
		{bpe, writing(jsonFile, "version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"},
		{bpe, halving(configFile), "tokenizer_config.json: "},
		{bpe, setting(configFile, "added_tokens_decoder", `{"272": {"content": "x"}}`), `token 272 is "x"`},
		{bpe, writing("chat_template.jinja", "\xff"), "not UTF-8"},
		{bpe, setting(configFile, "split_special_tokens", `true`), "split_special_tokens"},
		{"last_token", replacing(jsonFile, `"ids": [272]`, `"ids": [7]`), "not that token's id"},
		{pieces, setting(configFile, "chat_template", `7`), "chat_template"},
		{pieces, halving(modelFile), "tokenizer.model: "},
		{pieces, appending(modelFile, "\x12\x02\x18\x01"), "not a BPE"},
		{pieces, appending(modelFile, "\x1a\x03\x12\x01x"), "normalizer"},
		{asJSON, replacing(jsonFile, `"split": false`, `"split": true`), "Metaspace"},
		{asJSON, replacing(jsonFile, `"byte_fallback": true`, `"byte_fallback": false`), "byte_fallback"},
		{asJSON, replacing(jsonFile, `"merges": [`, `"merges": [["q", "q"], `), "makes no token"},
		{bpe, renaming(jsonFile, "tekken.json"), "tekken.json"},
		{bpe, replacing(jsonFile, `"single_word": false`, `"single_word": true`), "single_word"},
		{twoFiles, without("merges.txt"), "merges.txt: it is missing"},
		{twoFiles, setting(configFile, "tokenizer_class", `"CLIPTokenizer"`), "CLIPTokenizer"},
		{twoFiles, setting(configFile, "add_prefix_space", `true`), "add_prefix_space"},
	} {
		_, err := tokenizer.ToGGUF(changed(t, c.form, c.change), formsModel)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.form, err, c.want)
		}
	}
}

func TestNormalizedTokenGetsTheSpaceBeforeAText(t *testing.T) {
	files := changed(t, "pieces_as_json", setting(jsonFile, "pre_tokenizer", "null"),
		setting(jsonFile, "normalizer", `{"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
			{"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]}`),
		setting(jsonFile, "added_tokens", `[{"id": 300, "content": "new", "normalized": true}]`))
	for class, want := range map[string]string{"TokenizersBackend": "only after a space", "LlamaTokenizer": "<nil>"} {
		setting(configFile, "tokenizer_class", `"`+class+`"`)(files)
		if _, err := tokenizer.ToGGUF(files, formsModel); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", class, err, want)
		}
	}
}

func TestAbsentTokenizer(t *testing.T) {
	_, err := tokenizer.ToGGUF(changed(t, "last_token", without(jsonFile)), formsModel)
	if !errors.Is(err, tokenizer.ErrAbsent) {
		t.Errorf("got %v", err)
	}
}

func TestFilesFromAnEditorGiveTheSameKeys(t *testing.T) {
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	for _, form := range forms {
		clean := changed(t, form)
		marked, wide := maps.Clone(clean), maps.Clone(clean)
		for name, text := range clean {
			if name != modelFile {
				marked[name], wide[name] = append([]byte("\ufeff"), text...), must(utf16.NewEncoder().Bytes(text))
			}
		}
		for _, saved := range []source.Memory{marked, wide} {
			keys := differingKeys(must(tokenizer.ToGGUF(saved, formsModel)), must(tokenizer.ToGGUF(clean, formsModel)))
			if keys != nil {
				t.Errorf("%s: %v differ", form, keys)
			}
		}
	}
}

// In these the converter's keys would make llama.cpp choose other ids than transformers.
func TestWhatTheConverterLoses(t *testing.T) {
	pieces := changed(t, "added_pieces")[modelFile]
	unframed := setting(jsonFile, "post_processor", "null")
	withModel := writing(modelFile, string(pieces))
	for _, c := range []struct {
		name  string
		files source.Memory
		key   string
		want  any
	}{
		{
			"a last token that only the settings name",
			changed(t, "added_pieces", setting(configFile, "eos_token", `"<|im_end|>"`)), "eos_token_id", 300.0,
		},
		{"no first token", changed(t, "pieces_as_json", unframed), "add_bos_token", false},
		{
			"no space before a text", // add_dummy_prefix
			source.Memory{modelFile: []byte(string(pieces) + "\x1a\x02\x18\x00")}, "add_space_prefix", false,
		},
		{
			"a setting that the class ignores",
			changed(t, "last_token", unframed, setting(configFile, "add_bos_token", "true")),
			"add_bos_token", false,
		},
		{"a tokenizer.model that is left over", changed(t, "last_token", withModel), "model", "gpt2"},
	} {
		if got := plain(t, must(tokenizer.ToGGUF(c.files, formsModel)))[prefix+c.key]; got != c.want {
			t.Errorf("%s: %s is %v, want %v", c.name, c.key, got, c.want)
		}
	}
	for name, each := range map[string]change{
		"added":    replacing(jsonFile, `"added_tokens": [`, `"added_tokens": [{"id": 300, "content": "new"}, `),
		"ordinary": replacing(jsonFile, `"vocab": {`, `"vocab": {"new": 300, `),
	} {
		keys := plain(t, must(tokenizer.ToGGUF(changed(t, "pieces_as_json", withModel, each), formsModel)))
		if got := keys[prefix+"tokens"].([]any)[300]; got != "new" {
			t.Errorf("an %s token that tokenizer.model lacks is %v", name, got)
		}
	}
}

// llama.cpp's src/llama-vocab.cpp stops at eos, eot, eom and some texts, of which <|im_end|> is one.
func TestEveryTokenThatEndsAnAnswerIsRecorded(t *testing.T) {
	added := setting(configFile, "added_tokens_decoder", `{"300": {"content": "<|im_end|>"},
		"301": {"content": "<a>"}, "302": {"content": "<b>"}, "303": {"content": "<c>"}}`)
	for ids, want := range map[string]string{
		"2": "<nil> <nil>", "[2, 300, 280, 999]": "<nil> <nil>", "301": "301 <nil>", "[302, 2, 302, 301]": "302 301",
		"[301, 302, 303]": `ends an answer at "<c>" too`,
	} {
		stops := writing("generation_config.json", `{"eos_token_id": `+ids+`}`)
		files := changed(t, "added_pieces", without("added_tokens.json"), added, stops)
		keys, err := tokenizer.ToGGUF(files, formsModel)
		got := fmt.Sprintln(plain(t, keys)[prefix+"eom_token_id"], plain(t, keys)[prefix+"eot_token_id"], err)
		if got != want+" <nil>\n" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %s, want %s", ids, got, want)
		}
	}
}

// transformers' GenerationMixin takes config.json for a generation_config.json that is absent.
func TestStopsOfConfigCountWithoutAGenerationConfig(t *testing.T) {
	files := changed(t, "added_pieces", without("added_tokens.json"), without("generation_config.json"),
		setting(configFile, "added_tokens_decoder", `{"300": {"content": "<a>"}}`),
		writing("config.json", `{"eos_token_id": [2, 300]}`))
	for _, want := range []string{"300", "<nil>"} {
		keys, err := tokenizer.ToGGUF(files, formsModel)
		if got := fmt.Sprint(plain(t, keys)[prefix+"eom_token_id"]); err != nil || got != want {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
		writing("generation_config.json", "{}")(files)
	}
}

// transformers' GenerationConfig.from_model_config looks in the text model's settings for what the outer ones lack.
func TestStopsOfATextConfigCount(t *testing.T) {
	for config, want := range map[string]string{
		`{"text_config": {"eos_token_id": [2, 300]}}`:                    "300",
		`{"eos_token_id": 2, "text_config": {"eos_token_id": [2, 300]}}`: "<nil>",
	} {
		files := changed(t, "added_pieces", without("added_tokens.json"), without("generation_config.json"),
			setting(configFile, "added_tokens_decoder", `{"300": {"content": "<a>"}}`), writing("config.json", config))
		keys, err := tokenizer.ToGGUF(files, formsModel)
		if got := fmt.Sprint(plain(t, keys)[prefix+"eom_token_id"]); err != nil || got != want {
			t.Errorf("%s: got %s, %v, want %s", config, got, err, want)
		}
	}
}

func TestGGUFsDisagreeIfTheyStopAtOtherTokens(t *testing.T) {
	with := func(stops map[string]uint32) (keys meta.Map) {
		keys.Set(prefix+"tokens", meta.SliceOf([]string{"<e>", "<a>", "<b>", "<|im_end|>"}))
		keys.Set(prefix+"eos_token_id", meta.Of(uint32(0)))
		for role, id := range stops {
			keys.Set(prefix+role+"_token_id", meta.Of(id))
		}
		return keys
	}
	for _, c := range []struct {
		a, b   map[string]uint32
		agrees bool
	}{
		{map[string]uint32{"eom": 1}, nil, false},
		{map[string]uint32{"eot": 1}, nil, false},
		{map[string]uint32{"eot": 99}, nil, false},
		{map[string]uint32{"eom": 1}, map[string]uint32{"eom": 2}, false},
		{map[string]uint32{"eom": 1}, map[string]uint32{"eot": 1}, true},
		{map[string]uint32{"eot": 0}, nil, true},
		{map[string]uint32{"eot": 3}, nil, true},
	} {
		there := must(tokenizer.Disagreements(with(c.a), with(c.b)))
		back := must(tokenizer.Disagreements(with(c.b), with(c.a)))
		if (there == nil) != c.agrees || (back == nil) != c.agrees {
			t.Errorf("%v: got %v and %v", c, there, back)
		}
	}
}

func TestMistralsPatternIsFixedOnRequest(t *testing.T) {
	files, _ := family(t, "llama3")
	setting("config.json", "model_type", `"mistral3"`)(files)
	for request, want := range map[string]string{"false": "llama-bpe", "true": "tekken"} {
		setting(configFile, "fix_mistral_regex", request)(files)
		if got := must(tokenizer.ToGGUF(files, tokenizer.Model{})).Text(prefix + "pre"); got != want {
			t.Errorf("%s: got %s, want %s", request, got, want)
		}
	}
}

func TestPiecesMaySwapNames(t *testing.T) {
	swap := setting(configFile, "added_tokens_decoder", `{"1": {"content": "</s>"}, "2": {"content": "<s>"}}`)
	tokens := plain(t, must(tokenizer.ToGGUF(changed(t, "added_pieces", swap), formsModel)))[prefix+"tokens"].([]any)
	if !slices.Equal(tokens[1:3], []any{"</s>", "<s>"}) {
		t.Errorf("got %v", tokens[:3])
	}
}

// kimi returns a tiktoken.model, and code that has the pattern of a GGUF's tokenizer.
func kimi(t testing.TB) source.Memory {
	var ranks []byte
	for rank, token := range []string{"a", "b", " ", "ab", " a", " ab", "bbb"} {
		ranks = fmt.Appendf(ranks, "%s %d\n", base64.StdEncoding.EncodeToString([]byte(token)), rank)
	}
	stages := parse(t, filesOf(t, converted(t, "gpt2"), set(prefix+"pre", "kimi-k2"))[jsonFile])
	pattern := stages["pre_tokenizer"].(object)["pretokenizers"].([]any)[0].(object)["pattern"].(object)["Regex"]
	return source.Memory{
		"tiktoken.model":       ranks,
		"tokenization_kimi.py": fmt.Appendf(nil, `pat_str = "|".join([r"""%s"""])`, pattern),
		configFile:             []byte(`{"added_tokens_decoder": {"8": {"content": "[EOS]"}}, "eos_token": "[EOS]"}`),
	}
}

func TestTiktoken(t *testing.T) {
	files := kimi(t)
	keys := plain(t, must(tokenizer.ToGGUF(files, tokenizer.Model{})))
	tokens := keys[prefix+"tokens"].([]any)
	if !slices.Equal(keys[prefix+"merges"].([]any), []any{"a b", "Ġ a", "Ġ ab"}) || keys[prefix+"pre"] != "kimi-k2" ||
		!slices.Equal(tokens[6:9], []any{"bbb", "<|reserved_token_7|>", "[EOS]"}) ||
		keys[prefix+"eos_token_id"] != 8.0 {
		t.Errorf("got %v", keys)
	}
	replacing("tokenization_kimi.py", "{1,3}", "")(files)
	if _, err := tokenizer.ToGGUF(files, tokenizer.Model{}); err == nil {
		t.Error("another pattern is accepted")
	}
}

// fuzzFile changes one file of a checkpoint. Whatever is accepted must be fit for llama.cpp, and for Files.
func fuzzFile(f *testing.F, name string, folders ...source.Memory) {
	for i, files := range folders {
		f.Add(files[name], uint8(i), uint8(i))
	}
	f.Fuzz(func(t *testing.T, contents []byte, folder, style uint8) {
		files := maps.Clone(folders[int(folder)%len(folders)])
		files[name] = contents
		keys, err := tokenizer.ToGGUF(files, tokenizer.Model{Size: 304, Style: tokenizer.Style(style % 6)})
		if err != nil {
			return
		}
		texts := map[string]bool{}
		for _, token := range must(list(keys, "tokens").Page(0)) {
			text, _ := token.Text()
			texts[text] = true
		}
		if len(texts) != 304 || texts[""] || list(keys, "token_type").Len() != 304 {
			t.Errorf("there are %d different tokens", len(texts))
		}
		if file := filesOf(t, keys)[jsonFile]; file != nil && !json.Valid(file) {
			t.Errorf("not JSON: %s", file)
		}
	})
}

func FuzzTokenizerJSON(f *testing.F) {
	fuzzFile(f, jsonFile, changed(f, "template_files"), changed(f, "pieces_as_json"), changed(f, "last_token"))
}

func FuzzTokenizerConfig(f *testing.F) {
	fuzzFile(f, configFile, changed(f, "added_pieces"), changed(f, "last_token"), changed(f, "two_files"), kimi(f))
}

func FuzzSentencePiece(f *testing.F) { fuzzFile(f, modelFile, changed(f, "added_pieces")) }

func FuzzMergesText(f *testing.F) { fuzzFile(f, "merges.txt", changed(f, "two_files")) }

func FuzzTiktoken(f *testing.F) { fuzzFile(f, "tiktoken.model", kimi(f)) }
