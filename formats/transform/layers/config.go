package layers

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"modelfs/formats"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

// The facts in this file are from transformers' classes of configuration.

const (
	layerTypes    = "layer_types"
	fullAttention = "full_attention"
	// predictors are layers that follow those which the settings count.
	predictors = "num_nextn_predict_layers"
)

var countKeys = []string{"num_hidden_layers", "n_layer", "n_layers", "num_layers"}

// settingRules are for the settings that hold one number.
var settingRules = map[string]rule{
	"first_k_dense_replace":      leading,
	"num_dense_layers":           leading,
	"num_dense_blocks":           leading,
	"num_hash_layers":            leading,
	"decoder_sparse_step":        lastOfEvery,
	"interleave_moe_layer_step":  lastOfEvery,
	"moe_layer_interval":         lastOfEvery,
	"moe_layer_freq":             firstOfEvery,
	"global_attn_every_n_layers": firstOfEvery,
	"rescale_every":              immovable,
	"scale_depth":                immovable,
}

// listedInstead are the rules for which a list takes over where there is one.
var listedInstead = map[string]struct {
	list string
	rule rule
}{
	"sliding_window_pattern":  {layerTypes, lastOfEvery},
	"_sliding_window_pattern": {layerTypes, lastOfEvery},
	"full_attention_interval": {layerTypes, lastOfEvery},
	"max_window_layers":       {layerTypes, leading},
	"no_rope_layer_interval":  {"no_rope_layers", lastOfEvery},
}

// windowPeriods say, for a config.json without layer_types, that the last of every so many layers
// sees all tokens, while the others have a sliding window.
var windowPeriods = map[string]int64{"gemma2": 2, "gemma3_text": 6, "cohere2": 4, "gpt_oss": 2, "olmo3": 4}

// assumed has, by model_type, the settings that transformers goes by if config.json leaves them out.
var assumed = map[string]hfconfig.Settings{
	"llama4_text":      {"no_rope_layer_interval": 4.0},
	"qwen3_5_moe_text": {"full_attention_interval": 4.0},
	"qwen3_5_text":     {"full_attention_interval": 4.0},
	"qwen3_next":       {"full_attention_interval": 4.0},
	"smollm3":          {"no_rope_layer_interval": 4.0},
}

// typeRules are for the types of model whose code looks at a layer's number, without any setting.
var typeRules = map[string]rule{
	"beam": immovable, "diffllama": immovable, "minimax": immovable, "minimax_text_01": immovable,
	"modernbert": firstOnly, "modernbert-decoder": firstOnly, "rwkv": firstOnly, "rwkv7": firstOnly, "zaya": firstOnly,
}

// layerNumbers are the settings that list the numbers of some layers.
var layerNumbers = []string{
	"mlp_only_layers", "moe_layers", "full_attn_idxs", "attn_layer_indices", "cross_attention_layers",
	"hybrid_layer_ids",
}

// letterForEach are the settings that are a string with a letter for each layer.
var letterForEach = []string{"hybrid_override_pattern"}

// byNumber is an object with the settings that some layers have of their own, under their numbers.
const byNumber = "per_layer_config"

// neverByLayer matches the lists that have one entry for each layer only by chance.
var neverByLayer = matcher(`token|^architectures$|^time_step_limit$|^mrope_section$`)

// configSettings are the config.json beside a checkpoint, or nothing.
type configSettings struct {
	// section has the settings of the language model.
	section
	// outer is the whole file, if that repeats them.
	outer  section
	layers stack
	// deepstack is how many of the first layers each get features of an image.
	deepstack int
}

// A section is an object in config.json.
type section struct {
	hfconfig.Settings
	path string
}

