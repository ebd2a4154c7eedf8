package family

import "slices"

// This file has the settings of attention that sees only a window of recent tokens.

const (
	windowKey        = "attention.sliding_window"
	windowPatternKey = "attention.sliding_window_pattern"

	layerTypesField  = "layer_types"
	fullAttention    = "full_attention"
	slidingAttention = "sliding_attention"
)

// layerTypes returns those of a model in which the last of every so many layers sees everything.
func layerTypes(a at, period int64) []string {
	types := slices.Repeat([]string{slidingAttention}, int(min(layers(a), maxLayers)))
	for last := period - 1; last < int64(len(types)); last += period {
		types[last] = fullAttention
	}
	return types
}

// windowOfAllLayers is Mistral's and Phi-3's. llama.cpp has a key for it but applies no window in these
// families, so the context ends where the results would begin to differ.
var windowOfAllLayers = setting{
	toGGUF: func(c *config, k *keys) {
		context := positions(k.whole())
		// Ministral 8B has a window in only some layers, which within that context comes to the same.
		isOdd := func(kind string) bool { return kind != fullAttention && kind != slidingAttention }
		if slices.ContainsFunc(c.texts(layerTypesField), isOdd) {
			c.refuse(layerTypesField, "but llama.cpp has only full attention for this family")
		}
		if window := c.countOr(context, "sliding_window"); window < context {
			k.setCount(windowKey, window)
			k.setCount("context_length", window)
			k.note("%scontext_length is %d, not %d: llama.cpp does not apply the model's sliding window",
				k.prefix, window, context)
		}
	},
	toHF: func(k *keys, out fields) {
		out["sliding_window"] = nil
		if k.isSet(windowKey) {
			out["sliding_window"] = k.count(windowKey, 0)
		}
	},
}

// noWindow is for families whose window is optional, and off in every model that llama.cpp runs.
var noWindow = setting{toGGUF: func(c *config, k *keys) {
	count, context := layers(k.whole()), positions(k.whole())
	isOn := c.flag("use_sliding_window")
	c.has("sliding_window", "max_window_layers")
	c.has("dual_chunk_attention_config") // Qwen2.5-1M's, for vLLM: transformers passes over it too
	types := c.texts(layerTypesField)
	switch {
	case slices.ContainsFunc(types, func(kind string) bool { return kind != fullAttention }):
		c.refuse(layerTypesField, "but llama.cpp has only full attention for this family")
	case isOn && types == nil && c.countOr(0, "max_window_layers") < count && c.countOr(0, "sliding_window") < context:
		c.refuse("use_sliding_window", "but llama.cpp has only full attention for this family")
	}
}}

// alternatingWindow is for families in which the last of every so many layers sees everything. The
// arguments are llama.cpp's fallbacks; without a window, all layers see everything.
func alternatingWindow(usualPeriod, usualWindow int64) setting {
	return setting{
		toGGUF: func(c *config, k *keys) {
			a := k.whole()
			period := c.countOr(usualPeriod, "sliding_window_pattern")
			if types := c.texts(layerTypesField); types != nil && !slices.Equal(types, layerTypes(a, period)) {
				period = int64(slices.Index(types, fullAttention)) + 1
				if period == 0 {
					period = layers(a) + 1
				}
				if !slices.Equal(types, layerTypes(a, period)) {
					c.refuse(layerTypesField, "but llama.cpp needs the layers with full attention at even steps")
				}
			}
			if period == 1 && usualWindow == 0 {
				c.has("sliding_window")
				return
			}
			k.setCount(windowKey, c.count("sliding_window"))
			if period != usualPeriod {
				k.setCount(windowPatternKey, period)
			}
		},
		toHF: func(k *keys, out fields) {
			a := k.whole()
			period, window := k.count(windowPatternKey, usualPeriod), positions(a)
			if usualWindow > 0 || k.isSet(windowKey) {
				window = k.count(windowKey, usualWindow)
			} else {
				period = 1
			}
			out["sliding_window"], out["sliding_window_pattern"] = window, period
			out[layerTypesField] = layerTypes(a, period)
		},
	}
}
