package hf_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
)

// differences aligns in both orders, and lists the tensors that differ, or are only in the
// original (-) or the GGUF (+).
func differences(t *testing.T, original, result *tensor.Container) (found []string) {
	t.Helper()
	a, b, isConversion, err := hf.Align(original, result)
	otherB, otherA, _, otherErr := hf.Align(result, original)
	if err != nil || otherErr != nil || !isConversion {
		t.Fatalf("converted: %v; errors: %v, %v", isConversion, err, otherErr)
	}
	if len(otherA.Tensors) != len(a.Tensors) || len(otherB.Tensors) != len(b.Tensors) {
		t.Fatal("the order of the arguments matters")
	}
	for _, left := range a.Tensors {
		right, paired := b.Tensor(left.Name)
		_, undecodable := left.Data()
		switch {
		case !paired:
			found = append(found, "-"+left.Name)
		case undecodable != nil || !sameValues(left, right):
			found = append(found, left.Name)
		case left.RawIsComplete() && left.DType == right.DType && !must(blob.Equal(left.Raw, right.Raw)):
			t.Errorf("%s: its stored bytes do not go with its values", left.Name)
		}
	}
	for _, right := range b.Tensors {
		if _, paired := a.Tensor(right.Name); !paired {
			found = append(found, "+"+right.Name)
		}
	}
	slices.Sort(found)
	return found
}

func TestConversionsAlign(t *testing.T) {
	for _, family := range familyNames {
		if found := differences(t, original(t, family), converted(t, family)); found != nil {
			t.Errorf("%s: %v", family, found)
		}
		for name, each := range map[string]edit{
			"as saved":   func(*draft) {},
			"base model": rename(strings.NewReplacer("model.", "", "transformer.", "").Replace),
			"multimodal": prefixed("language_model."),
		} {
			if found := differences(t, edited(textModel(t, family), each), converted(t, family)); found != nil {
				t.Errorf("%s, %s: %v", family, name, found)
			}
		}
	}
}

func TestQuantizedOriginalsAlign(t *testing.T) {
	for _, family := range familyNames {
		for _, linear := range []bool{false, true} {
			c := edited(original(t, family), put(zeros("model.layers.0.mlp.up_proj.input_scale", codec.F32, 1)))
			for _, each := range c.Tensors {
				if len(each.Shape) != 2 || !strings.Contains(each.Name, ".0.") && !strings.Contains(each.Name, ".c_") {
					continue
				}
				if linear && family == "gpt2" {
					each = transposedByHand(each)
				}
				c = edited(c, put(asGrouped(each)))
			}
			if found := differences(t, c, converted(t, family)); found != nil {
				t.Errorf("%s: %v", family, found)
			}
		}
	}
}

