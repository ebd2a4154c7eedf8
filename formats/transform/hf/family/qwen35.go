package family

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// In Qwen3.5 and 3.6, most layers have a gated delta net in place of attention.

const (
	attentionIntervalKey = "full_attention_interval"
	linearLayersKey      = "attention.recurrent_layers"
	linearAttention      = "linear_attention"
)

// isLinear goes by the list that later converters write, which wins in llama.cpp too.
func isLinear(a at) bool {
	if a.has(linearLayersKey) {
		return a.ownFlag(linearLayersKey)
	}
	return (a.layer+1)%a.count(attentionIntervalKey, 4) != 0
}

func deltaHeadSize(a at) int64  { return a.count("ssm.state_size", 0) }
func deltaKeyHeads(a at) int64  { return a.count("ssm.group_count", 0) }
func deltaHeads(a at) int64     { return a.count("ssm.time_step_rank", 0) }
func deltaKeyRows(a at) int64   { return 2 * deltaKeyHeads(a) * deltaHeadSize(a) } // of queries and keys
func deltaValueRows(a at) int64 { return deltaHeads(a) * deltaHeadSize(a) }
func deltaRows(a at) int64      { return deltaKeyRows(a) + deltaValueRows(a) }
func kernelSize(a at) int64     { return a.count("ssm.conv_kernel", 0) }
func sharedHidden(a at) int64   { return a.count("expert_shared_feed_forward_length", 0) }
func gatedQueryRows(a at) int64 { return 2 * queryRows(a) }
func zero(at) int64             { return 0 }
func one(at) int64              { return 1 }

func qwen35() *family {
	return &family{
		classes:      []string{"Qwen3_5ForCausalLM", "Qwen3_5ForConditionalGeneration"},
		modelTypes:   []string{"qwen3_5_text"},
		architecture: "qwen35",
		outer:        normsPlusOne(outer), block: qwen35Block(mlp),
		leftOut: []part{under(draftPart, "mtp.")},
		settings: decoder.with(silu, headSizeKeys(always), noExperts, withoutDrafts,
			rotary{partial: true}.setting(), ropeSections(11, 11, 10), keptSections,
			count("ssm.conv_kernel", "linear_conv_kernel_dim"),
			count("ssm.state_size", "linear_key_head_dim"),
			count("ssm.group_count", "linear_num_key_heads"),
			count("ssm.time_step_rank", "linear_num_value_heads"),
			deltaValues, attentionInterval,
			assumed("attn_output_gate", true), assumed("output_gate_type", "swish", "silu"),
			assumed("mlp_only_layers", []any{}),
			ignored("mamba_ssm_dtype", "mtp_num_hidden_layers", "mtp_use_dedicated_embeddings")),
		defaults: fields{
			"head_dim": 256, "num_key_value_heads": 4, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
			"partial_rotary_factor": 0.25, attentionIntervalKey: 4, "linear_conv_kernel_dim": 4,
			"linear_key_head_dim": 128, "linear_value_head_dim": 128,
			"linear_num_key_heads": 16, "linear_num_value_heads": 32,
		},
	}
}

func qwen35MoE() *family {
	f := qwen35()
	f.classes = []string{"Qwen3_5MoeForCausalLM", "Qwen3_5MoeForConditionalGeneration"}
	f.modelTypes, f.architecture = []string{"qwen3_5_moe_text"}, "qwen35moe"
	f.block = qwen35Block(mixture, sharedExperts("mlp.shared_expert.", sharedHidden), sharedExpertGate())
	f.settings = f.settings.with(expertCounts("num_experts"), assumed("norm_topk_prob", true),
		sized("expert_feed_forward_length", expertHidden, "moe_intermediate_size"),
		count("expert_shared_feed_forward_length", "shared_expert_intermediate_size"),
		setting{ // no layer is dense
			name: "feed_forward_length",
			toGGUF: func(c *config, k *keys) {
				if c.has("intermediate_size") {
					k.setCount("feed_forward_length", c.count("intermediate_size"))
				}
			},
			toHF: func(k *keys, _ fields) { k.lookup("feed_forward_length") },
		})
	f.defaults = f.defaults.with(fields{"num_key_value_heads": 2})
	return f
}

