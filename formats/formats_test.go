package formats_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/edit"
	"modelfs/formats/gguf"
	"modelfs/formats/meta"
	"modelfs/formats/safetensors"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

const groupedFixtures = "transform/grouped/testdata/"

// splitGGUF returns the path of the second of two shards, which holds the tensor "b".
func splitGGUF(t *testing.T) (path string) {
	t.Helper()
	folder := t.TempDir()
	for i, name := range []string{"m-00001-of-00002.gguf", "m-00002-of-00002.gguf"} {
		path = mt.WriteFile(t, filepath.Join(folder, name), mt.GGUF{
			Keys: []mt.Key{
				{Name: "split.no", Value: uint16(i)},
				{Name: "split.count", Value: uint16(2)},
				{Name: "split.tensors.count", Value: int32(2)},
			},
			Tensors: []mt.GGUFTensor{mt.F32Tensor("ab"[i:i+1], 1)},
		}.Bytes())
	}
	return path
}

func TestReadNeedsNoSiblings(t *testing.T) {
	read := func(path string) (*tensor.Container, error) {
		return formats.Read(source.Input{Blob: bytes.NewReader(mt.ReadFile(t, path)), Name: filepath.Base(path)})
	}
	if c, err := read(groupedFixtures + "awq/model.safetensors"); err != nil || len(c.Tensors) == 0 {
		t.Errorf("a quantized checkpoint gives %v", err)
	}
	if _, err := read(splitGGUF(t)); err == nil || !strings.Contains(err.Error(), "m-00001-of-00002.gguf") {
		t.Errorf("a shard gives %v", err)
	}
}

func TestLoadShardLeavesTheOthers(t *testing.T) {
	files := source.NewSet()
	defer files.Close()
	path := splitGGUF(t)
	if c, err := formats.Load(files, path); err != nil || len(c.Tensors) != 2 || c.Partial {
		t.Errorf("the whole is %+v, %v", c, err)
	}
	c, err := formats.LoadShard(files, path)
	if err != nil || len(c.Tensors) != 1 || c.Tensors[0].Name != "b" || !c.Partial || c.File != filepath.Base(path) {
		t.Errorf("the shard is %+v, %v", c, err)
	}
}

func TestOutputsAreFoundByNameAndExtension(t *testing.T) {
	for _, name := range formats.OutputNames() {
		byName, _ := formats.OutputNamed(strings.ToUpper(name))
		byPath, _ := formats.OutputFor("folder.onnx/" + strings.ToUpper(byName.File))
		if byName.Write == nil || byName.Name != name || byPath.Name != name {
			t.Errorf("%s is found as %q and %q", name, byName.Name, byPath.Name)
		}
	}
	_, byName := formats.OutputNamed("onnx")
	_, byPath := formats.OutputFor("no-extension")
	if byName || byPath {
		t.Error("a format that is only read is an output")
	}
}

func write(c *tensor.Container, edits edit.Edits) error {
	c, err := edits.Apply(c)
	if err == nil { // as a program does that calls a format's own package
		_, err = map[string]tensor.Writer{"gguf": gguf.Write, "safetensors": safetensors.Write}[edits.For](c)
	}
	return err
}

func TestEveryCheckpointCanBeWrittenAsStored(t *testing.T) {
	for _, fixture := range mt.Fixtures(t, groupedFixtures+"*") {
		for _, floats := range []*codec.Type{nil, codec.BF16} {
			edits := edit.Edits{Stored: true, Type: floats, For: "safetensors"}
			if err := write(mt.Open(t, fixture.Source), edits); err != nil {
				t.Errorf("%s: %v", fixture.Source, err)
			}
		}
	}
}

