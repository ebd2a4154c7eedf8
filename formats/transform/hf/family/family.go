// Package family holds the table of model families: how transformers and llama.cpp each name,
// arrange and configure one architecture. The one table serves [ToGGUF], [FromGGUF] and [Align].
//
// A family is data. Its roles pair tensors through lists of invertible operations, and its settings
// pair the fields of config.json with GGUF's keys. Both directions take a model's sizes from those
// keys. Whatever the table does not account for is refused, since it might change the results.
package family

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/tokenizer"
)

// A family is one of transformers' architectures together with its form in GGUF.
type family struct {
	// classes and modelTypes are the names under which a checkpoint, or its text_config, is of this
	// family. A GGUF becomes the first of each.
	classes, modelTypes []string
	// architecture is GGUF's general.architecture.
	architecture string
	// claims, if set, tells the GGUF files of this family from those of later rows of the same architecture.
	claims func(*keys) bool

	// base precedes every name in transformers but the head's, and layer a layer's number.
	// They are "model." and "layers." if empty.
	base, layer string
	// outer are the tensors of the whole model, and block those of each layer.
	outer, block []role
	// leftOut are the parts of a checkpoint, besides [towers], that the GGUF does without.
	leftOut []part

	settings settings
	// defaults are the values that transformers gives to absent fields.
	defaults  fields
	tokenizer tokenizer.Style

	// alwaysTied is set where llama.cpp cannot load a head of its own.
	alwaysTied bool
	// tiedInWrapper is set if a multimodal model that holds this one ties its head by default.
	tiedInWrapper bool
	// trimsVocabulary is set where the converter may drop the embeddings that no token uses.
	trimsVocabulary bool
}

// A role pairs some tensors of a checkpoint with some of a GGUF file, most often one with one.
type role struct {
	// hf and gguf are names within a layer or the model. One with an [expertNumber] stands for every expert's.
	hf, gguf []string
	// shapes are those in GGUF.
	shapes []dims
	// ops lead from the checkpoint's tensors to GGUF's.
	ops []op
	// option, if set, is the flag in config.json that says whether all the tensors with this option
	// exist, or none.
	option string
	// exists, if set, says which layers or models have the role.
	exists func(at) bool
	// isAlternative marks another way in which a checkpoint may hold the GGUF tensors of other roles.
	isAlternative bool
}

const expertNumber = "#"

// row returns the role of one tensor.
func row(gguf, hf string, shape ...size) role {
	return role{gguf: []string{gguf}, hf: []string{hf}, shapes: []dims{shape}}
}

// through returns r with further operations.
func (r role) through(ops ...op) role {
	r.ops = slices.Concat(r.ops, ops)
	return r
}

// optional returns the roles with an option.
func optional(option string, roles ...role) []role {
	return changed(roles, func(r *role) { r.option = option })
}

// where returns the roles for only some layers or models.
func where(exists func(at) bool, roles ...role) []role {
	return changed(roles, func(r *role) {
		before := r.exists
		r.exists = func(a at) bool { return exists(a) && (before == nil || before(a)) }
	})
}

// applying returns the roles with an operation added to those whose GGUF name has one of the words.
func applying(operation op, words []string, roles ...role) []role {
	return changed(roles, func(r *role) {
		if slices.ContainsFunc(words, func(word string) bool { return strings.Contains(r.gguf[0], word) }) {
			*r = r.through(operation)
		}
	})
}

func changed(roles []role, change func(*role)) []role {
	roles = slices.Clone(roles)
	for i := range roles {
		change(&roles[i])
	}
	return roles
}

// A part is a piece of a checkpoint that a text model runs without.
type part struct {
	// name completes "the GGUF leaves out".
	name string
	// holds is given a tensor's name without the family's base, and the layer that it is in.
	holds func(a at, name string) bool
}

// under returns the part whose tensors have one of these prefixes.
func under(name string, prefixes ...string) part {
	return part{name, func(_ at, tensor string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(tensor, prefix) })
	}}
}

// towers are what multimodal models have besides their text model.
var towers = []part{
	under("the vision tower", "visual.", "vision_tower.", "multi_modal_projector.", "embed_vision."),
	under("the audio tower", "audio_tower.", "embed_audio."),
}

const architectureKey = "general.architecture"

// ofGGUF returns the family of a GGUF file, and the file's keys.
func ofGGUF(c *tensor.Container) (*family, *keys, error) {
	architecture := c.Metadata.Text(architectureKey)
	var known []string
	for _, f := range table() {
		if f.architecture == architecture && (f.claims == nil || f.claims(keysOf(c))) {
			return f, keysOf(c), nil
		}
		known = append(known, f.architecture)
	}
	slices.Sort(known)
	return nil, nil, fmt.Errorf("architecture %.60q is not one of %s",
		architecture, strings.Join(slices.Compact(known), ", "))
}

// ofConfig returns the family that a config.json names.
func ofConfig(config hfconfig.Settings) (*family, error) {
	modelType := cmp.Or(config.Object(textConfig).String("model_type"), config.String("model_type"))
	class := classOf(config)
	var known []string
	for _, f := range table() {
		isOfType := slices.Contains(f.modelTypes, modelType) || modelType == ""
		isOfClass := slices.Contains(f.classes, class) || class == "" && !config.Has(textConfig)
		if isOfType && isOfClass && class+modelType != "" {
			return f, nil
		}
		known = append(known, f.modelTypes[0])
	}
	if class+modelType == "" {
		return nil, errors.New(hfconfig.Name + " names no architecture")
	}
	slices.Sort(known)
	return nil, fmt.Errorf("the class %.60q of type %.60q is not a language model of a known family (%s)",
		class, modelType, strings.Join(slices.Compact(known), ", "))
}

func classOf(config hfconfig.Settings) string {
	classes, _ := config["architectures"].([]any)
	if len(classes) == 0 {
		return ""
	}
	class, _ := classes[0].(string)
	return class
}
