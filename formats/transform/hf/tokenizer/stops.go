package tokenizer

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
)

// transformers ends an answer at any of several tokens. The converter records one, and llama.cpp
// knows some more by their texts, so a model with a token of its own would never stop.

const generationName = "generation_config.json"

// knownStops follows llama.cpp's src/llama-vocab.cpp.
var knownStops = strings.Fields(`
	<|eot_id|> <|eom_id|> <|im_end|> <|end|> <|return|> <|call|> <|flush|> <|calls|> <|endoftext|> <|end_of_text|>
	</s> <EOT> _<EOT> [EOT] [EOS] <end_of_turn> <end_of_utterance> <eos> <turn|> <|tool_response>
	<｜end▁of▁sentence｜>`)

// addStops gives the free roles at which llama.cpp stops to the added tokens that it would go past.
// The loss, unless it is "", names one for which no role is left.
func (t *original) addStops(files *folder, s special) (loss string) {
	const field = "eos_token_id"
	name, given := hfconfig.Name, t.modelConfig[field]
	if generation := files.settings(generationName); generation != nil { // transformers then reads it alone
		name, given = generationName, generation[field]
	}
	ids, isList := given.([]any)
	if !isList {
		ids = []any{given}
	}
	hasRole := func(id int) bool {
		return slices.ContainsFunc([]string{"eos", "eot", "eom"}, func(role string) bool {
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
