package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/transform/quantize"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

var llamaQuantize = flag.String("llama-quantize", "", "rewrite "+mixDigests+" with this program")

const mixDigests = "testdata/llama-quantize.txt"

// A madeModel has the settings and the kinds of tensor that a mix goes by. Its matrices have few rows.
type madeModel struct {
	name, architecture        string
	layers, keyHeads, experts uint32
	width, hidden, rows       uint64
	tied, fused               bool
}

var (
	denseModel = madeModel{
		name: "dense", architecture: "llama", layers: 17, keyHeads: 2, width: 256, hidden: 512, rows: 2,
	}

	madeModels = []madeModel{
		denseModel,
		{name: "tied", architecture: "qwen2", layers: 9, keyHeads: 8, width: 96, hidden: 256, rows: 2, tied: true},
		{name: "ragged", architecture: "llama", layers: 2, keyHeads: 4, width: 256, hidden: 40, rows: 2},
		{name: "experts8", architecture: "llama", layers: 8, keyHeads: 2, experts: 8, width: 256, hidden: 256, rows: 2},
		{
			name: "experts3", architecture: "qwen2moe", layers: 9, keyHeads: 4, experts: 3,
			width: 256, hidden: 256, rows: 3,
		},
		{
			name: "falcon", architecture: "falcon", layers: 17, keyHeads: 1, fused: true,
			width: 256, hidden: 256, rows: 2,
		},
		{name: "70b", architecture: "llama", layers: 80, keyHeads: 4, width: 256, hidden: 256, rows: 2, fused: true},
		{name: "72b", architecture: "qwen2vl", layers: 80, keyHeads: 8, width: 256, hidden: 256, rows: 2, fused: true},
	}
)

// noise has no product that a compiler could fuse, so it is the same on every CPU.
func noise(r *rand.Rand, count uint64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(r.IntN(4096)-r.IntN(4096)) / 65536
	}
	return values
}

func (m madeModel) gguf() mt.GGUF {
	a := m.architecture
	g := mt.GGUF{Keys: []mt.Key{
		{Name: "general.architecture", Value: a},
		{Name: "general.file_type", Value: uint32(0)},
		{Name: a + ".block_count", Value: m.layers},
		{Name: a + ".context_length", Value: uint32(64)},
		{Name: a + ".embedding_length", Value: uint32(m.width)},
		{Name: a + ".attention.head_count", Value: uint32(8)},
		{Name: a + ".attention.head_count_kv", Value: slices.Repeat([]uint32{m.keyHeads}, int(m.layers))},
		{Name: a + ".attention.layer_norm_rms_epsilon", Value: float32(1e-5)},
		{Name: a + ".attention.layer_norm_epsilon", Value: float32(1e-5)},
		{Name: a + ".expert_count", Value: m.experts},
		{Name: a + ".expert_used_count", Value: min(m.experts, 2)},
	}}
	if a == "qwen2vl" {
		g.Keys = append(g.Keys, mt.Key{Name: a + ".rope.dimension_sections", Value: []int32{4, 6, 6, 0}})
	}
	r := rand.New(rand.NewPCG(1, 2))
	add := func(name string, shape ...uint64) {
		count := uint64(1)
		for _, dim := range shape {
			count *= dim
		}
		g.Tensors = append(g.Tensors, mt.GGUFTensor{Name: name, Shape: shape, Data: mt.LittleEndian(noise(r, count))})
	}
	add("token_embd.weight", m.rows, m.width)
	attention := []string{"attn_v", "attn_k", "attn_output"}
	if m.fused {
		attention = []string{"attn_qkv", "attn_output"}
	}
	for layer := range m.layers {
		block := fmt.Sprintf("blk.%d.", layer)
		add(block+"attn_norm.weight", m.width)
		add(block+"attn_k.bias", m.rows)
		for _, role := range attention {
			add(block+role+".weight", m.rows, m.width)
		}
		if m.experts == 0 {
			add(block+"ffn_down.weight", m.rows, m.hidden)
			continue
		}
		add(block+"ffn_gate_inp.weight", uint64(m.experts), m.width)
		add(block+"ffn_gate_inp_shexp.weight", 1, m.width)
		add(block+"ffn_down_exps.weight", uint64(m.experts), m.rows, m.hidden)
		add(block+"ffn_down_shexp.weight", m.rows, m.hidden)
	}
	if !m.tied {
		add("output.weight", m.rows, m.width)
	}
	return g
}

