package family

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"modelfs/formats/meta"
)

var layerInputVocabulary = setting{
	toGGUF: func(c *config, k *keys) {
		if c.has("vocab_size_per_layer_input") && hasLayerInputs(k.whole()) {
			c.only("vocab_size_per_layer_input", k.vocabularySize)
		}
	},
	toHF: func(k *keys, out fields) { out["vocab_size_per_layer_input"] = k.vocabularySize },
}

// listedWindows says of each layer whether it has a window.
var listedWindows = setting{
	toGGUF: func(c *config, k *keys) {
		a, types := k.whole(), c.texts(layerTypesField)
		if types == nil {
			types = layerTypes(a, 6)
		}
		isUnknown := func(kind string) bool { return kind != slidingAttention && kind != fullAttention }
		if int64(len(types)) != layers(a) || slices.ContainsFunc(types, isUnknown) {
			c.refuse(layerTypesField, "not sliding or full attention for each layer")
			return
		}
		slides := eachLayer(k, func(a at) bool { return types[a.layer] == slidingAttention })
		slides[len(slides)-1] = false // as transformers forces it
		k.set(windowPatternKey, meta.SliceOf(slides))
		checkSharing(k)
	},
	toHF: func(k *keys, out fields) {
		out[layerTypesField] = eachLayer(k, either(isSliding, slidingAttention, fullAttention))
		checkSharing(k)
		k.dropStored(firstSharing(k.whole()), func(name string) bool {
			return slices.Contains([]string{"attn_k.weight", "attn_k_norm.weight", "attn_v.weight"}, name)
		})
	},
}

// checkSharing requires an order of layers in which llama.cpp and transformers share the same keys.
func checkSharing(k *keys) {
	last := lastWithKeys(k)
	if isSliding(at{k, layers(last) - 1}) || isSliding(last) ||
		k.isSet(sharingKey) && (last.layer == 0 || !isSliding(at{k, last.layer - 1})) {
		k.failf("the last layer must have full attention, " +
			"and the two before those that share keys sliding and then full")
	}
}

// globalHeads returns the size and the number of the key heads in layers without a window.
func globalHeads(c *config, k *keys, size, count int64) (globalSize, globalCount int64) {
	const listField = "per_layer_config"
	globalSize, globalCount = c.countOr(size, "global_head_dim"), c.countOr(count, "num_global_key_value_heads")
	if !c.flag(keysAreValues) {
		globalCount = count
	}
	if !c.has(listField) {
		return globalSize, globalCount
	}
	// When transformers saves the model, it lists what each layer has of its own instead.
	listed, own := c.object(listField), map[int64][2]int64{}
	for _, name := range slices.Sorted(maps.Keys(listed.values)) {
		layer, err := strconv.ParseUint(name, 10, 31)
		if err == nil {
			fields := listed.object(name)
			own[int64(layer)] = [2]int64{fields.countOr(size, "head_dim"), fields.countOr(count, "num_key_value_heads")}
		}
	}
	of := func(a at) [2]int64 { return cmp.Or(own[a.layer], [2]int64{size, count}) }
	global := of(lastWithKeys(k))
	if !slices.Equal(eachLayer(k, of), eachLayer(k, either(isSliding, [2]int64{size, count}, global))) {
		c.refuse(listField, "but llama.cpp needs equal heads in all layers of a type")
	}
	return global[0], global[1]
}

var gemma4Heads = setting{
	toGGUF: func(c *config, k *keys) {
		size, count := c.count("head_dim"), c.count("num_key_value_heads")
		globalSize, globalCount := globalHeads(c, k, size, count)
		for _, key := range []string{"attention.key_length", "attention.value_length", dimensionsKey} {
			k.setCount(key, checkRotated(k.failure, globalSize))
			k.setCount(key+"_swa", checkRotated(k.failure, size))
		}
		k.setCount(keyHeadsKey, count)
		if globalCount != count {
			k.setCounts(keyHeadsKey, either(isSliding, count, globalCount))
		}
		if all := heads(k.whole()); all%count != 0 || all%globalCount != 0 {
			c.refuse("num_attention_heads", "not a multiple of the number of key heads")
		}
		if c.flag(keysAreValues) == hasValues(lastWithKeys(k)) {
			k.failf("%s in config.json is %t, which the v_proj of layer %d does not bear out",
				keysAreValues, c.flag(keysAreValues), lastWithKeys(k).layer)
		}
	},
	toHF: func(k *keys, out fields) {
		a, last := k.whole(), lastWithKeys(k)
		for _, key := range []string{"attention.value_length", dimensionsKey} {
			k.only(key, float64(headSize(a)))
			k.only(key+"_swa", float64(slidingHeadSize(a)))
		}
		counts := eachLayer(k, func(a at) int64 { return a.ownCount(keyHeadsKey) })
		count, globalCount := counts[max(slices.Index(eachLayer(k, isSliding), true), 0)], counts[len(counts)-1]
		byType := eachLayer(k, either(isSliding, count, globalCount))
		if !slices.Equal(counts, byType) || hasValues(last) && count != globalCount {
			k.refuse(keyHeadsKey, "which this family's model in transformers cannot follow")
		}
		out["head_dim"], out["num_key_value_heads"] = slidingHeadSize(a), count
		out["global_head_dim"], out["num_global_key_value_heads"] = headSize(a), globalCount
		out[keysAreValues] = !hasValues(last)
	},
}

