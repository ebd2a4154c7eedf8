package main

import (
	"archive/zip"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"modelfs/formats/codec"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

func TestVerify(t *testing.T) {
	experts := make([]float32, 4*2*8)
	experts[2*16+8+3], experts[63], experts[5] = nan32, nan32, -inf32
	bad := tempGGUF(t, "m", mt.F32Tensor("fine", 1),
		mt.GGUFTensor{Name: "exps", Shape: []uint64{4, 2, 8}, Data: codec.Bytes(experts)})
	wantOutput(t, mounttest.Run(t, "verify", bad), exitFound,
		"exps: 2 NaN, first at [2, 1, 3]; 1 Inf, first at [0, 0, 5]")
	wantJSON(t, mounttest.Run(t, "verify", "--json", bad), exitFound, `{"ok": false, "tensors": {
		"fine": {"status": "ok"},
		"exps": {"status": "nonfinite", "nan": 2, "first_nan": [2, 1, 3], "first_inf": [0, 0, 5]}}}`)
	wantOutput(t, mounttest.Run(t, "verify", bad, "fine"), exitFine, "no damage")

	whole := mt.ReadFile(t, tinyLlama)
	long := tempFile(t, "long.gguf", append(whole, make([]byte, 100)...))
	wantOutput(t, mounttest.Run(t, "verify", long), exitFound, "100 trailing bytes")
	cut := tempFile(t, "cut.gguf", whole[:len(whole)/2])
	wantOutput(t, mounttest.Run(t, "verify", cut), exitFound, "truncated")
	wantJSON(t, mounttest.Run(t, "verify", "--json", filepath.Dir(cut)), exitFound, `{"ok": false, "tensors": {}}`)
	notes := tempFile(t, "notes.txt", []byte("not a model"))
	for _, path := range []string{cut + ".missing", t.TempDir(), os.DevNull, notes} {
		wantRefusal(t, mounttest.Run(t, "verify", path), path)
	}
}

func TestVerifyClaimsOnlyWhatItChecked(t *testing.T) {
	mixed := tempGGUF(t, "m", unknownTensor("u", 200), mt.F32Tensor("w", 1))
	wantOutput(t, mounttest.Run(t, "verify", mixed), exitFine,
		"u: not checked for NaN", "read: 1 tensor not checked, no damage found in the others.")
	wantOutput(t, mounttest.Run(t, "verify", mixed, "u"), exitFine, "read: 1 tensor not checked.")
	folder := folderOf(t, map[string][]byte{"a.gguf": mt.ReadFile(t, mixed), "b.gguf": ggufOf(1)})
	wantOutput(t, mounttest.Run(t, "verify", folder), exitFine, "2 models: 1 ok, 1 partly checked.")
	wantJSON(t, mounttest.Run(t, "verify", "--json", folder), exitFine,
		`{"ok": true, "models": {"a.gguf": {"status": "partly_checked", "ok": true}}}`)
}

func TestVerifyChecksTheCRCsOfStoredMembers(t *testing.T) {
	array := mounttest.Output(t, "cat", tempGGUF(t, "a", mt.F32Tensor("w", 1, 2)), "w.npy")
	checkpoint := checkpointOf("abcdef")
	for _, c := range []struct {
		name, old, with string
		file            []byte
	}{
		{"data.pt", "abcdef", "abcdeg", checkpoint},
		{"pickle.pt", "weight", "weighu", checkpoint},
		{"data.npz", "\x80\x3f", "\x81\x3f", mt.Zip(zip.Store, "w.npy", array)},
	} {
		wantOutput(t, mounttest.Run(t, "verify", tempFile(t, c.name, c.file)), exitFine)
		flipped := tempFile(t, c.name, []byte(strings.Replace(string(c.file), c.old, c.with, 1)))
		wantOutput(t, mounttest.Run(t, "verify", flipped), exitFound, "its CRC is")
		wantOutput(t, mounttest.Run(t, "stats", flipped), exitTrouble)
	}
}

func TestVerifyReadsEveryModelBelowAFolder(t *testing.T) {
	optimizer := checkpointOf("abcdef")
	folder := folderOf(t, map[string][]byte{
		"config.json":       []byte("{}"),
		"model.safetensors": []byte(mounttest.Output(t, "cat", tempFile(t, "m.gguf", ggufOf(1)), "model.safetensors")),
		"optimizer.pt":      optimizer,
		"deep/er/m.gguf":    ggufOf(1),
	})
	wantOutput(t, mounttest.Run(t, "verify", folder), exitFine, "3 models: 3 ok.")
	wantRefusal(t, mounttest.Run(t, "verify", folder, "weight", "typo"), `"typo"`)

	mt.WriteFile(t, folder+"/deep/er/m.gguf", ggufOf(nan32))
	wantOutput(t, mounttest.Run(t, "verify", folder), exitFound, "== deep/er/m.gguf: damaged w: 1 NaN")
	wantOutput(t, mounttest.Run(t, "verify", folder, "weight"), exitFine)

	mt.WriteFile(t, folder+"/deep/er/m.gguf", ggufOf(1))
	mt.WriteFile(t, folder+"/optimizer.pt", optimizer[:len(optimizer)/2])
	wantOutput(t, mounttest.Run(t, "verify", folder), exitFound, "== optimizer.pt: refused", "2 ok, 1 refused.")
	wantJSON(t, mounttest.Run(t, "verify", "--json", folder), exitFound, `{
		"ok": false, "oddities": [], "tensors": {"w": {"status": "ok"}},
		"models": {"optimizer.pt": {"status": "damaged", "ok": false}, "model.safetensors": {"status": "ok"}}}`)
	wantRefusal(t, mounttest.Run(t, "verify", folder, "weight"), "optimizer.pt")
}

// The ids of ggml's types.
const ggmlQ8_0, ggmlBF16 = 8, 30

// randomMatrix returns a tensor of finite values, hardly any of them zero.
func randomMatrix(name string, typeID uint32) mt.GGUFTensor {
	const rows, columns = 24, 512
	data := make([]byte, map[uint32]int{ggmlQ8_0: rows * columns / 32 * 34, ggmlBF16: rows * columns * 2}[typeID])
	random := rand.New(rand.NewPCG(1, 2))
	for i := range data {
		data[i] = byte(1 + random.IntN(0x3f))
	}
	return mt.GGUFTensor{Name: name, Shape: []uint64{rows, columns}, TypeID: typeID, Data: data}
}

func TestVerifyFailsAPreallocatedDownload(t *testing.T) {
	requirePrograms(t, "fallocate")
	for _, typeID := range []uint32{ggmlQ8_0, ggmlBF16} {
		var model mt.GGUF
		for i := range 272 {
			model.Tensors = append(model.Tensors, randomMatrix(fmt.Sprint("t", i), typeID))
		}
		whole, tensorBytes := model.Bytes(), len(model.Tensors[0].Data)
		wantOutput(t, mounttest.Run(t, "verify", tempFile(t, "m.gguf", whole)), exitFine)
		for missing, want := range map[int]string{
			270 * tensorBytes:      "270 tensors unwritten",
			270*tensorBytes + 5000: "271 tensors unwritten",
			tensorBytes + 100:      "2 tensors unwritten",
			9000:                   "1 tensor unwritten",
		} {
			for _, extend := range []string{`truncate -s $2 $1`, `fallocate -l $2 $1`, `head -c $3 /dev/zero >> $1`} {
				path := tempFile(t, "m.gguf", whole[:len(whole)-missing])
				runShell(t, extend, path, fmt.Sprint(len(whole)), fmt.Sprint(missing))
				wantOutput(t, mounttest.Run(t, "verify", path), exitFound, want, "did not finish")
			}
		}
	}
}

func TestVerifyTellsSoundZerosFromHoles(t *testing.T) {
	zeroed := func(name string, typeID uint32, firstRow, rows int) mt.GGUFTensor {
		matrix := randomMatrix(name, typeID)
		rowBytes := len(matrix.Data) / int(matrix.Shape[0])
		clear(matrix.Data[firstRow*rowBytes:][:rows*rowBytes])
		return matrix
	}
	sparseCopy := func(path string) string {
		runShell(t, `cp --sparse=always $1 $1.sparse`, path)
		return path + ".sparse"
	}
	for _, typeID := range []uint32{ggmlQ8_0, ggmlBF16} {
		tensors := []mt.GGUFTensor{zeroed("token_embd.weight", typeID, 3, 20)}
		for layer := range 10 {
			tensors = append(tensors,
				randomMatrix(fmt.Sprint(layer, ".q.lora_A.weight"), typeID),
				zeroed(fmt.Sprint(layer, ".q.lora_B.weight"), typeID, 0, 24),
				mt.F32Tensor(fmt.Sprint(layer, ".q.bias"), make([]float32, 4096)...))
		}
		adapter := tempGGUF(t, "adapter", tensors...)
		wantOutput(t, mounttest.Run(t, "verify", adapter), exitFine)
		wantOutput(t, mounttest.Run(t, "verify", sparseCopy(adapter)), exitFine)
	}

	zeros := mounttest.Output(t, "cat", tempGGUF(t, "m", zeroed("w", ggmlBF16, 0, 24)), "w.npy")
	array := tempFile(t, "zeros.npy", []byte(zeros))
	wantOutput(t, mounttest.Run(t, "verify", sparseCopy(array)), exitFine)

	for _, rows := range []int{24, 12} {
		pruned := tempGGUF(t, "m", randomMatrix("v", ggmlBF16), zeroed("w", ggmlBF16, 0, rows))
		wantOutput(t, mounttest.Run(t, "verify", sparseCopy(pruned)), exitFine)
	}
}

func TestVerifyFindsAHoleThatTakesWholeRows(t *testing.T) {
	requirePrograms(t, "fallocate")
	const block = 4096
	v, w := randomMatrix("v", ggmlBF16), randomMatrix("w", ggmlBF16)
	aligned := mt.GGUF{
		Alignment: block,
		Keys:      []mt.Key{{Name: "general.alignment", Value: uint32(block)}},
		Tensors:   []mt.GGUFTensor{v, w},
	}.Bytes()
	for size, want := range map[int]string{
		len(w.Data):     "all zeros",
		len(w.Data) / 2: "zeros from 0% to 50% of its data",
	} {
		path := tempFile(t, "m.gguf", aligned)
		runShell(t, `fallocate --punch-hole -o $2 -l $3 $1`, path, fmt.Sprint(block+len(v.Data)), fmt.Sprint(size))
		wantJSON(t, mounttest.Run(t, "verify", "--json", path), exitFound, fmt.Sprintf(`{"ok": false, "tensors": {
			"v": {"status": "ok"}, "w": {"status": "unwritten", "unwritten": "%s, with a hole in the file"}}}`, want))
	}
}