func TestCodesNeverPassForWeights(t *testing.T) {
	const (
		fp8, scaled     = groupedFixtures + "fp8-blocks/model.safetensors", "gguf/testdata/scaled.gguf"
		other, detached = "cannot join them", "parted it from its scales"
	)
	for _, c := range []struct{ source, format, drop, refusal string }{
		{fp8, "gguf", "", other},
		{groupedFixtures + "bnb-nf4/model.safetensors", "gguf", "", other},
		{groupedFixtures + "modelopt-nvfp4/model.safetensors", "gguf", "", other},
		{scaled, "safetensors", "", other},
		{scaled, "gguf", "*.scale", detached},
		{groupedFixtures + "fp8-no-config/model.safetensors", "safetensors", "*scale*", detached},
		{groupedFixtures + "fp8-fbgemm/model.safetensors", "safetensors", "*_scale", detached},
		{fp8, "safetensors", "*scale*", detached},
		{groupedFixtures + "ollama/model.safetensors", "safetensors", "*.global_scale", detached},
		{scaled, "gguf", "", ""},
		{groupedFixtures + "awq/model.safetensors", "gguf", "", ""},
	} {
		edits := edit.Edits{Stored: true, Drop: strings.Fields(c.drop), For: c.format}
		err := write(mt.Open(t, c.source), edits)
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestUndecodableCodesKeepTheirScales(t *testing.T) {
	unknown := func(scale byte) *tensor.Container {
		return safetensorsModel(t, `{"quantization_config": {"quant_method": "unheard-of"}}`,
			tensor.New("a.weight", codec.F8E4M3, []int64{2, 2}, blob.Zeros(4)),
			tensor.New("a.weight_scale", codec.F32, nil, blob.Bytes{0, 0, scale, 0x3f}),
			tensor.New("a.bias", codec.F32, []int64{2}, blob.Zeros(8)))
	}
	take := func(pattern string, scale byte) []edit.Take {
		return []edit.Take{{Pattern: pattern, From: unknown(scale)}}
	}
	for name, c := range map[string]struct {
		edits     edit.Edits
		isRefused bool
	}{
		"no edit":              {edit.Edits{}, false},
		"drop the bias":        {edit.Edits{Drop: []string{"a.bias"}}, false},
		"drop both":            {edit.Edits{Drop: []string{"a.weight*"}}, false},
		"rename both":          {edit.Edits{Rename: []edit.Rename{{From: "a.*", To: "b.*"}}}, false},
		"take both":            {edit.Edits{Take: take("a.weight*", 2)}, false},
		"take an equal scale":  {edit.Edits{Take: take("a.weight_scale", 1)}, false},
		"drop the scale":       {edit.Edits{Drop: []string{"*scale"}}, true},
		"rename the scale":     {edit.Edits{Rename: []edit.Rename{{From: "*_scale", To: "*_s"}}}, true},
		"rename the codes":     {edit.Edits{Rename: []edit.Rename{{From: "a.weight", To: "b.weight"}}}, true},
		"take the codes alone": {edit.Edits{Take: take("a.weight", 2)}, true},
		"round the scale":      {edit.Edits{Type: codec.F16}, true},
	} {
		c.edits.Stored, c.edits.For = true, "safetensors"
		err := write(unknown(1), c.edits)
		if (err != nil) != c.isRefused || c.isRefused && !strings.Contains(err.Error(), "parted it from its scales") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestNoFixtureLosesAScaleUnderUnknownSettings(t *testing.T) {
	unknown := source.Memory{"config.json": []byte(`{"quantization_config": {"quant_method": "unheard-of"}}`)}
	for fixture, scales := range map[string]string{
		"gpt-oss": "*_scales", "awq": "*.scales", "fp8-blocks": "*scale_inv", "modelopt-nvfp4": "*scale_2",
	} {
		file := mt.ReadFile(t, groupedFixtures+fixture+"/model.safetensors")
		c, err := formats.Read(source.Input{Blob: blob.Bytes(file), Name: "model.safetensors", Siblings: unknown})
		if err != nil {
			t.Fatal(err)
		}
		edits := edit.Edits{Stored: true, For: "safetensors", Rename: []edit.Rename{{From: "*", To: "model.*"}}}
		if err := write(c, edits); err != nil {
			t.Errorf("%s: %v", fixture, err)
		}
		edits.Drop = []string{scales}
		if err := write(c, edits); err == nil || !strings.Contains(err.Error(), "parted it from its scales") {
			t.Errorf("%s without %s: got %v", fixture, scales, err)
		}
	}
}

func TestDecodedWeightsAreWrittenWithoutComfyUIsMarks(t *testing.T) {
	const key = "_quantization_metadata"
	marked := mt.Open(t, groupedFixtures+"comfyui-metadata/model.safetensors")
	for _, edits := range []edit.Edits{{}, {Type: codec.BF16}, {Stored: true}} {
		c, err := edits.Apply(marked)
		if err != nil {
			t.Fatal(err)
		}
		file, err := formats.Named("safetensors").Write(c)
		if err != nil {
			t.Fatal(err)
		}
		if isMarked := bytes.Contains(mt.Contents(t, file), []byte(key)); isMarked != edits.Stored {
			t.Errorf("%+v: marked is %v", edits, isMarked)
		}
	}
}

func TestTakenCodesAreNeverDecodedByOtherSettings(t *testing.T) {
	marked := func(mark string) *tensor.Container {
		stored := tensor.Container{Format: "safetensors", Tensors: []*tensor.Tensor{
			tensor.New("a.weight", codec.I8, []int64{1, 256}, blob.Zeros(256)),
			tensor.New("a.weight_scale", codec.F32, nil, blob.Zeros(4)),
		}}
		listed := `{"layers": {"a": {"format": "int8_tensorwise"` + mark + `}}}`
		stored.Metadata.Set("_quantization_metadata", meta.Of(listed))
		c, err := tensor.NewContainer(stored)
		if err == nil {
			c, err = formats.Group(c)
		}
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	for mark, isRefused := range map[string]bool{"": false, `, "convrot": true`: true} {
		take := []edit.Take{{Pattern: "a.weight", From: marked(mark)}}
		err := write(marked(""), edit.Edits{Stored: true, Take: take, For: "safetensors"})
		if (err != nil) != isRefused || isRefused && !strings.Contains(err.Error(), "other values") {
			t.Errorf("%q: got %v", mark, err)
		}
	}
}

func TestTakenQweightsAreNeverDecodedByOtherSettings(t *testing.T) {
	const fixture = groupedFixtures + "gptq-4/"
	under := func(settings string) *tensor.Container {
		config := `{"quantization_config": {"bits": 4, "group_size": 32, ` + settings + `}}`
		c, err := formats.Read(source.Input{
			Blob: blob.Bytes(mt.ReadFile(t, fixture+"model.safetensors")), Name: "model.safetensors",
			Siblings: source.Memory{"config.json": []byte(config)},
		})
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	const own = `"quant_method": "gptq"`
	for settings, refusal := range map[string]string{
		own:                                      "",
		own + `, "checkpoint_format": "gptq_v2"`: "other values",
		`"quant_method": "unheard-of"`:           "this model's kind of weight",
	} {
		for _, c := range []struct{ take, drop string }{{"up.*", ""}, {"up.[qsg]*", ""}, {"up.*", "up.g_idx"}} {
			take := []edit.Take{{Pattern: c.take, From: under(settings)}}
			edits := edit.Edits{Stored: true, Take: take, Drop: strings.Fields(c.drop), For: "safetensors"}
			err := write(under(own), edits)
			if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
				t.Errorf("%s, %v: got %v", settings, c, err)
			}
		}
	}
	take := []edit.Take{{Pattern: "up.[qsg]*", From: under(own + `, "checkpoint_format": "gptq_v2"`)}}
	err := write(asStored(t, under(own)), edit.Edits{Stored: true, Take: take, For: "safetensors"})
	if err == nil || !strings.Contains(err.Error(), "different rules") {
		t.Errorf("in a model that is shown as stored: got %v", err)
	}
}

// Grouping runs before the edits even for Stored, so it must hide nothing that it cannot understand.
func TestStoredTensorsAreTheParsersWhateverTheSettings(t *testing.T) {
	describe := func(c *tensor.Container) (lines []string) {
		for _, each := range c.Tensors {
			_, err := each.Data()
			digest := mt.Digest(mt.Contents(t, each.Raw))
			lines = append(lines, fmt.Sprint(each.Name, each.DType, each.Shape, digest, err))
		}
		return lines
	}
	configs := []string{
		"", `{"quantization_config": {`, "[]", "{}", `{"quantization_config": {"quant_method": "unheard-of"}}`,
		`{"quantization_config": {"quant_method": "awq", "bits": 3, "group_size": -7, "version": "other"}}`,
	}
	for _, fixture := range mt.Fixtures(t, groupedFixtures+"*") {
		file := mt.ReadFile(t, fixture.Source)
		in := source.Input{Blob: blob.Bytes(file), Name: filepath.Base(fixture.Source)}
		format, _ := formats.Detect(in)
		if format.Group == nil { // an index of shards
			continue
		}
		parsed, err := format.Parse(in)
		if err != nil {
			t.Fatalf("%s: %v", fixture.Source, err)
		}
		want := describe(parsed)
		for _, config := range configs {
			c, err := mt.Read(in.Name, file, source.Memory{"config.json": []byte(config)})
			if err == nil {
				c, err = edit.Edits{Stored: true}.Apply(c)
			}
			if err == nil {
				_, err = safetensors.Write(c)
			}
			if err != nil {
				t.Errorf("%s beside %s: %v", fixture.Name, config, err)
			} else if got := describe(c); !slices.Equal(got, want) {
				t.Errorf("%s beside %s: got %q, want %q", fixture.Name, config, got, want)
			}
		}
	}
}