// widerSharingLayers may give twice the MLP to the layers that share keys.
var widerSharingLayers = func() setting {
	const field = "use_double_wide_mlp"
	doubled := func(usual int64) size { return either(sharesKeys, 2*usual, usual) }
	return setting{
		toGGUF: func(c *config, k *keys) {
			k.setCount(hiddenKey, c.count("intermediate_size"))
			if c.flag(field) {
				k.setCounts(hiddenKey, doubled(c.count("intermediate_size")))
			}
		},
		toHF: func(k *keys, out fields) {
			sizes := eachLayer(k, ownHidden)
			isDoubled := slices.Max(sizes) != slices.Min(sizes)
			if isDoubled && !slices.Equal(sizes, eachLayer(k, doubled(sizes[0]))) {
				k.refuse(hiddenKey, "which this family's model in transformers cannot follow")
			}
			out["intermediate_size"], out[field] = sizes[0], isDoubled
		},
	}
}()

// gemma4Experts are beside the MLP, if there are any.
var gemma4Experts = func() setting {
	const field = "enable_moe_block"
	sizes := settings{
		count("expert_count", "num_experts"), count("expert_used_count", "top_k_experts"),
		count("expert_feed_forward_length", "moe_intermediate_size", "expert_intermediate_size"),
	}
	return setting{
		toGGUF: func(c *config, k *keys) {
			c.has("num_experts", "top_k_experts", "moe_intermediate_size", "expert_intermediate_size")
			if c.flag(field) {
				sizes.toGGUF(c, k)
			}
		},
		toHF: func(k *keys, out fields) {
			out[field] = hasExperts(k.whole())
			k.lookup("expert_feed_forward_length")
			if hasExperts(k.whole()) {
				sizes.toHF(k, out)
			}
		},
	}
}()

// proportionalRope rotates only the first frequencies of the layers without a window. llama.cpp divides
// the others by so much that they stand still.
var proportionalRope = setting{
	name: ropeSetting, tensors: []string{ropeFactorsName},
	toGGUF: func(c *config, k *keys) {
		global, local := c.rope(fullAttention), c.rope(slidingAttention)
		if global.text("rope_type") != "proportional" {
			global.refuse("rope_type", `but llama.cpp computes with "proportional"`)
		}
		global.only("factor", 1)
		local.only("rope_type", "default")
		local.only("partial_rotary_factor", 1)
		k.setNumber(baseKey, global.number("rope_theta"))
		k.setNumber(localBaseKey, local.number("rope_theta"))
		size := headSize(k.whole())
		rotating := int64(min(global.number("partial_rotary_factor"), 1)*float64(size)) / 2
		k.addTensor(ropeFactorsName, slices.Concat(
			slices.Repeat([]float64{1}, int(rotating)),
			slices.Repeat([]float64{unrotatedFactor}, int(size/2-rotating))))
	},
	toHF: func(k *keys, out fields) {
		size := checkRotated(k.failure, headSize(k.whole()))
		factors := k.tensor(ropeFactorsName, size/2)
		rotating := len(factors)
		if first := slices.Index(factors, unrotatedFactor); first >= 0 {
			rotating = first
		}
		for i, factor := range factors {
			if i < rotating && factor != 1 || i >= rotating && factor != unrotatedFactor {
				k.failf("%s is not ones followed by %g, so transformers cannot follow it",
					ropeFactorsName, unrotatedFactor)
			}
		}
		out["rope_parameters"] = fields{
			slidingAttention: fields{"rope_type": "default", "rope_theta": k.number(localBaseKey, usualRopeBase)},
			fullAttention: fields{
				"rope_type": "proportional", "rope_theta": ropeBase(k),
				"partial_rotary_factor": rotatedShare(k, 2*int64(rotating), size),
			},
		}
	},
}