func qwen35Block(feedForward ...[]role) []role {
	norms := normsPlusOne(attentionNorm, []role{postAttentionNorm})
	gated := []role{row("attn_q.weight", "self_attn.q_proj.weight", gatedQueryRows, width)}
	full := normsPlusOne(gated, attention[1:], headNorms)
	byHead := tiled(0, zero)
	linear := slices.Concat(apartOrMerged("attn_qkv_gate.weight",
		row("attn_qkv.weight", "linear_attn.in_proj_qkv.weight", deltaRows, width).through(tiled(0, deltaKeyRows)),
		row("attn_gate.weight", "linear_attn.in_proj_z.weight", deltaValueRows, width).through(byHead),
	), apartOrMerged("ssm_beta_alpha.weight",
		row("ssm_beta.weight", "linear_attn.in_proj_b.weight", deltaHeads, width).through(byHead),
		row("ssm_alpha.weight", "linear_attn.in_proj_a.weight", deltaHeads, width).through(byHead),
	), []role{
		row("ssm_conv1d.weight", "linear_attn.conv1d.weight", deltaRows, kernelSize).
			through(reshaped(dims{deltaRows, one, kernelSize}, dims{deltaRows, kernelSize}), tiled(0, deltaKeyRows)),
		row("ssm_dt.bias", "linear_attn.dt_bias", deltaHeads).through(byHead),
		row("ssm_a", "linear_attn.A_log", deltaHeads).through(byHead, decay),
		row("ssm_norm.weight", "linear_attn.norm.weight", deltaHeadSize),
		row("ssm_out.weight", "linear_attn.out_proj.weight", width, deltaValueRows).through(tiled(1, zero)),
	})
	return ownBlock(norms, where(not(isLinear), full...), where(isLinear, linear...), slices.Concat(feedForward...))
}

// apartOrMerged returns the roles of two matrices of one op each, which later converters make the upper
// and the lower rows of one.
func apartOrMerged(name string, upper, lower role) []role {
	upperRows, lowerRows := upper.shapes[0][0], lower.shapes[0][0]
	rows := func(a at) int64 { return upperRows(a) + lowerRows(a) }
	merged := row(name, "", rows, width).through(op{
		toGGUF: func(a at, apart []*tensor.Tensor) ([]*tensor.Tensor, error) {
			above, aboveErr := upper.ops[0].toGGUF(a, apart[:1])
			below, belowErr := lower.ops[0].toGGUF(a, apart[1:])
			if err := cmp.Or(aboveErr, belowErr); err != nil {
				return nil, err
			}
			both, err := ops.Concat(0, above[0], below[0])
			return []*tensor.Tensor{both}, err
		},
		toHF: func(a at, both []*tensor.Tensor) ([]*tensor.Tensor, error) {
			above, aboveErr := ops.Slice(both[0], 0, 0, upperRows(a))
			below, belowErr := ops.Slice(both[0], 0, upperRows(a), rows(a))
			if err := cmp.Or(aboveErr, belowErr); err != nil {
				return nil, err
			}
			first, firstErr := upper.ops[0].toHF(a, []*tensor.Tensor{above})
			second, secondErr := lower.ops[0].toHF(a, []*tensor.Tensor{below})
			return slices.Concat(first, second), cmp.Or(firstErr, secondErr)
		},
	})
	merged.hf = slices.Concat(upper.hf, lower.hf)
	isMerged := func(a at) bool { return a.storedTensor(name) != nil }
	return slices.Concat(where(not(isMerged), upper, lower), where(isMerged, merged))
}

// sharedExpertGate is a matrix of one row, which llama-quantize turns into a vector.
func sharedExpertGate() []role {
	const gguf, hf = "ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight"
	isVector := func(a at) bool {
		stored := a.storedTensor(gguf)
		return stored != nil && len(stored.Shape) == 1
	}
	return slices.Concat(
		where(not(isVector), row(gguf, hf, one, width)),
		where(isVector, row(gguf, hf, width).through(reshaped(dims{one, width}, dims{width}))))
}

// keptSections gives config.json the [ropeSections], since this family's text model has them too.
var keptSections = setting{toHF: func(k *keys, out fields) {
	const key, inTransformers = "rope.dimension_sections", 3
	value, _ := k.lookup(key)
	list, ok := value.List()
	if !ok || list.Len() != inTransformers+1 {
		k.refuse(key, "not four counts")
		return
	}
	var sections []int64
	for element, err := range list.All() {
		n, isWhole := element.Int()
		if err != nil || !isWhole || n < 0 {
			k.refuse(key, "not four counts")
			return
		}
		sections = append(sections, n)
	}
	scaling, ok := out["rope_scaling"].(fields)
	if !ok {
		scaling = fields{"rope_type": "default"}
	}
	out["rope_scaling"] = scaling.with(fields{"mrope_section": sections[:inTransformers], "mrope_interleaved": true})
}}

