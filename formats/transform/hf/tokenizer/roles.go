package tokenizer

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"modelfs/formats/meta"
)

// A role is a use of a token, by its names in transformers and in GGUF.
type role struct{ name, key string }

var roles = []role{
	{"bos", "bos"}, {"eos", "eos"}, {"unk", "unknown"}, {"sep", "seperator"}, //nolint:misspell // GGUF's spelling
	{"pad", "padding"}, {"mask", "mask"}, {"eot", "eot"}, {"eom", "eom"},
}

// sentencePieceIDs are llama.cpp's defaults.
var sentencePieceIDs = map[string]int{"unk": 0, "bos": 1, "eos": 2}

// special is which tokens have roles, and whether "bos", "eos" and "sep" are added to a text.
type special struct {
	ids  map[string]int
	adds map[string]bool
}

// readSpecial follows the converter: the post-processor overrules tokenizer_config.json, and that config.json.
func (t *original) readSpecial(style Style) (special, error) {
	s := special{ids: map[string]int{}, adds: map[string]bool{}}
	texts := map[string]string{}
	for _, name := range []string{"bos", "eos", "unk", "sep", "pad", "mask"} {
		texts[name] = contentOf(t.config[name+"_token"])
		if adds, ok := t.config["add_"+name+"_token"].(bool); ok {
			s.adds[name] = adds && !t.isAsSaved()
		}
	}
	if t.stages != nil {
		texts["bos"] = cmp.Or(texts["bos"], contentOf(t.config["cls_token"]))
		texts["eos"] = cmp.Or(texts["eos"], texts["sep"])
		if err := t.frame.apply(texts, s.adds); err != nil {
			return s, err
		}
	}
	for name, text := range texts {
		if id, ok := t.idOfRole(name, text); ok {
			s.ids[name] = id
		}
	}
	for name, text := range styleRoles(style, len(t.texts)) {
		id, exists := t.ids[text]
		if _, isSet := s.ids[name]; exists && !isSet {
			s.ids[name] = int(id)
		}
	}
	return s, t.checkAdds(s)
}

// checkAdds makes sure that llama.cpp puts the very tokens around a text that transformers does.
func (t *original) checkAdds(s special) error {
	for _, end := range []struct{ name, text string }{{"bos", t.frame.first}, {"eos", t.frame.last}} {
		id, isSet := s.ids[end.name]
		if !isSet && t.model == sentencePieceModel {
			id, isSet = sentencePieceIDs[end.name], true
		}
		ids := t.frame.tokens.Object(end.text)["ids"]
		switch {
		case end.text != "" && (!isSet || !reflect.DeepEqual(ids, []any{float64(id)})):
			return fmt.Errorf("%s adds %.100q to a text as %.100s, which is not that token's id",
				jsonName, end.text, describe(ids))
		case s.adds[end.name] && !isSet:
			s.adds[end.name] = false
		}
	}
	return nil
}

// styleRoles are what the converter fills in for some models.
func styleRoles(style Style, tokens int) map[string]string {
	const codeLlamaTokens = 32016
	switch {
	case style == GLM:
		return map[string]string{"bos": "[gMASK]", "eot": "<|user|>", "unk": "<|endoftext|>", "eom": "<|observation|>"}
	case style == Llama && tokens == codeLlamaTokens:
		return map[string]string{"eot": spaceMark + "<EOT>"}
	}
	return nil
}

func (f frame) apply(texts map[string]string, adds map[string]bool) error {
	if f.isByteLevel {
		adds["bos"], adds["eos"] = false, false
	}
	if f.first != "" {
		texts["bos"], adds["bos"] = cmp.Or(texts["bos"], f.first), true
		if texts["bos"] != f.first {
			return fmt.Errorf("%s starts a text with %.100q, but the bos_token is %.100q",
				jsonName, f.first, texts["bos"])
		}
	}
	if f.last != "" {
		if texts["eos"] != f.last && texts["eos"] != "" {
			texts["eot"] = texts["eos"]
		}
		texts["eos"], adds["eos"] = f.last, true
	}
	if len(f.between) > 0 {
		separates := func(text string) bool { return text == texts["sep"] || text == texts["eos"] }
		adds["sep"] = separates(f.between[0]) && f.last == "" || len(f.between) == 2 && separates(f.between[1])
		if adds["sep"] {
			texts["sep"] = cmp.Or(texts["sep"], texts["eos"])
		}
	}
	return nil
}

// idOfRole looks where the converter does. That misses a token which only tokenizer_config.json
// names, and llama.cpp would then start or stop at a wrong one.
func (t *original) idOfRole(name, text string) (int, bool) {
	if i := slices.IndexFunc(t.listed, func(token addedToken) bool { return token.Content == text }); i >= 0 {
		return t.listed[i].ID, t.has(t.listed[i].ID)
	}
	id, isSet := wholeNumber(t.modelSetting(name + "_token_id"))
	isSet = isSet && id < len(t.texts)
	named, exists := t.ids[text]
	if !exists || !t.has(int(named)) || name != "bos" && name != "eos" {
		return id, isSet
	}
	isDefault := t.model == sentencePieceModel && int(named) == sentencePieceIDs[name]
	return int(named), isSet || !isDefault
}

// modelSetting returns a field of config.json, which a multimodal model may have in its text_config.
func (t *original) modelSetting(field string) any {
	if value := t.modelConfig[field]; value != nil {
		return value
	}
	return t.modelConfig.Object("text_config")[field]
}

func (s special) addTo(keys *meta.Map) {
	for _, r := range roles {
		if id, ok := s.ids[r.name]; ok {
			keys.Set(keyPrefix+r.key+"_token_id", meta.Of(uint32(id)))
		}
	}
	for _, name := range []string{"bos", "eos", "sep"} {
		if adds, ok := s.adds[name]; ok {
			keys.Set(keyPrefix+"add_"+name+"_token", meta.Of(adds))
		}
	}
}
