package family

import "slices"

// A setting pairs some fields of config.json with some keys of GGUF. Each direction asks for what it
// understands, and may be nil. Settings run in their order, so one can use the results of those before.
type setting struct {
	// name, if set, lets a family put another setting in this one's place.
	name   string
	toGGUF func(*config, *keys)
	toHF   func(*keys, fields)
	// tensors are those that toGGUF may make up.
	tensors []string
}

type settings []setting

// with returns the list with more settings, each in the place of its namesake or else at the end.
func (list settings) with(more ...setting) settings {
	list = append(make(settings, 0, len(list)+len(more)), list...)
	for _, s := range more {
		i := slices.IndexFunc(list, func(old setting) bool { return s.name != "" && old.name == s.name })
		if i < 0 {
			list = append(list, s)
		} else {
			list[i] = s
		}
	}
	return list
}

func (list settings) toGGUF(c *config, k *keys) {
	for _, s := range list {
		if s.toGGUF != nil {
			s.toGGUF(c, k)
		}
	}
}

func (list settings) toHF(k *keys, out fields) {
	for _, s := range list {
		if s.toHF != nil {
			s.toHF(k, out)
		}
	}
}

// count pairs a key with a positive whole number, under the first of its names in config.json.
func count(key string, names ...string) setting {
	return sized(key, func(a at) int64 { return a.count(key, 0) }, names...)
}

// sized is [count] for a key that a GGUF may lack, and that a size knows how to read.
func sized(key string, read size, names ...string) setting {
	return setting{
		name:   key,
		toGGUF: func(c *config, k *keys) { k.setCount(key, c.count(names...)) },
		toHF:   func(k *keys, out fields) { out[names[0]] = read(k.whole()) },
	}
}

// number pairs a key with a positive number.
func number(key, field string) setting { return numberOr(key, field, 0) }

// numberOr is [number] for a key that llama.cpp has a fallback for.
func numberOr(key, field string, fallback float) setting {
	return setting{
		name:   key,
		toGGUF: func(c *config, k *keys) { k.setNumber(key, c.number(field)) },
		toHF:   func(k *keys, out fields) { out[field] = k.number(key, fallback) },
	}
}

// numberOrNull is [number] for a field whose null is the absence of the key, or its 0.
func numberOrNull(key, field string) setting {
	return setting{
		name: key,
		toGGUF: func(c *config, k *keys) {
			if c.has(field) {
				k.setNumber(key, c.number(field))
			}
		},
		toHF: func(k *keys, out fields) {
			out[field] = nil
			if k.isSet(key) {
				out[field] = k.number(key, 0)
			}
		},
	}
}

// assumed is a field that, unless it is null, must have one of the values that llama.cpp computes with.
func assumed(field string, values ...any) setting {
	return setting{name: field, toGGUF: func(c *config, _ *keys) { c.only(field, values...) }}
}

// fixed is [assumed] for a field that config.json gets, with the first value.
func fixed(field string, values ...any) setting {
	s := assumed(field, values...)
	s.toHF = func(_ *keys, out fields) { out[field] = values[0] }
	return s
}

// ignored are fields that have no bearing on a family's logits.
func ignored(names ...string) setting {
	return setting{toGGUF: func(c *config, _ *keys) { c.has(names...) }}
}

// unused is a key that, if a GGUF has it, must have the value that transformers computes with.
func unused(key string, value float64) setting {
	return setting{name: key, toHF: func(k *keys, _ fields) { k.only(key, value) }}
}

var (
	// decoder are the settings that nearly all families have.
	decoder = settings{
		count("block_count", "num_hidden_layers"),
		count("context_length", "max_position_embeddings"),
		count("embedding_length", "hidden_size"),
		count("feed_forward_length", "intermediate_size"),
		count("attention.head_count", "num_attention_heads"),
		keyHeadCount,
		number("attention.layer_norm_rms_epsilon", "rms_norm_eps"),
		headSizeKeys(ifGiven),
	}
	silu = fixed("hidden_act", "silu", "swish")

	keyHeadCount = setting{
		name: "attention.head_count_kv",
		toGGUF: func(c *config, k *keys) {
			a := k.whole()
			k.setCount("attention.head_count_kv", c.countOr(heads(a), "num_key_value_heads"))
			if heads(a)%keyHeads(a) != 0 {
				c.refuse("num_key_value_heads", "which does not divide the number of heads")
			}
		},
		toHF: func(k *keys, out fields) {
			a := k.whole()
			out["num_key_value_heads"] = keyHeads(a)
			if heads(a)%keyHeads(a) != 0 {
				k.refuse("attention.head_count_kv", "which does not divide the number of heads")
			}
		},
	}
	vocabularyKey = setting{toGGUF: func(_ *config, k *keys) { k.setCount("vocab_size", k.vocabularySize) }}

	noExperts = setting{name: "expert_count", toHF: func(k *keys, _ fields) {
		k.only("expert_count", 0)
		k.only("expert_used_count", 0)
	}}
)

// expertCounts are the number of experts, under one of these names, and the number that a token uses.
func expertCounts(names ...string) setting {
	both := settings{count("expert_count", names...), count("expert_used_count", "num_experts_per_tok")}
	check := func(k *keys) {
		if expertsUsed(k.whole()) > experts(k.whole()) {
			k.refuse("expert_used_count", "more than there are experts")
		}
	}
	return setting{
		name: noExperts.name,
		toGGUF: func(c *config, k *keys) {
			both.toGGUF(c, k)
			check(k)
		},
		toHF: func(k *keys, out fields) {
			both.toHF(k, out)
			check(k)
		},
	}
}

// A habit says when the converter writes the head size of a family. One other than width/heads always is.
type habit int

const (
	ifUnusual habit = iota
	ifGiven
	always
)

func headSizeKeys(writes habit) setting {
	return setting{
		name: "attention.key_length",
		toGGUF: func(c *config, k *keys) {
			usual := headSize(k.whole())
			size := c.countOr(usual, "head_dim")
			if writes == always || writes == ifGiven && c.has("head_dim") || size != usual {
				k.setCount("attention.key_length", size)
				k.setCount("attention.value_length", size)
			}
		},
		toHF: func(k *keys, out fields) {
			out["head_dim"] = headSize(k.whole())
			k.only("attention.value_length", float64(headSize(k.whole())))
		},
	}
}
