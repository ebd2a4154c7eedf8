package main

import (
	"bytes"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// packs runs modelfs pack, which must succeed, and returns what it said.
func packs(t *testing.T, args ...string) string {
	t.Helper()
	result := mounttest.Run(t, append([]string{"pack", "--force"}, args...)...)
	if result.Status != 0 {
		t.Fatalf("pack %v: %+v", args, result)
	}
	return result.Stderr
}

func dtypes(t *testing.T, path string, names ...string) (found []string) {
	t.Helper()
	model := mt.Open(t, path)
	for _, name := range names {
		stored, _ := model.Tensor(name)
		found = append(found, stored.DType)
	}
	return found
}

func TestAnEditedArrayGoesBackQuantized(t *testing.T) {
	digests := mt.ReadFile(t, mixDigests)
	denseModel.enter(t)
	packs(t, "model.gguf", "q4.gguf", "--type", "q4_k_m", "--imatrix", "imatrix.gguf")
	wantMix(t, digests, "q4.gguf", "Q4_K_M --imatrix imatrix.gguf")

	const name = "blk.3.attn_k.weight"
	mt.WriteFile(t, "arrays/"+name+".npy", []byte(mounttest.Output(t, "cat", "model.gguf", name+".npy")))
	packs(t, "q4.gguf", "back.gguf", "--take", "*=arrays", "--type", "blk.3.attn_k.*=Q4_K", "--imatrix", "imatrix.gguf")
	wantMix(t, digests, "back.gguf", "Q4_K_M --imatrix imatrix.gguf")
}

func TestOverrides(t *testing.T) {
	denseModel.enter(t)
	names := []string{"blk.0.attn_v.weight", "blk.0.attn_k.weight", "blk.0.attn_norm.weight", "blk.1.attn_k.weight"}
	for whole, rest := range map[string]string{"": "F32", "bf16": "BF16", "Q5_K_S": "Q5_K"} {
		args := []string{"model.gguf", "out.gguf", "--type", "blk.0.*=q8_0", "--type", "blk.0.attn_k.*=F16"}
		if whole != "" {
			args = append(args, "--type", whole)
		}
		packs(t, args...)
		if got := dtypes(t, "out.gguf", names...); !slices.Equal(got, []string{"Q8_0", "F16", "F32", rest}) {
			t.Errorf("with --type %q the types are %v", whole, got)
		}
		if mounttest.Output(t, "cat", "out.gguf", names[0]+".raw") !=
			mounttest.Output(t, "cat", "model.gguf", names[0]+".raw", "--type", "Q8_0") {
			t.Errorf("with --type %q an override is not encoded from the source's values", whole)
		}
	}
}

func TestPackSaysWhatAMixCouldNotDo(t *testing.T) {
	madeModels[1].enter(t)
	partial, _ := imatrixOf(madeModels[1].gguf())
	partial.Tensors = partial.Tensors[2:]
	mt.WriteFile(t, "partial.gguf", partial.Bytes())
	said := packs(t, "model.gguf", "out.gguf", "--type", "Q4_K_S", "--imatrix", "partial.gguf")
	for _, want := range []string{`"blk.0.attn_k.weight" is Q5_0, not Q4_K`, `imatrix; the first: "blk.0.attn_v`} {
		if !strings.Contains(said, want) {
			t.Errorf("%q lacks %q", said, want)
		}
	}
}

func TestAMixSeesEditedKeysAndItsOwnCanBeEdited(t *testing.T) {
	denseModel.enter(t)
	prune := []string{"--drop", "blk.{8..16}.*", "--set", "llama.block_count=8"}
	packs(t, append([]string{"model.gguf", "pruned.gguf"}, prune...)...)
	packs(t, append([]string{"model.gguf", "out.gguf", "--type", "Q4_K_M"}, prune...)...)
	if mounttest.Output(t, "cat", "pruned.gguf", "model.Q4_K_M.gguf") != string(mt.ReadFile(t, "out.gguf")) {
		t.Error("pruning and quantizing at once differs from doing one after the other")
	}
	packs(t, append([]string{"model.gguf", "out.gguf", "--type", "Q4_K_M", "--imatrix", "imatrix.gguf",
		"--unset", "quantize.imatrix.file"}, prune...)...)
	if out := mt.ReadFile(t, "out.gguf"); bytes.Contains(out, []byte("imatrix.file")) {
		t.Error("the key that was unset is there")
	}
}

// withValue returns the dense model with one value of a tensor changed.
func withValue(name string, value float32) []byte {
	model := denseModel.gguf()
	at := slices.IndexFunc(model.Tensors, func(t mt.GGUFTensor) bool { return t.Name == name })
	copy(model.Tensors[at].Data[4*5:], mt.LittleEndian(value))
	return model.Bytes()
}

func TestQuantizingRefusesBadInput(t *testing.T) {
	denseModel.enter(t)
	const matrix, norm = "blk.9.attn_v.weight", "blk.2.attn_norm.weight"
	mt.WriteFile(t, "nan.gguf", withValue(matrix, float32(math.NaN())))
	mt.WriteFile(t, "inf.gguf", withValue(norm, float32(math.Inf(-1))))
	mt.WriteFile(t, "huge.gguf", withValue(matrix, 1e30))
	mt.WriteFile(t, "ragged.gguf", madeModels[2].gguf().Bytes())
	shard := denseModel.gguf()
	shard.Keys = []mt.Key{{Name: "split.no", Value: uint16(1)}, {Name: "split.count", Value: uint16(2)}}
	mt.WriteFile(t, "a-00002-of-00002.gguf", shard.Bytes())
	wider, deeper := denseModel, denseModel
	wider.hidden, deeper.layers = 768, 18
	for name, other := range map[string]madeModel{"wider.dat": wider, "deeper.dat": deeper} {
		_, asDat := imatrixOf(other.gguf())
		mt.WriteFile(t, name, asDat)
	}
	damaged, _ := imatrixOf(denseModel.gguf())
	copy(damaged.Tensors[0].Data, mt.LittleEndian(float32(math.NaN())))
	mt.WriteFile(t, "damaged.gguf", damaged.Bytes())
	packs(t, "model.gguf", "q8.gguf", "--type", "Q8_0")
	packs(t, "model.gguf", "model.safetensors")
	packs(t, "model.gguf", "bare.gguf", "--unset", "llama.block_count")

	for args, want := range map[string]string{
		"nan.gguf --type Q4_K_M":                        `"` + matrix + `" has NaN at index 5`,
		"inf.gguf --type Q8_0":                          `"` + norm + `" has -Inf at index 5`,
		"huge.gguf --type Q4_0":                         `"` + matrix + `" has values, or imatrix`,
		"ragged.gguf --type Q4_0":                       `"blk.0.ffn_down.weight" has rows of 40 values`,
		"ragged.gguf --type *down*=Q4_K":                `"blk.0.ffn_down.weight" has rows of 40 values`,
		"model.gguf --type Q4_0 --imatrix wider.dat":    `768 values for tensor "blk.0.ffn_down.weight"`,
		"model.gguf --type Q4_0 --imatrix deeper.dat":   `entry for tensor "blk.17.attn_k.weight"`,
		"model.gguf --type Q4_0 --imatrix damaged.gguf": `negative value for tensor "blk.0.attn_v.weight"`,
		"model.gguf --type Q4_0 --imatrix q8.gguf":      "llama-imatrix did not write it",
		"model.gguf --type Q4_0 --imatrix absent":       "absent: no such file",
		"model.gguf --type f16 --imatrix imatrix.gguf":  "serves only to quantize",
		"model.gguf --type Q2_K_S":                      `an entry for tensor "blk.0.attn_k.weight"`,
		"model.gguf --type iq3_m":                       "make IQ3_M with llama-quantize",
		"model.gguf --type *=IQ2_XS":                    "make IQ2_XS with llama-quantize",
		"model.gguf --type *=Q4_K_M":                    "choose from",
		"model.gguf --type *norm*=Q8_0":                 "must keep their type",
		"model.gguf --type Q4_0 --format safetensors":   "no block types",
		"q8.gguf --type Q4_0":                           "--requantize",
		"q8.gguf --type output.weight=Q4_0":             `"output.weight" is already quantized`,
		"bare.gguf --type Q4_0":                         "a mix needs a model for llama.cpp",

		"model.safetensors --type Q4_0 --unset llama.block_count": "needs its config.json",
		"a-00002-of-00002.gguf --type Q4_0 --one-shard":           "leave out --one-shard",
	} {
		t.Run(args, func(t *testing.T) {
			mt.WriteFile(t, "out.gguf", []byte("old"))
			fields := strings.Fields(args)
			result := mounttest.Run(t, append([]string{"pack", "--force", fields[0], "out.gguf"}, fields[1:]...)...)
			wantRefusal(t, result, want)
			if string(mt.ReadFile(t, "out.gguf")) != "old" {
				t.Error("OUT has changed")
			}
		})
	}
	overwrite := mounttest.Run(t, "pack", "model.gguf", "imatrix.gguf", "--force", "--type", "Q4_0",
		"--imatrix", "imatrix.gguf")
	wantRefusal(t, overwrite, "is one of the sources")
}

func TestRequantizingEncodesTheDecodedValues(t *testing.T) {
	denseModel.enter(t)
	packs(t, "model.gguf", "q8.gguf", "--type", "Q8_0")
	packs(t, "q8.gguf", "decoded.gguf", "--type", "f32")
	if mounttest.Output(t, "cat", "q8.gguf", "model.Q4_0.gguf", "--requantize") !=
		mounttest.Output(t, "cat", "decoded.gguf", "model.Q4_0.gguf") {
		t.Error("the files differ")
	}
	if mounttest.Output(t, "cat", "q8.gguf", "model.Q8_0.gguf") != string(mt.ReadFile(t, "q8.gguf")) {
		t.Error("tensors that have their type already are not copied")
	}
}

func TestAMixLeavesIntegers(t *testing.T) {
	t.Chdir(t.TempDir())
	const name, i32 = "blk.0.table.weight", 26
	table := mt.LittleEndian(slices.Repeat([]int32{1, 20, 300, 4000}, 128))
	model := denseModel.gguf()
	model.Tensors = append(model.Tensors, mt.GGUFTensor{Name: name, TypeID: i32, Shape: []uint64{2, 256}, Data: table})
	mt.WriteFile(t, "model.gguf", model.Bytes())
	if mounttest.Output(t, "cat", "model.gguf", name+".raw", "--type", "Q4_K_M") != string(table) {
		t.Error("the table has changed")
	}
}

func TestAMatrixKeepsItsScale(t *testing.T) {
	t.Chdir(t.TempDir())
	model := denseModel.gguf()
	model.Tensors = append(model.Tensors, mt.F32Tensor("blk.0.attn_v.scale", 3))
	mt.WriteFile(t, "scaled.gguf", model.Bytes())
	mt.WriteFile(t, "plain.gguf", denseModel.gguf().Bytes())
	packs(t, "scaled.gguf", "out.gguf", "--type", "Q4_0")
	packs(t, "scaled.gguf", "stored.gguf", "--type", "Q4_0", "--stored")
	const raw = "blk.0.attn_v.weight.raw"
	weight, _ := mt.Open(t, "out.gguf").Tensor("blk.0.attn_v.weight")
	if !weight.IsGrouped() || !bytes.Equal(mt.ReadFile(t, "out.gguf"), mt.ReadFile(t, "stored.gguf")) ||
		mounttest.Output(t, "cat", "out.gguf", raw) != mounttest.Output(t, "cat", "plain.gguf", raw, "--type", "Q4_0") {
		t.Error("the matrix was not encoded by itself, beside its scale")
	}
}

func TestMountedMixes(t *testing.T) {
	mounttest.RequireFUSE(t)
	digests := mt.ReadFile(t, mixDigests)
	denseModel.enter(t)
	for _, io := range []string{"direct", "cache"} {
		m := mounttest.Start(t, "--io", io, "--type", "Q8_0", "--imatrix", "imatrix.dat", "model.gguf")
		wantMix(t, digests, m.Path("model.q4_k.gguf"), "Q4_K_M --imatrix imatrix.dat")
	}
	overridden := mounttest.Start(t, "--type", "*.attn_output.*=Q6_K", "model.gguf")
	wantMix(t, digests, overridden.Path("model.Q4_K_M.gguf"), "Q4_K_M --tensor-type attn_output=q6_k")
	packs(t, overridden.Dir, "out.gguf")
	if got := dtypes(t, "out.gguf", "blk.0.attn_output.weight"); got[0] != "Q6_K" {
		t.Errorf("through the mount, an overridden tensor is %s", got[0])
	}

	m := mounttest.Start(t, "--imatrix", "imatrix.gguf", "model.gguf")
	view := m.Path("model.Q4_K_M.gguf")
	packs(t, m.Dir, "out.gguf", "--type", "Q4_K_M")
	wantMix(t, digests, "out.gguf", "Q4_K_M --imatrix imatrix.gguf")
	if result := mounttest.Run(t, "diff", "out.gguf", view); result.Status != 0 {
		t.Errorf("diff with the view: %+v", result)
	}
	if _, err := os.Stat(m.Path("model.IQ2_XS.gguf")); !os.IsNotExist(err) {
		t.Errorf("a mix that is refused gives %v", err)
	}

	noErrors(t, replaceFile("imatrix.gguf", mt.ReadFile(t, "imatrix.dat")))
	packs(t, "model.gguf", "out.gguf", "--type", "Q4_K_M", "--imatrix", "imatrix.gguf")
	mounttest.Eventually(t, "the view follows the imatrix", func() bool {
		now, _ := os.ReadFile(view)
		return bytes.Equal(now, mt.ReadFile(t, "out.gguf"))
	})
}

func TestAViewIsAsPrivateAsItsImatrix(t *testing.T) {
	mounttest.RequireFUSE(t)
	mounttest.Require(t, os.Geteuid() == 0, "root, for --allow-other")
	denseModel.enter(t)
	folder, err := os.Getwd()
	noErrors(t, err, os.Chmod(folder, 0o755), os.Chmod(folder+"/..", 0o755), os.Chmod("imatrix.gguf", 0o600))
	for imatrix, public := range map[string]bool{"imatrix.gguf": false, "imatrix.dat": true} {
		m := mounttest.Start(t, "--allow-other", "--imatrix", imatrix, "model.gguf")
		info, err := os.Stat(m.Path("model.Q4_0.gguf"))
		noErrors(t, err)
		if (info.Mode()&0o004 != 0) != public {
			t.Errorf("with %s the view's mode is %v", imatrix, info.Mode())
		}
	}
}
