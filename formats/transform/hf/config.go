package hf

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/meta"
)

// sizes holds a model's number for each [size].
type sizes [sizeCount]int64

func (n *sizes) of(d dims) []int64 {
	shape := make([]int64, len(d))
	for i, each := range d {
		shape[i] = n[each]
	}
	return shape
}

// readHeads returns the sizes that say how rows divide into heads.
func readHeads(s *settings) (n sizes) {
	n[width] = s.size("embedding_length", 0)
	n[heads] = s.size("attention.head_count", 0)
	n[keyHeads] = s.size("attention.head_count_kv", n[heads])
	n[headSize] = s.size("attention.key_length", max(n[width]/n[heads], 1))
	n[queryRows], n[keyRows] = n[heads]*n[headSize], n[keyHeads]*n[headSize]
	n[qkvRows] = n[queryRows] + 2*n[keyRows]
	return n
}

// readSizes returns all sizes but the vocabulary's, which the embeddings tell.
func (f *family) readSizes(s *settings) sizes {
	n := readHeads(s)
	n[layers] = s.size("block_count", 0)
	n[positions] = s.size("context_length", 0)
	n[hidden] = s.size("feed_forward_length", 0)
	s.only("attention.value_length", float64(n[headSize]))
	if !f.rotary { // GPT-2 has no setting for either
		s.only("attention.head_count_kv", float64(n[heads]))
		s.only("attention.key_length", float64(n[width])/float64(n[heads]))
	}
	if n[heads]%n[keyHeads] != 0 {
		s.refuse("attention.head_count_kv", "which does not divide the number of heads")
	}
	if f.changes != stacked {
		s.only("expert_count", 0)
		s.only("expert_used_count", 0)
		return n
	}
	n[experts] = s.size("expert_count", 0)
	n[expertsUsed] = s.size("expert_used_count", 0)
	n[expertHidden] = s.size("expert_feed_forward_length", n[hidden]/n[expertsUsed])
	s.only("expert_shared_feed_forward_length", 0)
	if n[expertsUsed] > n[experts] {
		s.refuse("expert_used_count", "more than there are experts")
	}
	return n
}

// readConfig returns the settings of a model as transformers 4 names them. Version 5 reads those too.
func (f *family) readConfig(s *settings, n *sizes) config {
	out := config{"model_type": f.modelTypes[0], "architectures": []string{f.class}}
	for _, name := range slices.Sorted(maps.Keys(f.config)) {
		switch value := f.config[name].(type) {
		case size:
			out[name] = n[value]
		case recorded:
			out[name] = s.float(value.key, value.fallback)
		case recordedOrNull:
			out[name] = nil
			if s.isSet(string(value)) {
				out[name] = s.float(string(value), 0)
			}
		default:
			out[name] = value
		}
	}
	if f.rotary {
		out.addRope(s, n)
	}
	if f.sliding != nil {
		out.addSliding(s, n, f.sliding)
	}
	out.addTokenIDs(s.metadata, n[vocabulary])
	return out
}

func (c config) addSliding(s *settings, n *sizes, defaults *sliding) {
	period, window := s.size("attention.sliding_window_pattern", defaults.period), n[positions]
	if defaults.window > 0 || s.isSet("attention.sliding_window") {
		window = s.size("attention.sliding_window", defaults.window)
	} else {
		period = 1
	}
	types := slices.Repeat([]string{"sliding_attention"}, int(n[layers]))
	for last := period - 1; last < n[layers]; last += period {
		types[last] = "full_attention"
	}
	c["sliding_window"], c["sliding_window_pattern"], c["layer_types"] = window, period, types

	if defaults.ropeBase > 0 {
		c["rope_local_base_freq"] = s.float("rope.freq_base_swa", defaults.ropeBase)
	} else {
		s.only("rope.freq_base_swa", float64(ropeBase(s)))
	}
	c["query_pre_attn_scalar"] = n[headSize]
	if n[layers] == defaults.layersOf27B {
		c["query_pre_attn_scalar"] = n[width] / n[heads]
	}
}

// addTokenIDs writes null for an absent id, or transformers would put in one of another vocabulary.
func (c config) addTokenIDs(metadata meta.Map, vocabulary int64) {
	for name, kinds := range map[string][]string{
		"bos_token_id": {"bos"}, "eos_token_id": {"eos", "eot", "eom"}, "pad_token_id": {"padding"},
	} {
		var ids []int64
		for _, kind := range kinds {
			if id, ok := tokenID(metadata, kind); ok && id < vocabulary && !slices.Contains(ids, id) {
				ids = append(ids, id)
			}
		}
		switch len(ids) {
		case 0:
			c[name] = nil
		case 1:
			c[name] = ids[0]
		default:
			c[name] = ids
		}
	}
}

func (c config) render() ([]byte, error) {
	text, err := json.Marshal(c, json.Deterministic(true), jsontext.WithIndent("  "))
	return append(text, '\n'), err
}