func readConfig(c *tensor.Container) (settings, error) {
	s := new(configSettings)
	if formats.Of(c).Runtime == formats.Transformers {
		file, err := hfconfig.Read(c.Siblings, hfconfig.Name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		s.Settings = file.Settings
	}
	if s.Settings["is_encoder_decoder"] == true {
		return nil, errors.New("the model has an encoder and a decoder, so it is not known which layers are meant")
	}
	taps, _ := s.Object("vision_config")["deepstack_visual_indexes"].([]any)
	s.deepstack = len(taps)
	if inner := s.Object("text_config"); inner != nil {
		if count := inner.Integer(0, countKeys...); s.Integer(0, countKeys...) == count {
			s.outer = s.section
		}
		s.section = section{inner, "text_config."}
	}
	count := int(s.Integer(0, countKeys...))
	if s.Settings != nil && count <= 0 {
		return nil, fmt.Errorf("%s has no %s%s to set", hfconfig.Name, s.path, countKeys[0])
	}
	var err error
	s.layers, err = findStack(c, count, int(s.Integer(0, predictors)))
	return s, err
}

func (s *configSettings) stack() stack { return s.layers }

func (s *configSettings) arrange(c *tensor.Container, a arrangement) (changed []string, _ error) {
	s.spellOut(a.count)
	if err := s.checkPlaces(a); err != nil {
		return nil, err
	}
	a.more = int(max(s.Integer(0, predictors), 0))
	for _, each := range slices.Concat(s.withParts(), s.outer.withParts()) {
		keys, err := each.rewrite(c, a)
		if err != nil {
			return nil, err
		}
		changed = append(changed, keys...)
	}
	return changed, nil
}

// withParts returns s and its objects, such as attn_config, that describe a part of each layer.
func (s section) withParts() []section {
	sections := []section{s}
	for _, key := range slices.Sorted(maps.Keys(s.Settings)) {
		part := s.Object(key)
		isModel := slices.ContainsFunc(countKeys, part.Has) || isBesideText(key)
		isPart := strings.HasSuffix(key, "_config") && !slices.Contains(hfconfig.QuantizationKeys(), key)
		if isPart && !isModel && key != byNumber {
			sections = append(sections, section{part, s.path + key + "."})
		}
	}
	return sections
}

func (s section) rewrite(c *tensor.Container, a arrangement) (changed []string, _ error) {
	for _, key := range slices.Sorted(maps.Keys(s.Settings)) {
		value, err := s.arranged(key, a)
		if err != nil {
			return nil, fmt.Errorf("with %.100q in %s, %w", s.path+key, hfconfig.Name, err)
		}
		if reflect.DeepEqual(value, s.Settings[key]) && key != layerTypes {
			continue
		}
		text, err := json.Marshal(value, json.Deterministic(true))
		if err == nil {
			c.Siblings, _, err = checkpoint.Set(c.Siblings, "config."+s.path+key, string(text))
		}
		if err != nil {
			return nil, err
		}
		changed = append(changed, s.path+key)
	}
	return changed, nil
}

// checkPlaces looks at what transformers expects of a layer by its number alone.
func (s *configSettings) checkPlaces(a arrangement) error {
	if follow := typeRules[s.String("model_type")]; follow != nil {
		if _, err := follow(a, 1); err != nil {
			return fmt.Errorf("in transformers' %s, %w", s.String("model_type"), err)
		}
	}
	if _, err := inPlace(a, s.deepstack); err != nil {
		return fmt.Errorf("with deepstack_visual_indexes in %s, %w", hfconfig.Name, err)
	}
	types, _ := s.Settings[layerTypes].([]any)
	last := a.order[len(a.order)-1]
	if strings.HasPrefix(s.String("model_type"), "gemma4") && (len(types) != a.count || types[last] != fullAttention) {
		return fmt.Errorf("transformers gives the last layer of Gemma 4 full attention, "+
			"but %s does not say that layer %d has it", layerTypes, last)
	}
	return nil
}

// spellOut adds the settings that transformers would assume, so that they are followed too.
func (s *configSettings) spellOut(count int) {
	for key, value := range assumed[s.String("model_type")] {
		if !s.Has(key) {
			s.Settings[key] = value
		}
	}
	period := windowPeriods[s.String("model_type")]
	if period == 0 || s.Has(layerTypes) {
		return
	}
	period = max(s.Integer(period, "sliding_window_pattern", "_sliding_window_pattern"), 1)
	types := slices.Repeat([]any{"sliding_attention"}, count)
	for layer := int(period) - 1; layer < count; layer += int(period) {
		types[layer] = fullAttention
	}
	s.Settings[layerTypes] = types
}

// arranged returns the new value of a setting, in the Go type that JSON gives.
func (s section) arranged(key string, a arrangement) (any, error) {
	old := s.Settings[key]
	list, isList := old.([]any)
	text, n := s.String(key), int(s.Integer(0, key))
	follow := settingRules[key]
	if instead, ok := listedInstead[key]; ok {
		listed, _ := s.Settings[instead.list].([]any)
		if len(listed) > 0 || key == "max_window_layers" && s.Settings["use_sliding_window"] != true {
			return old, nil
		}
		follow = instead.rule
	}
	switch {
	case slices.Contains(countKeys, key) && n == a.count:
		return float64(len(a.order)), nil
	case isList && slices.Contains(layerNumbers, key):
		return renumbered(a, list), nil
	case key == byNumber && s.Object(key) != nil:
		return rekeyed(a, s.Object(key))
	case isList && a.isForEach(len(list)) && !neverByLayer(key):
		return reordered(a, list), nil
	case len(text) == a.count && slices.Contains(letterForEach, key):
		return string(reordered(a, []byte(text))), nil
	case follow != nil && n > 0:
		n, err := follow(a, n)
		return float64(n), err
	case old == nil || old == false || old == 0.0 || isList && len(list) == 0:
		return old, nil
	case follow != nil || aboutLayers(key) && !harmless(key):
		_, err := immovable(a, 1)
		return old, err
	}
	return old, nil
}

// renumbered returns the places to which the listed layers go.
func renumbered(a arrangement, listed []any) []any {
	places := []any{}
	for place, layer := range a.order {
		if slices.ContainsFunc(listed, func(entry any) bool { return entry == float64(layer) }) {
			places = append(places, float64(place))
		}
	}
	return places
}

// rekeyed is renumbered for an object whose keys are the layers' numbers.
func rekeyed(a arrangement, byLayer hfconfig.Settings) (map[string]any, error) {
	own := map[int]any{}
	for key, value := range byLayer {
		layer, err := strconv.Atoi(key) // transformers pads them with zeros
		if err != nil {
			return nil, fmt.Errorf("%.40q is no layer's number", key)
		}
		own[layer] = value
	}
	byPlace := map[string]any{}
	for place, layer := range a.order {
		if value, has := own[layer]; has {
			byPlace[strconv.Itoa(place)] = value
		}
	}
	return byPlace, nil
}
