package layers

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"regexp"
	"slices"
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

// layerNumbers are the settings that list the numbers of some layers.
var layerNumbers = []string{
	"mlp_only_layers", "moe_layers", "full_attn_idxs", "attn_layer_indices", "cross_attention_layers",
	"hybrid_layer_ids",
}

// letterForEach are the settings that are a string with a letter for each layer.
var letterForEach = []string{"hybrid_override_pattern"}

const (
	// neverByLayer matches the lists that have one entry for each layer only by chance.
	neverByLayer = `token|^architectures$|^time_step_limit$|^mrope_section$`
	// harmless matches the settings that have "layer" in their name, but hold for each one alike.
	harmless = `layer_?norm|norm_.*layer|layer_?drop|layer_?scale|^` + predictors + `$|^num_mtp_layers$|^mtp_` +
		`|^vocab_size_per_layer_input$`
)

// configSettings are the config.json beside a checkpoint, or nothing.
type configSettings struct {
	hfconfig.Settings
	// path leads to the settings of the language model.
	path   string
	layers stack
	// deepstack is how many of the first layers each get features of an image.
	deepstack int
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
		s.Settings, s.path = inner, "text_config."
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
	s.listWindows(a.count)
	if err := s.checkEnds(a); err != nil {
		return nil, err
	}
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

// checkEnds looks at what transformers expects of the first layers and of the last.
func (s *configSettings) checkEnds(a arrangement) error {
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

// listWindows spells out the layer_types that transformers would assume, so that they can be reordered.
func (s *configSettings) listWindows(count int) {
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
func (s *configSettings) arranged(key string, a arrangement) (any, error) {
	old := s.Settings[key]
	list, isList := old.([]any)
	text, n := s.String(key), int(s.Integer(0, key))
	follow := settingRules[key]
	if instead, ok := listedInstead[key]; ok {
		if s.Has(instead.list) || key == "max_window_layers" && s.Settings["use_sliding_window"] != true {
			return old, nil
		}
		follow = instead.rule
	}
	switch {
	case slices.Contains(countKeys, key) && n == a.count:
		return float64(len(a.order)), nil
	case isList && slices.Contains(layerNumbers, key):
		return renumbered(a, list), nil
	case isList && len(list) == a.count && !regexp.MustCompile(neverByLayer).MatchString(key):
		return reordered(a, list), nil
	case len(text) == a.count && slices.Contains(letterForEach, key):
		return string(reordered(a, []byte(text))), nil
	case follow != nil && n > 0:
		n, err := follow(a, n)
		return float64(n), err
	case old == nil || old == false || old == 0.0 || isList && len(list) == 0:
		return old, nil
	case follow != nil || strings.Contains(key, "layer") && !regexp.MustCompile(harmless).MatchString(key):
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
