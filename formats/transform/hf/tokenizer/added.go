package tokenizer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/internal/hfconfig"
)

// An addedToken is matched in the text before that is split.
type addedToken struct {
	ID         int    `json:"id"`
	Content    string `json:"content"`
	Special    bool   `json:"special"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"`
	RightStrip bool   `json:"rstrip"`
}

// addedTokens returns those of added_tokens.json, tokenizer_config.json and tokenizer.json by id,
// and the subset that the converter reads beside a tokenizer.model.
func (t *original) addedTokens(files *folder) (all, configured map[int]addedToken) {
	const legacyName = "added_tokens.json"
	all, configured = map[int]addedToken{}, map[int]addedToken{}
	decoder := t.config.Object("added_tokens_decoder")
	if t.hasOwnScores || decoder == nil {
		legacy := files.settings(legacyName)
		for _, text := range slices.Sorted(maps.Keys(legacy)) {
			id, ok := wholeNumber(legacy[text])
			if !ok {
				files.fail(legacyName, fmt.Errorf("token %.100q has no valid id", text))
			}
			all[id] = addedToken{ID: id, Content: text}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(decoder)) {
		id, err := strconv.Atoi(key)
		if err != nil {
			files.fail(configName, fmt.Errorf("an added token has %.100q for an id", key))
		}
		fields := decoder.Object(key)
		configured[id] = addedToken{
			ID: id, Content: fields.String("content"), Special: fields["special"] == true,
			SingleWord: fields["single_word"] == true,
			LeftStrip:  fields["lstrip"] == true, RightStrip: fields["rstrip"] == true,
		}
	}
	for _, token := range t.listed {
		if other, ok := configured[token.ID]; ok && other.Content != token.Content {
			files.fail(configName, fmt.Errorf("token %d is %.100q, but %.100q in %s",
				token.ID, other.Content, token.Content, jsonName))
		}
		all[token.ID] = token
	}
	maps.Copy(all, configured)
	return all, configured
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
	all, configured := t.addedTokens(files)
	for id := len(t.texts); id < len(t.texts)+t.reserved; id++ {
		text := cmp.Or(all[id].Content, fmt.Sprintf("<|reserved_token_%d|>", id))
		all[id] = addedToken{ID: id, Content: text, Special: true}
	}
	for _, id := range slices.Sorted(maps.Keys(all)) {
		token := all[id]
		if err := t.checkAdded(token, style); err != nil {
			return err
		}
		_, isConfigured := configured[id]
		isKept := t.hasOwnScores && t.has(id) && isAdded(t.kinds[id]) && t.texts[id] == token.Content
		if isKept && !isConfigured && style != Phi3 {
			continue
		}
		goesByLook := t.model == byteLevelModel || style == Gemma || isConfigured && t.hasOwnScores && style != Phi3
		text, k := token.Content, controlToken
		if !token.Special && (!goesByLook || !looksSpecial(text)) {
			k = userToken
			if style != Phi3 || t.model == byteLevelModel {
				text = strings.ReplaceAll(text, spaceMark, " ") // llama.cpp matches it before it marks spaces
			}
		}
		if err := t.put(id, text, k, addedScore); err != nil {
			return err
		}
	}
	for _, text := range t.namedTokens(files) {
		if err := t.addNamed(text, configured); err != nil {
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

func (t *original) checkAdded(token addedToken, style Style) error {
	strips := (token.LeftStrip || token.RightStrip) && style != Phi3 // llama.cpp strips for Phi-3 by its name
	switch {
	case strips || token.SingleWord:
		return fmt.Errorf("the added token %.100q has lstrip, rstrip or single_word, for which GGUF has no key; "+
			"to convert without them, make them false in %s and %s", token.Content, jsonName, configName)
	case !t.hasOwnScores && t.has(token.ID) && t.texts[token.ID] != token.Content:
		return fmt.Errorf("the added token %.100q has the id %d, which is that of %.100q",
			token.Content, token.ID, t.texts[token.ID])
	}
	return nil
}

// addNamed makes a token special. Like transformers, it gives a new one the next id.
func (t *original) addNamed(text string, configured map[int]addedToken) error {
	id, exists := t.ids[text]
	if !exists {
		return t.put(len(t.texts), text, controlToken, addedScore)
	}
	_, isConfigured := configured[int(id)]
	isPlainUser := t.kinds[id] == userToken && !t.hasOwnScores && !isConfigured &&
		!slices.ContainsFunc(t.listed, func(token addedToken) bool { return token.ID == int(id) })
	if t.kinds[id] == normalToken || isPlainUser {
		t.kinds[id] = controlToken
	}
	return nil
}
