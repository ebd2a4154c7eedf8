package grouped_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/grouped"
	"modelfs/internal/cpulevel"
	"modelfs/internal/modeltest"
)

func TestFixtures(t *testing.T) {
	for level := range cpulevel.Each() {
		t.Run(level.String(), modeltest.CheckFixtures)
	}
}

func names(tensors []*tensor.Tensor) (all []string) {
	for _, t := range tensors {
		all = append(all, t.Name)
	}
	return all
}

func TestTypesAndParts(t *testing.T) {
	for _, test := range []struct {
		fixture, weight, dtype string
		parts                  []string
	}{
		{"fp8-blocks", "up.weight", "F8_E4M3", []string{"weight", "weight_scale_inv"}},
		{"gptq-3", "up.weight", "GPTQ_INT3", []string{"qweight", "qzeros", "scales", "g_idx"}},
		{"ct-packed-4", "up.weight", "PACKED_INT4", []string{
			"weight_packed", "weight_scale", "weight_shape", "weight_zero_point",
		}},
		{"bnb-nf4", "up.weight", "BNB_NF4", []string{
			"weight", "weight.quant_state.bitsandbytes__nf4", "weight.absmax", "weight.quant_map",
		}},
		{"ct-int8", "up.weight", "SCALED_INT8", []string{"weight", "weight_scale", "weight_zero_point"}},
		{"gpt-oss", "hub.weight", "PACKED_MXFP4", []string{"blocks", "scales"}},
		{"gpt-oss", "original.weight", "PACKED_MXFP4", []string{"blocks", "scales"}},
		{"mlx", "bits6.weight", "MLX_INT6", []string{"weight", "scales", "biases"}},
	} {
		w, _ := modeltest.Open(t, "testdata/"+test.fixture+"/model.safetensors").Tensor(test.weight)
		if w.DType != test.dtype || !slices.Equal(names(w.Components().Tensors), test.parts) {
			t.Errorf("%s: got %s with parts %q", test.fixture, w.DType, names(w.Components().Tensors))
		}
		if w.RawIsComplete() ||
			!bytes.Equal(modeltest.Contents(t, w.Raw), modeltest.Contents(t, w.Components().Tensors[0].Raw)) {
			t.Errorf("%s: .raw should be the main member, and not complete", test.fixture)
		}
	}
}

// The commands take tensors for equal if their types, shapes, layouts and bytes are.
func TestLayoutTellsApartWhatBytesDoNot(t *testing.T) {
	retyped := func(t *tensor.Tensor, typ *codec.Type) *tensor.Tensor { return tensor.New(t.Name, typ, t.Shape, t.Raw) }
	swapped := retyped(gptqLayer[2], codec.F16)
	swapped.Layout = tensor.LayoutBigEndian
	seen := map[string]int{}
	for i, c := range []checkpoint{
		quantized(gptq4, gptqLayer...),
		quantized(gptq4+`, "format": "gptq_v2"`, gptqLayer...),
		quantized(gptq4+`, "group_size": 48`, gptqLayer...),
		quantized(gptq4, gptqLayer[0], gptqLayer[1], retyped(gptqLayer[2], codec.BF16)),
		quantized(gptq4, gptqLayer[0], gptqLayer[1], swapped),
		quantized(blocks, fp8Blocks...),
		quantized(blocks+`, "weight_block_size": [20, 16]`, fp8Blocks...),
	} {
		w := c.group(t).Tensors[0]
		if other, ok := seen[w.Layout]; ok || len(w.Extra) != len(c.tensors)-1 {
			t.Errorf("checkpoint %d has %d extras and the layout %q (as has %d: %v)", i, len(w.Extra), w.Layout,
				other, ok)
		}
		seen[w.Layout] = i
	}
}