func TestWhatIsADifference(t *testing.T) {
	embedding := get(original(t, "qwen3"), "model.embed_tokens.weight")
	const expert = "model.layers.0.mlp.experts.%d.up_proj.weight"
	for name, c := range map[string]struct {
		family string
		edits  []edit
		want   []string
	}{
		"tied head":     {"qwen3", []edit{put(embedding.Renamed("lm_head.weight"))}, nil},
		"only the head": {"qwen3", []edit{put(embedding.Renamed("lm_head.weight")), drop(embedding.Name)}, nil},
		"untied head": {"qwen3",
			[]edit{put(zeros("lm_head.weight", codec.BF16, embedding.Shape...))}, []string{"-output.weight"}},
		"head is absent": {"llama", []edit{drop("lm_head.weight")}, []string{"output.weight"}},
		"mask":           {"gpt2", []edit{put(zeros("transformer.h.0.attn.bias", codec.Boolean, 1, 1, 4, 4))}, nil},
		"frequencies": {"llama",
			[]edit{put(zeros("model.layers.0.self_attn.rotary_emb.inv_freq", codec.F32, 4))}, nil},
		"unknown":     {"llama", []edit{put(zeros("score.weight", codec.F32, 2))}, []string{"-score.weight"}},
		"named twice": {"llama", []edit{put(zeros("norm.weight", codec.F32, 16))}, []string{"-norm.weight"}},
		"other values": {"gemma3",
			[]edit{put(zeros("model.norm.weight", codec.F32, 8))}, []string{"output_norm.weight"}},
		"unfit rows": {
			"llama", []edit{put(zeros("model.layers.0.self_attn.q_proj.weight", codec.F32, 5, 16))},
			[]string{"+blk.0.attn_q.weight", "-model.layers.0.self_attn.q_proj.weight"},
		},
		"missing expert": {
			"qwen3moe", []edit{drop(fmt.Sprintf(expert, 1))},
			[]string{"+blk.0.ffn_up_exps.weight", "-" + fmt.Sprintf(expert, 0), "-" + fmt.Sprintf(expert, 2)},
		},
	} {
		got := differences(t, edited(original(t, c.family), c.edits...), converted(t, c.family))
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestHeadThatTheConverterRepeated(t *testing.T) {
	result := converted(t, "gpt2")
	head := get(result, "token_embd.weight").Renamed("output.weight")
	if found := differences(t, original(t, "gpt2"), edited(result, put(head))); found != nil {
		t.Error(found)
	}
}

func TestLostEmbeddingsAreADifference(t *testing.T) {
	result := converted(t, "gemma3")
	short := fromFloats("token_embd.weight", floatsOf(get(result, "token_embd.weight"))[:275*8], 275, 8)
	got := differences(t, original(t, "gemma3"), edited(result, put(short)))
	if !slices.Equal(got, []string{short.Name}) {
		t.Error(got)
	}
}

func TestFusedExpertsAlign(t *testing.T) {
	c := original(t, "qwen3moe")
	fuse := func(name string, shape []int64, matrices ...string) {
		var values []float32
		for expert := range 3 {
			for _, matrix := range matrices {
				part := fmt.Sprintf("model.layers.1.mlp.experts.%d.%s_proj.weight", expert, matrix)
				values = append(values, floatsOf(get(c, part))...)
				c = edited(c, drop(part))
			}
		}
		c = edited(c, put(fromFloats("model.layers.1.mlp.experts."+name, values, shape...)))
	}
	fuse("gate_up_proj", []int64{3, 16, 16}, "gate", "up")
	fuse("down_proj", []int64{3, 16, 8}, "down")
	if found := differences(t, c, converted(t, "qwen3moe")); found != nil {
		t.Error(found)
	}
}

// A GGUF whose maker forgot a change has the original's bytes, and diff trusts equal bytes.
func TestChangedTensorsDoNotPassForTheirSource(t *testing.T) {
	const keys = "model.layers.1.self_attn.k_proj.weight"
	opaque := tensor.Opaque(keys, "F6_E2M3", []int64{16, 16}, blob.Zeros(192), errors.New("unknown"))
	queries := get(original(t, "llama"), "model.layers.0.self_attn.q_proj.weight")
	for _, c := range []struct {
		family, to string
		from       *tensor.Tensor
	}{
		{"llama", "blk.0.attn_q.weight", queries},
		{"llama", "blk.0.attn_q.weight", asGrouped(queries)},
		{"llama", "blk.1.attn_k.weight", opaque},
		{"gpt2", "blk.0.attn_output.weight", get(original(t, "gpt2"), "transformer.h.0.attn.c_proj.weight")},
		{"gemma2", "output_norm.weight", get(original(t, "gemma2"), "model.norm.weight")},
		{"gemma3", "output_norm.weight", get(original(t, "gemma3"), "model.norm.weight")},
	} {
		aligned, _, _, err := hf.Align(edited(original(t, c.family), put(c.from)), converted(t, c.family))
		if err != nil {
			t.Fatal(err)
		}
		if got := get(aligned, c.to); got.Layout == c.from.Layout && must(blob.Equal(got.Raw, c.from.Raw)) {
			t.Errorf("%s: %s is stored as %s is", c.family, c.to, c.from.Name)
		}
	}
}

func TestOtherPairsStayAsTheyAre(t *testing.T) {
	llama := converted(t, "llama")
	ggufNames := edited(original(t, "llama"), func(d *draft) { d.tensors = llama.Tensors })
	for _, pair := range [][2]*tensor.Container{
		{llama, converted(t, "llama3")},
		{original(t, "llama"), original(t, "qwen2")},
		{original(t, "gpt2"), llama},
		{ggufNames, llama},
		{edited(llama, set("general.architecture", "mamba")), original(t, "llama")},
	} {
		a, b, isConversion, err := hf.Align(pair[0], pair[1])
		if a != pair[0] || b != pair[1] || isConversion || err != nil {
			t.Errorf("converted: %v; error: %v", isConversion, err)
		}
	}
}