// imatrixOf returns an imatrix in both forms. Expert 1 has met no input.
func imatrixOf(model mt.GGUF) (asGGUF mt.GGUF, asDat []byte) {
	asGGUF.Keys = []mt.Key{
		{Name: "imatrix.datasets", Value: []string{strings.Repeat("long/", 30), "second"}},
		{Name: "imatrix.chunk_count", Value: uint32(3)},
		{Name: "imatrix.chunk_size", Value: uint32(512)},
	}
	r := rand.New(rand.NewPCG(3, 4))
	for _, t := range model.Tensors {
		if len(t.Shape) < 2 || !strings.HasPrefix(t.Name, "blk.") {
			continue
		}
		experts, columns := uint64(1), t.Shape[len(t.Shape)-1]
		if len(t.Shape) == 3 {
			experts = t.Shape[0]
		}
		sums, counts := make([]float32, experts*columns), []float32{7, 0, 3, 5, 1, 9, 11, 13}[:experts]
		for i := range sums {
			sums[i] = float32(1 + r.IntN(30)*r.IntN(30))
		}
		asGGUF.Tensors = append(asGGUF.Tensors,
			mt.GGUFTensor{Name: t.Name + ".in_sum2", Shape: []uint64{experts, columns}, Data: mt.LittleEndian(sums)},
			mt.GGUFTensor{Name: t.Name + ".counts", Shape: []uint64{experts, 1}, Data: mt.LittleEndian(counts)})
		asDat = slices.Concat(asDat, mt.LittleEndian(int32(len(t.Name))), []byte(t.Name),
			mt.LittleEndian([]int32{3, int32(len(sums))}), mt.LittleEndian(sums))
	}
	entries := mt.LittleEndian(int32(len(asGGUF.Tensors) / 2))
	return asGGUF, slices.Concat(entries, asDat, mt.LittleEndian([]int32{5, 4}), []byte("text"))
}

// enter makes a new working directory with model.gguf, imatrix.gguf and imatrix.dat.
func (m madeModel) enter(t *testing.T) {
	t.Chdir(t.TempDir())
	model := m.gguf()
	asGGUF, asDat := imatrixOf(model)
	mt.WriteFile(t, "model.gguf", model.Bytes())
	mt.WriteFile(t, "imatrix.gguf", asGGUF.Bytes())
	mt.WriteFile(t, "imatrix.dat", asDat)
}

// A mixCase is one job, as modelfs and as llama-quantize are told it.
type mixCase struct {
	mix          string
	ours, theirs []string
}

func (m madeModel) cases() (cases []mixCase) {
	weighted := []string{"--imatrix", "imatrix.gguf"}
	for _, mix := range quantize.Mixes() {
		cases = append(cases, mixCase{mix: mix}, mixCase{mix, weighted, weighted})
	}
	old := []string{"--imatrix", "imatrix.dat"}
	override := []string{"--type", "Q4_K_M", "--type", "*.attn_output.*=q6_k"}
	return append(cases, mixCase{mix: "Q3_K"}, mixCase{mix: "q4_k"}, mixCase{mix: "Q5_K"}, mixCase{"Q4_K_M", old, old},
		mixCase{"Q4_K_M", override, []string{"--tensor-type", "attn_output=q6_k"}})
}

const refused = "refused"

// ourDigest gives what modelfs cat would, without starting a process.
func (c mixCase) ourDigest(t *testing.T) string {
	var out strings.Builder
	cat := newCatCommand()
	cat.SetArgs(append([]string{"model.gguf", "model." + c.mix + ".gguf"}, c.ours...))
	cat.SetOut(&out)
	cat.SilenceErrors, cat.SilenceUsage = true, true
	if err := cat.ExecuteContext(t.Context()); err != nil {
		return refused
	}
	return mt.Digest([]byte(out.String()))[:16]
}

func (c mixCase) theirDigest(t *testing.T) string {
	args := append(slices.Clone(c.theirs), "model.gguf", "theirs.gguf", c.mix, "1")
	if mounttest.RunProgram(t, *llamaQuantize, args...).Status != 0 {
		return refused
	}
	return mt.Digest(mt.ReadFile(t, "theirs.gguf"))[:16]
}

func TestEveryMixIsLlamaQuantizes(t *testing.T) {
	path := filepath.Join(mt.ModuleRoot(t), "cmd/modelfs", mixDigests)
	digest := mixCase.ourDigest
	if *llamaQuantize != "" {
		digest = mixCase.theirDigest
	}
	var lines []string
	for _, model := range madeModels {
		model.enter(t)
		for _, c := range model.cases() {
			lines = append(lines, strings.Join(slices.Concat([]string{digest(c, t), model.name, c.mix}, c.theirs), " "))
		}
	}
	if *llamaQuantize != "" {
		mt.WriteFile(t, path, []byte(strings.Join(lines, "\n")+"\n"))
	}
	want := strings.Split(strings.TrimSpace(string(mt.ReadFile(t, path))), "\n")
	if len(want) != len(lines) {
		t.Fatalf("%s has %d cases, not %d; run scripts/run fixtures.quantize", mixDigests, len(want), len(lines))
	}
	for i := range want {
		if lines[i] != want[i] {
			t.Errorf("got %s, want %s", lines[i], want[i])
		}
	}
}

// wantMix requires a file to be llama-quantize's for a case of the dense model, such as "Q4_0".
func wantMix(t *testing.T, digests []byte, path, name string) {
	t.Helper()
	line := mt.Digest(mt.ReadFile(t, path))[:16] + " dense " + name + "\n"
	if !strings.Contains(string(digests), line) {
		t.Errorf("%s is not llama-quantize's %s", path, name)
	}
}