func TestSettingsAsToolsAndPeopleWriteThem(t *testing.T) {
	const settings = `{` + awq4 + `}`
	want := modeltest.Contents(t, quantized(awq4, awqLayer...).weight(t))
	for name, files := range map[string]map[string]string{
		"byte-order mark": {"config.json": "\uFEFF{\r\n\"quantization_config\": " + settings + "}\r\n"},
		"UTF-16": {
			"config.json": "\xfe\xff" + strings.ReplaceAll(`{"quantization_config": `+settings+"}", "", "\x00") + "\n",
		},
		"Python's numbers": {
			"config.json": `{"a\"NaN": [NaN, Infinity, -Infinity], "b": "\\",
				"quantization_config": ` + settings + `}`,
		},
		"text_config": {"config.json": `{"text_config": {"quantization_config": ` + settings + `}}`},
		"upper case": {
			"config.json": `{"quantization_config": {"quant_method": "AWQ", "version": "GEMM",
				"bits": 4.0, "group_size": 32}}`,
		},
		"AutoAWQ's own": {
			"config.json": `{}`, "quant_config.json": `{"w_bit": 4, "q_group_size": 32, "version": "GEMM"}`,
		},
		"GPT-QModel's own": {"quantize_config.json": `{` + awq4 + `, "checkpoint_format": "gemm"}`},
	} {
		folder := source.Memory{}
		for file, text := range files {
			folder[file] = []byte(text)
		}
		if values, err := group(t, folder, awqLayer).Tensors[0].Values(); err != nil ||
			!bytes.Equal(modeltest.Contents(t, values), want) {
			t.Errorf("%s: the weight differs (error: %v)", name, err)
		}
	}
}

func TestOneMatrixOfMXFP4Blocks(t *testing.T) {
	w := bare(member("l.w_blocks", "U8", 4, 2, 16), member("l.w_scales", "U8", 4, 2)).group(t).Tensors[0]
	if w.Name != "l.w" || !slices.Equal(w.Shape, []int64{4, 64}) {
		t.Errorf("got %s of shape %v", w.Name, w.Shape)
	}
}

func TestFP8BlocksAre128UnlessStated(t *testing.T) {
	layer := list(member("l.weight", "F8_E4M3", 130, 130), member("l.weight_scale_inv", "F32", 2, 2))
	got := quantized(`"quant_method": "fp8"`, layer...).weight(t)
	want := quantized(blocks+`, "weight_block_size": [128, 128]`, layer...).weight(t)
	if !bytes.Equal(modeltest.Contents(t, got), modeltest.Contents(t, want)) {
		t.Error("the values differ")
	}
}

func TestGPTQHasOneGroupUnlessStated(t *testing.T) {
	layer := list(gptqLayer[0], member("l.qzeros", "I32", 1, 4), member("l.scales", "F16", 1, 32))
	got := quantized(`"quant_method": "gptq", "bits": 4`, layer...).weight(t)
	want := quantized(gptq4+`, "group_size": 64`, layer...).weight(t)
	if !bytes.Equal(modeltest.Contents(t, got), modeltest.Contents(t, want)) {
		t.Error("the values differ")
	}
}

func TestMXFP8InPartOfATileNeedsNoSettings(t *testing.T) {
	fixture := modeltest.Fixtures(t, "testdata/ct-mxfp8")[0]
	stored, err := modeltest.Open(t, fixture.Source).Stored()
	if err != nil {
		t.Fatal(err)
	}
	fixture.Check(t, bare(stored.Tensors...).group(t))
}

func TestMLXFindsALayersSettingsUnderAWrapper(t *testing.T) {
	var wrapped []*tensor.Tensor
	for _, t := range mlxLayer {
		wrapped = append(wrapped, t.Renamed("language_model."+t.Name))
	}
	// The model's own settings would fit the same shapes.
	c := withConfig(`{"quantization": {"bits": 2, "group_size": 64, "l": {"bits": 4, "group_size": 32}}}`, wrapped...)
	if w := c.group(t).Tensors[0]; w.DType != "MLX_INT4" {
		t.Errorf("got %s %v", w.DType, w.Shape)
	}
}

func TestWhatIsNotQuantizedStaysAsItIs(t *testing.T) {
	for name, c := range map[string]checkpoint{
		"FP8 without scales":   bare(fp8Codes, member("l.bias", "F8_E4M3", 32), member("norm.scale", "F32", 32)),
		"FP8 in a float model": withConfig(`{"dtype": "float8_e4m3fn"}`, fp8Codes),
		"integers":             bare(int8Layer[0], member("codes", "I16", 4, 4), member("B", "I32", 4, 4)),
		"floats with scales":   quantized(ct(`"num_bits": 4`), member("l.weight", "BF16", 32, 64), fp8Rows[1]),
		"orphans": quantized(gptq4, gptqLayer[1], gptqLayer[2], nvfp4Layer[1],
			member("l.g_idx", "I32", 64)),
		"buffers": quantized(gptq4, member("attn.bias", "U8", 1, 1, 8, 8),
			member("position_ids", "I64", 1, 8)),
	} {
		if got := c.group(t).Tensors; !slices.Equal(got, c.tensors) {
			t.Errorf("%s: got %q, or stand-ins for them", name, names(got))
		}
	}
}