// deltaValues describes the values of the delta net, whose heads llama.cpp takes to be as large as the keys'.
var deltaValues = setting{
	toGGUF: func(c *config, k *keys) {
		a := k.whole()
		c.only("linear_value_head_dim", deltaHeadSize(a))
		if deltaHeads(a)%deltaKeyHeads(a) != 0 || deltaValueRows(a) > maxSize {
			c.refuse("linear_num_value_heads", "not a few times linear_num_key_heads")
		}
		k.setCount("ssm.inner_size", deltaValueRows(a))
	},
	toHF: func(k *keys, out fields) {
		out["linear_value_head_dim"] = deltaHeadSize(k.whole())
		k.only("ssm.inner_size", float64(deltaValueRows(k.whole())))
	},
}

func qwen35LayerTypes(k *keys) []string {
	return eachLayer(k, either(isLinear, linearAttention, fullAttention))
}

// attentionInterval says which layers have attention. In transformers a list of them wins.
var attentionInterval = setting{
	toGGUF: func(c *config, k *keys) {
		interval, types := c.count(attentionIntervalKey), c.texts(layerTypesField)
		if first := slices.Index(types, fullAttention); first >= 0 {
			interval = int64(first) + 1
		}
		k.setCount(attentionIntervalKey, interval)
		if types != nil && !slices.Equal(types, qwen35LayerTypes(k)) {
			c.refuse(layerTypesField, "but llama.cpp needs the layers with full attention at even steps")
		}
	},
	toHF: func(k *keys, out fields) {
		k.lookup(attentionIntervalKey)
		out[layerTypesField] = qwen35LayerTypes(k)
	},
}

// tiled reorders the heads of values, which fill an axis from start on. A checkpoint has those of
// each key head together, and GGUF has the first of every key head, then the second.
func tiled(axis int, start size) op {
	return each(
		func(a at, t *tensor.Tensor) (*tensor.Tensor, error) {
			return swapGroups(t, axis, start(a), deltaKeyHeads(a), deltaHeads(a)/deltaKeyHeads(a))
		},
		func(a at, t *tensor.Tensor) (*tensor.Tensor, error) {
			return swapGroups(t, axis, start(a), deltaHeads(a)/deltaKeyHeads(a), deltaKeyHeads(a))
		},
	)
}

// swapGroups takes an axis, from start on, as outer by inner equal pieces, and transposes those.
func swapGroups(t *tensor.Tensor, axis int, start, outer, inner int64) (*tensor.Tensor, error) {
	if outer == 1 || inner == 1 {
		return t, nil
	}
	if axis >= len(t.Shape) {
		return nil, fmt.Errorf("tensor %q has shape %v, but should have more axes", t.Name, t.Shape)
	}
	swap := func(t *tensor.Tensor) (*tensor.Tensor, error) {
		return chain(t, reshape(append(slices.Clone(t.Shape[:axis]), outer, inner, -1)...),
			func(t *tensor.Tensor) (*tensor.Tensor, error) { return ops.SwapAxes(t, axis) }, reshape(t.Shape...))
	}
	if start == 0 {
		return swap(t)
	}
	kept, err := ops.Slice(t, axis, 0, start)
	if err != nil {
		return nil, err
	}
	return chain(t, slice(axis, start, t.Shape[axis]), swap,
		func(swapped *tensor.Tensor) (*tensor.Tensor, error) { return ops.Concat(axis, kept, swapped) })
}

// decay turns the logarithm of each head's rate of decay into the negative rate.
var decay = each(
	func(a at, t *tensor.Tensor) (*tensor.Tensor, error) {
		rates, err := ops.NegatedExp(t)
		if err != nil {
			return nil, err
		}
		if t.DType == codec.F16.Name { // the converter widens every other type first
			return rates.Cast(codec.F16)
		}
		// PyTorch's exponential may be a step off, which is no difference between a GGUF and its original.
		if stored := a.storedTensor("ssm_a"); stored != nil && isWithinAStep(stored, rates) {
			return stored, nil
		}
		return rates, nil
	},
	func(_ at, t *tensor.Tensor) (*tensor.Tensor, error) { return ops.LogOfNegated(t) },
)

func isWithinAStep(a, b *tensor.Tensor) bool {
	const mostHeads = 1 << 16
	if !slices.Equal(a.Shape, b.Shape) || a.Elements() > mostHeads {
		return false
	}
	// Whoever reads the tensors next meets any failure again.
	left, leftErr := floatsOf(a)
	right, rightErr := floatsOf(b)
	return leftErr == nil && rightErr == nil &&
		slices.EqualFunc(left, right, func(x, y float32) bool { return math.Nextafter32(x, y) == y })
}
