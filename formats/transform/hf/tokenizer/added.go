package tokenizer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/internal/hfconfig"
)

const legacyName = "added_tokens.json"

// An addedToken is matched in the text before that is split.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"`
	RightStrip bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	// file is the one that it was taken from.
	file string
}

// UnmarshalJSONFrom reads an entry of tokenizer.json. One without an id gets one that is refused.
func (a *addedToken) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	type fields addedToken
	*a = addedToken{ID: -1, file: jsonName}
	return json.UnmarshalDecode(dec, (*fields)(a))
}

// addedTokens returns those of added_tokens.json, tokenizer_config.json and tokenizer.json.
func (t *original) addedTokens(files *folder) map[int]addedToken {
	all := map[int]addedToken{}
	decoder := t.config.Object("added_tokens_decoder")
	if t.hasOwnScores || decoder == nil {
		legacy := files.settings(legacyName)
		for _, text := range slices.Sorted(maps.Keys(legacy)) {
			id, ok := wholeNumber(legacy[text])
			if !ok {
				files.fail(legacyName, fmt.Errorf("token %.100q has no valid id", text))
			}
			all[id] = addedToken{ID: id, Content: text, file: legacyName}
		}
	}
	for _, token := range t.listed {
		all[token.ID] = token
	}
	for _, key := range slices.Sorted(maps.Keys(decoder)) {
		id, err := strconv.Atoi(key)
		if err != nil {
			files.fail(configName, fmt.Errorf("an added token has %.100q for an id", key))
		}
		fields := decoder.Object(key)
		if other := all[id]; other.file == jsonName && other.Content != fields.String("content") {
			files.fail(configName, fmt.Errorf("token %d is %.100q, but %.100q in %s",
				id, fields.String("content"), other.Content, jsonName))
		}
		all[id] = addedToken{
			ID: id, Content: fields.String("content"), Special: fields["special"] == true,
			SingleWord: fields["single_word"] == true, Normalized: fields["normalized"] == true, file: configName,
			LeftStrip: fields["lstrip"] == true, RightStrip: fields["rstrip"] == true,
		}
	}
	return all
}

func wholeNumber(value any) (int, bool) {
	number, ok := value.(float64)
	return int(number), ok && 0 <= number && number < 1<<31 && number == float64(int(number))
}

// contentOf returns the text of a token that a setting gives as a string or as an object.
func contentOf(value any) string {
	if fields, ok := value.(object); ok {
		value = fields["content"]
	}
	text, _ := value.(string)
	return text
}

// namedTokens returns the tokens that transformers makes special since a setting names them.
func (t *original) namedTokens(files *folder) (texts []string) {
	config := hfconfig.Settings{}
	if t.stages == nil && t.model == byteLevelModel && t.reserved == 0 {
		config["eos_token"] = "<|endoftext|>" // the default of both classes that read vocab.json
	}
	maps.Copy(config, t.config)
	if !t.config.Has("added_tokens_decoder") {
		maps.Copy(config, files.settings("special_tokens_map.json"))
	}
	for _, role := range []string{"bos", "eos", "unk", "sep", "pad", "cls", "mask"} {
		texts = append(texts, contentOf(config[role+"_token"]))
	}
	for _, key := range slices.Sorted(maps.Keys(config)) {
		switch {
		case strings.HasSuffix(key, "_token"):
			texts = append(texts, contentOf(config[key]))
		case key == "additional_special_tokens" || key == "extra_special_tokens":
			list, _ := config[key].([]any)
			for _, name := range slices.Sorted(maps.Keys(config.Object(key))) {
				list = append(list, config.Object(key)[name])
			}
			for _, value := range list {
				texts = append(texts, contentOf(value))
			}
		}
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// looksSpecial is the converter's test for control tokens that their models do not mark as such.
func looksSpecial(text string) bool {
	isBetween := func(start, end string) bool { return strings.HasPrefix(text, start) && strings.HasSuffix(text, end) }
	return isBetween("<|", "|>") || isBetween("<｜", "｜>") || isBetween("<unused", ">") ||
		text == "<pad>" || text == "<mask>" || text == "<2mass>" || text == "[@BOS@]"
}

// gemma4Visible are control tokens that llama.cpp's chat parser has to see in the output.
var gemma4Visible = []string{
	"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|tool_response>", "<tool_response|>", `<|"|>`,
}

// addTokens puts the added tokens into the vocabulary.
func (t *original) addTokens(files *folder, style Style) error {
	all := t.addedTokens(files)
	for id := len(t.texts); id < len(t.texts)+t.reserved; id++ {
		text := cmp.Or(all[id].Content, fmt.Sprintf("<|reserved_token_%d|>", id))
		all[id] = addedToken{ID: id, Content: text, Special: true}
	}
	t.added = all
	ids := slices.Sorted(maps.Keys(all))
	for _, id := range ids {
		if err := t.checkAdded(all[id]); err != nil {
			return err
		}
		if t.has(id) && t.texts[id] != all[id].Content { // a piece is renamed, and its name may move to another
			delete(t.ids, t.texts[id])
			t.texts[id] = ""
		}
	}
	for _, id := range ids {
		if err := t.addToken(all[id], style); err != nil {
			return err
		}
	}
	for _, text := range t.namedTokens(files) {
		if err := t.addNamed(text); err != nil {
			return err
		}
	}
	for _, text := range gemma4Visible {
		if id, ok := t.ids[text]; ok && t.model == gemma4Model {
			t.kinds[id] = userToken
		}
	}
	return nil
}

func (t *original) addToken(token addedToken, style Style) error {
	isPiece := t.hasOwnScores && t.has(token.ID) && isAdded(t.kinds[token.ID])
	if isPiece && token.file != configName && style != Phi3 {
		return nil
	}
	goesByLook := t.model == byteLevelModel || style == Gemma ||
		t.hasOwnScores && token.file == configName && style != Phi3
	switch {
	case token.Special || goesByLook && looksSpecial(token.Content):
		return t.put(token.ID, token.Content, controlToken, addedScore)
	case style == Phi3 && t.model != byteLevelModel:
		return t.put(token.ID, token.Content, userToken, addedScore)
	}
	return t.put(token.ID, unmarkSpaces(token.Content), userToken, addedScore)
}

// unmarkSpaces spells a user's token for llama.cpp, which matches it before it marks spaces.
func unmarkSpaces(text string) string { return strings.ReplaceAll(text, spaceMark, " ") }

func (t *original) checkAdded(token addedToken) error {
	if !t.hasOwnScores && t.has(token.ID) && t.texts[token.ID] != token.Content {
		return fmt.Errorf("the added token %.100q has the id %d, which is that of %.100q",
			token.Content, token.ID, t.texts[token.ID])
	}
	return nil
}

// addNamed makes a token special. Like transformers, it gives a new one the next id.
func (t *original) addNamed(text string) error {
	id, exists := t.ids[text]
	if !exists {
		id, exists = t.ids[unmarkSpaces(text)]
		exists = exists && t.kinds[id] == userToken
	}
	switch {
	case !exists:
		return t.put(len(t.texts), text, controlToken, addedScore)
	case t.kinds[id] == normalToken || t.added[int(id)].file == legacyName && !t.hasOwnScores:
		t.kinds[id] = controlToken
	}
	return nil
}