// watched is a folder that records what is opened, and fails.
type watched struct {
	source.Memory
	opened []string
	err    error
}

func (w *watched) Open(name string) (source.Input, error) {
	w.opened = append(w.opened, name)
	return source.Input{}, w.err
}

func TestAnOrdinaryModelOpensNothing(t *testing.T) {
	folder := &watched{err: errors.New("no")}
	group(
		t,
		folder,
		list(member("l.weight", "BF16", 8, 8), member("gate.weight", "F32", 8, 1), member("norm.scale", "F32", 8),
			member("attn.bias", "U8", 1, 1, 8, 8), member("position_ids", "I64", 1, 8),
			member("bn.num_batches_tracked", "I64")),
	)
	if len(folder.opened) > 0 {
		t.Errorf("opened %q", folder.opened)
	}
}

func TestAStorageFailureIsNoFactAboutAWeight(t *testing.T) {
	for _, failure := range []error{blob.ErrChanged, &source.Error{Err: syscall.EIO}} {
		// The first needs its settings, the second does without, and the others may not be quantized at all.
		column := list(member("l.weight", "BF16", 32, 1), member("k.weight.absmax", "F32", 2))
		for _, tensors := range [][]*tensor.Tensor{gptqLayer, fp8Rows, list(fp8Codes), column} {
			c, _ := tensor.NewContainer(tensor.Container{Tensors: tensors, Siblings: &watched{err: failure}})
			if _, err := grouped.Group(c); !errors.Is(err, failure) {
				t.Errorf("%q: got error %v, want %v", names(tensors), err, failure)
			}
		}
	}
}

// untouchable is data that must not be read.
type untouchable struct{ blob.Blob }

func (untouchable) ReadAt([]byte, int64) (int, error) { panic("grouping read a tensor") }

// manyLayers has so many copies of a layer.
func manyLayers(count int, layer []*tensor.Tensor) (tensors []*tensor.Tensor) {
	for i := range count {
		for _, t := range layer {
			typ, _ := codec.ByName(t.DType)
			tensors = append(tensors,
				tensor.New(fmt.Sprint("model.layers.0.mlp.experts.", i, ".", t.Name), typ, t.Shape, untouchable{t.Raw}))
		}
	}
	return tensors
}

func TestGroupingReadsHeadersAlone(t *testing.T) {
	const layers = 5000
	c := quantized(gptq4, manyLayers(layers, and(gptqLayer, member("l.g_idx", "I32", 64)))...).group(t)
	if len(c.Tensors) != layers || c.Tensors[layers-1].DType != "GPTQ_INT4" {
		t.Errorf("got %d tensors, the last of type %s", len(c.Tensors), c.Tensors[len(c.Tensors)-1].DType)
	}
}

func TestAWeightOfMoreThan4GiBOfCodes(t *testing.T) {
	const rows, columns = 1 << 17, 1<<15 + 16
	ending := func(size int64, end []byte) blob.Blob {
		return blob.Concat(blob.Zeros(size-int64(len(end))), blob.Bytes(end))
	}
	const two = 0x40
	values := quantized(
		blocks,
		tensor.New("l.weight", codec.F8E4M3, []int64{rows, columns}, ending(rows*columns, []byte{two})),
		tensor.New("l.weight_scale_inv", codec.F32, []int64{rows / 16, columns / 16},
			ending(rows*columns/64, codec.Bytes([]float32{3}))),
	).weight(t)
	got := make([]float32, 2)
	if err := blob.Fill(values, codec.Bytes(got), values.Size()-8); err != nil || !slices.Equal(got, []float32{0, 6}) {
		t.Errorf("got %v (error: %v)", got, err)
	}
}
