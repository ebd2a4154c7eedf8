package tokenizer

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
)

// stepsOf flattens a stage of tokenizer.json, in which a Sequence keeps its steps under a key.
func stepsOf(stage hfconfig.Settings, key string) []hfconfig.Settings {
	if stage == nil {
		return nil
	}
	if stage.String("type") != "Sequence" {
		return []hfconfig.Settings{stage}
	}
	var steps []hfconfig.Settings
	for _, part := range objectsIn(stage[key]) {
		steps = append(steps, stepsOf(part, key)...)
	}
	return steps
}

// objectsIn returns the elements of a JSON array. One that is no object is empty.
func objectsIn(array any) (objects []hfconfig.Settings) {
	elements, _ := array.([]any)
	for _, element := range elements {
		fields, ok := element.(object)
		if !ok {
			fields = object{}
		}
		objects = append(objects, fields)
	}
	return objects
}

func unknownStep(stage string, step hfconfig.Settings) error {
	return fmt.Errorf("llama.cpp has nothing like the %s %.300s", stage, describe(step))
}

func (s *stages) isByteLevel() bool {
	return slices.ContainsFunc(stepsOf(s.splitter, "pretokenizers"), func(step hfconfig.Settings) bool {
		return step.String("type") == "ByteLevel"
	})
}

// readByteLevel notes how a byte-level BPE normalizes and splits text.
func (t *original) readByteLevel(s *stages) error {
	for _, step := range stepsOf(s.normalizer, "normalizers") {
		if step.String("type") != "NFC" {
			return unknownStep("normalizer", step)
		}
		t.composes = true
	}
	steps := stepsOf(s.splitter, "pretokenizers")
	for i, step := range steps {
		pattern := strings.NewReplacer("\r", `\r`, "\n", `\n`).Replace(step.Object("pattern").String("Regex"))
		isolates := step.String("behavior") == "Isolated"
		// Keeping only the matches comes to the same where the one pattern matches every character.
		keepsMatches := step.String("behavior") == "Removed" && step["invert"] == true && len(steps) == 2
		switch name, isLast := step.String("type"), i == len(steps)-1; {
		case name == "ByteLevel" && isLast && step["add_prefix_space"] == false:
			if step["use_regex"] != false {
				t.splits = append(t.splits, gpt2Pattern)
			}
		case name == "Digits" && step["individual_digits"] == true:
			t.splits = append(t.splits, digitPattern)
		case name == "Split" && pattern != "" && (isolates || keepsMatches && pattern != digitPattern):
			t.splits = append(t.splits, pattern)
		default:
			return unknownStep("pre-tokenizer", step)
		}
	}
	return nil
}

func replacing(old, with string) object {
	return object{"type": "Replace", "pattern": object{"String": old}, "content": with}
}

func prependingMark() object { return object{"type": "Prepend", "prepend": spaceMark} }

// readSpaceMarks notes how a vocabulary like SentencePiece's treats spaces.
func (t *original) readSpaceMarks(s *stages) error {
	marksSpaces := false
	for _, step := range stepsOf(s.normalizer, "normalizers") {
		switch {
		case reflect.DeepEqual(object(step), replacing(" ", spaceMark)):
			marksSpaces = true
		case reflect.DeepEqual(object(step), prependingMark()) && !t.prefixesSpace:
			t.prefixesSpace = true
		default:
			return unknownStep("normalizer", step)
		}
	}
	for _, step := range stepsOf(s.splitter, "pretokenizers") {
		scheme := step.String("prepend_scheme")
		isAtSpaces := step.Object("pattern").String("String") == " " && step["invert"] == false
		onlyMarks := step.String("replacement") == spaceMark && step["split"] == false
		switch name := step.String("type"); {
		case name == "Split" && isAtSpaces && marksSpaces:
			// Gemma's: no space is left to split at.
		case name == "Metaspace" && onlyMarks && isScheme(scheme):
			marksSpaces = true
			t.prependScheme = scheme
			t.prefixesSpace = t.prefixesSpace || scheme != "never"
		default:
			return unknownStep("pre-tokenizer", step)
		}
	}
	if !marksSpaces {
		return errors.New("the BPE is neither byte-level nor writes spaces as SentencePiece does")
	}
	return nil
}

func isScheme(name string) bool { return name == "first" || name == "always" || name == "never" }

// A frame is the tokens that the post-processor puts around a text.
type frame struct {
	first, last string
	// between are those that it puts between the two texts of a pair.
	between []string
	// tokens has the ids of each.
	tokens hfconfig.Settings
	// isByteLevel is set by a post-processor of that name, from which the converter infers an empty frame.
	isByteLevel bool
}

func (s *stages) frame() (f frame, _ error) {
	hasTemplate := false
	for _, step := range stepsOf(s.post, "processors") {
		switch name := step.String("type"); {
		case name == "ByteLevel":
			f.isByteLevel = true
		case name == "TemplateProcessing" && !hasTemplate && f.readTemplate(step):
			hasTemplate = true
		default:
			return f, unknownStep("post-processor", step)
		}
	}
	return f, nil
}

// readTemplate reports whether a template has at most one token on each side of the text.
func (f *frame) readTemplate(template hfconfig.Settings) bool {
	single := templateTokens(template["single"])
	text := slices.Index(single, "")
	if text < 0 || text > 1 || len(single) > text+2 || slices.Contains(single[text+1:], "") {
		return false
	}
	f.first = strings.Join(single[:text], "")
	f.last = strings.Join(single[text+1:], "")
	f.tokens = template.Object("special_tokens")
	pair := templateTokens(template["pair"])
	if a := slices.Index(pair, ""); a >= 0 {
		f.between = pair[a+1:][:max(slices.Index(pair[a+1:], ""), 0)]
	}
	return true
}

// templateTokens returns the pieces of a template, with "" for a text.
func templateTokens(pieces any) (tokens []string) {
	for _, piece := range objectsIn(pieces) {
		tokens = append(tokens, piece.Object("SpecialToken").String("id"))
	}
	return tokens
}
