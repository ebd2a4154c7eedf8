package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/meta"
)

// transformers ends an answer at any of several tokens. The converter records one, and llama.cpp
// knows some more by their texts, so a model with a token of its own would never stop.

const generationName = "generation_config.json"

// stopRoles are those at whose tokens llama.cpp stops.
var stopRoles = []string{"eos", "eot", "eom"}

// knownStops follows llama.cpp's src/llama-vocab.cpp.
var knownStops = strings.Fields(`
	<|eot_id|> <|eom_id|> <|im_end|> <|end|> <|return|> <|call|> <|flush|> <|calls|> <|endoftext|> <|end_of_text|>
	</s> <EOT> _<EOT> [EOT] [EOS] <end_of_turn> <end_of_utterance> <eos> <turn|> <|tool_response>
	<｜end▁of▁sentence｜>`)

// addStops gives the free roles at which llama.cpp stops to the added tokens that it would go past.
// The loss, unless it is "", names one for which no role is left.
func (t *original) addStops(files *folder, s special) (loss string) {
	const field = "eos_token_id"
	name, given := hfconfig.Name, t.modelSetting(field)
	if generation := files.settings(generationName); generation != nil { // transformers then reads it alone
		name, given = generationName, generation[field]
	}
	ids, isList := given.([]any)
	if !isList {
		ids = []any{given}
	}
	hasRole := func(id int) bool {
		return slices.ContainsFunc(stopRoles, func(role string) bool {
			own, isSet := s.ids[role]
			return isSet && own == id
		})
	}
	isFree := func(role string) bool {
		_, isSet := s.ids[role]
		return !isSet
	}
	for _, value := range ids {
		id, ok := wholeNumber(value)
		switch {
		// An ordinary token's id is left over from another vocabulary.
		case !ok || !t.has(id) || !isAdded(t.kinds[id]) || hasRole(id) || slices.Contains(knownStops, t.texts[id]):
		case isFree("eom"): // which, unlike eot, has no other use
			s.ids["eom"] = id
		case isFree("eot"):
			s.ids["eot"] = id
		default:
			return fmt.Sprintf("%s ends an answer at %.100q too, for which GGUF has no key left",
				name, t.texts[id])
		}
	}
	return ""
}

// stopsAt reports whether llama.cpp ends an answer at a token of a GGUF with this metadata.
func stopsAt(metadata meta.Map, id int64) (bool, error) {
	for _, role := range stopRoles {
		if own, isSet := metadata.Get(keyPrefix + role + "_token_id").Int(); isSet && own == id {
			return true, nil
		}
	}
	tokens, ok := metadata.Get(keyPrefix + "tokens").List()
	if !ok || id < 0 || id >= int64(tokens.Len()) {
		return false, nil
	}
	page, err := tokens.Page(int(id) / meta.PageLen)
	if err != nil {
		return false, err
	}
	text, _ := page[int(id)%meta.PageLen].Text()
	return slices.Contains(knownStops, text), nil
}
