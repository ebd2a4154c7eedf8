package family

import (
	"cmp"
	"slices"
	"strings"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

func gptOSS() *family {
	gateAndUp := func(kind, hf string, shape dims, steps ...op) role {
		return role{
			hf: []string{hf}, gguf: []string{"ffn_gate_exps." + kind, "ffn_up_exps." + kind},
			shapes: []dims{shape, shape}, ops: append(steps, alternateRows),
		}
	}
	return &family{
		classes: []string{"GptOssForCausalLM"}, modelTypes: []string{"gpt_oss"}, architecture: "gpt-oss",
		outer: outer,
		block: slices.Concat(attentionNorm, attention, attentionBiases, []role{
			row("attn_sinks.weight", "self_attn.sinks", heads),
			postAttentionNorm,
			row("ffn_gate_inp.weight", "mlp.router.weight", experts, width),
			row("ffn_gate_inp.bias", "mlp.router.bias", experts),
			gateAndUp("weight", "mlp.experts.gate_up_proj", dims{experts, expertHidden, width}, rowsOfOutputs),
			gateAndUp("bias", "mlp.experts.gate_up_proj_bias", dims{experts, expertHidden}),
			row("ffn_down_exps.weight", "mlp.experts.down_proj", experts, width, expertHidden).through(rowsOfOutputs),
			row("ffn_down_exps.bias", "mlp.experts.down_proj_bias", experts, width),
		}),
		settings: decoder.with(headSizeKeys(always), expertCounts("num_local_experts", "num_experts"),
			sized("expert_feed_forward_length", expertHidden, "intermediate_size"),
			unroundedYarn(), alternatingWindow(2, 128),
			fixed("swiglu_limit", float(7)), assumed("swiglu_alpha", 1.702), assumed("attention_bias", true),
			assumed(tieField, false), ignored("hidden_act", "experts_per_token", "initial_context_length")),
		defaults: fields{
			"head_dim": 64, "num_key_value_heads": 8, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5,
			"rope_theta": 150000, "sliding_window": 128, "attention_bias": true, "num_experts_per_tok": 4,
		},
	}
}

// unroundedYarn is YaRN whose ramp may start and end between two frequencies, as in every published
// gpt-oss. Later converters write a key for that, which llama.cpp does not read: its gpt-oss is
// defined with a rounded ramp, so this is no loss of one model's.
func unroundedYarn() setting {
	const key = "rope.scaling.yarn_truncate"
	s := rotary{}.setting()
	usual := s
	s.toGGUF = func(c *config, k *keys) {
		rope := c.rope(fullAttention)
		rope.only("rope_type", "yarn")
		isRounded := !rope.has("truncate") || rope.flag("truncate")
		if !isRounded {
			k.note("llama.cpp rounds the ends of YaRN's ramp and this model does not, " +
				"so a few rotary frequencies differ")
		}
		usual.toGGUF(c, k)
		k.set(key, meta.Of(isRounded))
	}
	s.toHF = func(k *keys, out fields) {
		usual.toHF(k, out)
		scaling, _ := out["rope_scaling"].(fields)
		if scaling["rope_type"] != "yarn" {
			k.refuse(scalingTypeKey, "but this family has YaRN")
			return
		}
		scaling["truncate"] = k.has(key) && k.whole().ownFlag(key)
	}
	return s
}

// mxfp4FileType is the general.file_type of a model whose experts are in MXFP4.
const mxfp4FileType = 38

func isMXFP4(t *tensor.Tensor) bool {
	data, err := t.Data()
	return err == nil && data.Type.Name == "MXFP4"
}

// rowsOfOutputs gives each output of an expert a row. Floats have a column for each, but OpenAI's
// MXFP4 has rows already, and keeps its codes and scales.
var rowsOfOutputs = each(
	func(_ at, t *tensor.Tensor) (*tensor.Tensor, error) {
		if !t.IsGrouped() || !strings.HasSuffix(t.Members[0].Name, "_blocks") {
			return ops.Transpose(t)
		}
		codes, codesErr := t.Members[0].Data()
		scales, scalesErr := t.Members[1].Data()
		if err := cmp.Or(codesErr, scalesErr); err != nil {
			return nil, err
		}
		return ops.RepackMXFP4(t, codes.Blob, scales.Blob)
	},
	transpose,
)

// alternateRows parts the even rows of each expert, which are the gate's, from the odd ones.
var alternateRows = op{
	toGGUF: func(_ at, both []*tensor.Tensor) ([]*tensor.Tensor, error) {
		gate, err := ops.Index(both[0], "[:, 0::2]")
		if err != nil {
			return nil, err
		}
		up, err := ops.Index(both[0], "[:, 1::2]")
		return []*tensor.Tensor{gate, up}, err
	},
	toHF: func(a at, apart []*tensor.Tensor) ([]*tensor.Tensor, error) {
		shape := slices.Clone(apart[0].Shape)
		shape[1] *= 2
		asRows := func(_ at, t *tensor.Tensor) (*tensor.Tensor, error) {
			return ops.Reshape(t, t.Shape[0]*t.Shape[1], -1)
		}
		rows, err := tensorFunc(asRows).ofEach(a, apart)
		if err != nil {
			return nil, err
		}
		both, err := chain(rows[0],
			func(gate *tensor.Tensor) (*tensor.Tensor, error) { return ops.Concat(1, gate, rows[1]) },
			reshape(shape...))
		return []*tensor.Tensor{both}, err
	},
}
