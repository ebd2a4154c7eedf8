package llamacpp

import (
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// A role is what a matrix does in a model, as far as a mix cares.
type role int

const (
	other role = iota
	head
	embeddings
	attnV
	attnK
	attnOutput
	ffnDown
)

// roleMarks are the parts of a name that tell its role.
var roleMarks = []struct {
	mark string
	role role
}{
	{"attn_qkv.weight", attnV}, {"attn_kv_b.weight", attnV}, {"attn_v.weight", attnV},
	{"attn_k.weight", attnK}, {"attn_output.weight", attnOutput}, {"ffn_down", ffnDown},
}

func roleOf(name string) role {
	switch name {
	case "output.weight":
		return head
	case "token_embd.weight", "per_layer_token_embd.weight":
		return embeddings
	}
	for _, m := range roleMarks {
		if strings.Contains(name, m.mark) {
			return m.role
		}
	}
	return other
}

// unquantized are the parts of a name that make llama-quantize leave a matrix as it is.
var unquantized = []string{
	"_norm.weight", "ffn_gate_inp.weight", "altup", "laurel", "per_layer_model_proj",
	"ssm_conv1d", "shortconv.conv.weight", "attn_rel_b.weight",
	"time_mix_first.weight", "time_mix_lerp_fused.weight", "time_mix_decay_w1.weight", "time_mix_decay_w2.weight",
	"time_mix_w0.weight", "time_mix_w1.weight", "time_mix_w2.weight",
	"time_mix_v0.weight", "time_mix_v1.weight", "time_mix_v2.weight",
	"time_mix_a0.weight", "time_mix_a1.weight", "time_mix_a2.weight", "time_mix_g1.weight", "time_mix_g2.weight",
	".position_embd", "sam.pos_embd", "sam.neck.", "sam.net_", ".rel_pos", ".patch_embd", ".patch_merger",
}

// Quantizable reports whether llama-quantize would quantize a tensor. llama.cpp cannot run the others in blocks.
func Quantizable(t *tensor.Tensor) bool {
	if data, err := t.Data(); err == nil && !data.IsFloat() {
		return false
	}
	return len(Squeezed(t.Shape)) > 1 && strings.HasSuffix(t.Name, "weight") &&
		t.Name != "position_embd.weight" && t.Name != "token_types.weight" &&
		!slices.ContainsFunc(unquantized, func(mark string) bool { return strings.Contains(t.Name, mark) })
}

// Squeezed returns a shape as ggml writes it: without outer dimensions of 1, but with at least one.
func Squeezed(shape []int64) []int64 {
	for len(shape) > 0 && shape[0] == 1 {
		shape = shape[1:]
	}
	if len(shape) == 0 {
		return []int64{1}
	}
	return shape
}

// layerOf returns the N of a name that starts with blk.N, or -1.
func layerOf(name string) int64 {
	rest, inBlock := strings.CutPrefix(name, "blk.")
	number, _, _ := strings.Cut(rest, ".")
	layer, err := strconv.ParseInt(number, 10, 32)
	if !inBlock || err != nil {
		return -1
	}
	return layer
}

// traits are what the mixes ask about a model.
type traits struct {
	architecture    string
	layers, experts int64
	// heads and keyHeads are those of the first layer.
	heads, keyHeads int64
	hasImatrix      bool
}

func traitsOf(metadata meta.Map) (m traits, err error) {
	m.architecture = metadata.Text("general.architecture")
	m.layers, _ = metadata.Get(m.architecture + ".block_count").Int()
	m.experts, _ = metadata.Get(m.architecture + ".expert_count").Int()
	m.heads, err = ofFirstLayer(metadata.Get(m.architecture+".attention.head_count"), 0)
	if err == nil {
		m.keyHeads, err = ofFirstLayer(metadata.Get(m.architecture+".attention.head_count_kv"), m.heads)
	}
	return m, err
}

// ofFirstLayer reads a setting that is one number, or one for each layer.
func ofFirstLayer(setting meta.Value, otherwise int64) (int64, error) {
	if list, ok := setting.List(); ok && list.Len() > 0 {
		page, err := list.Page(0)
		if err != nil {
			return 0, err
		}
		setting = page[0]
	}
	if n, ok := setting.Int(); ok {
		return n, nil
	}
	return otherwise, nil
}

// is70B reports whether llama.cpp calls the model that, which it tells by the number of layers.
func (m traits) is70B() bool {
	switch m.architecture {
	case "llama", "llama-embed":
		return m.layers == 80 && m.heads != m.keyHeads
	case "qwen2", "qwen2vl", "deci", "olmo":
		return m.layers == 80
	}
	return m.architecture == "jais2" && m.layers == 68
}

// A site is where a tensor stands in a model: it is number i of the n that have its role.
type site struct {
	traits
	i, n int64
}

type condition func(site) bool

func always(site) bool         { return true }
func early(s site) bool        { return s.i < s.n/8 }
func veryEarly(s site) bool    { return s.i < s.n/16 }
func favoured(s site) bool     { return early(s) || s.i >= 7*s.n/8 || (s.i-s.n/8)%3 == 2 }
func sharesKeys(s site) bool   { return s.keyHeads > 0 && s.heads/s.keyHeads >= 4 }
func eightExperts(s site) bool { return s.experts == 8 }
func falcon(s site) bool       { return s.architecture == "falcon" }
func calibrated(s site) bool   { return s.hasImatrix }

func amongFirst(n int64) condition  { return func(s site) bool { return s.i < n } }
func not(c condition) condition     { return func(s site) bool { return !c(s) } }
func both(a, b condition) condition { return func(s site) bool { return a(s) && b(s) } }
