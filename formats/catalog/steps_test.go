package catalog_test

import (
	"bytes"
	"testing"

	"modelfs/formats/catalog"
	"modelfs/formats/codec"
	"modelfs/formats/edit"
	"modelfs/formats/gguf"
	"modelfs/formats/tensor"
	mt "modelfs/internal/modeltest"
)

func TestTheMixesOfOneParseDoNotDisturbEachOther(t *testing.T) {
	const checkpoint = "../transform/hf/testdata/families/phi3"
	steps := edit.Edits{
		Layers: []int{0, 0},
		Take:   []edit.Take{{Pattern: "model.norm.weight", Name: checkpoint}},
		Set:    []edit.Setting{{Key: "config.rms_norm_eps", Value: "0.25"}},
		// Its rows are no whole blocks.
		Overrides: []edit.Override{{Pattern: "*.ffn_down.weight", Type: codec.F16}},
	}
	var models catalog.Catalog
	files := models.NewSet()
	t.Cleanup(files.Close)
	model, err := models.One(checkpoint)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := models.Parse(model, files, steps)
	if err != nil {
		t.Fatal(err)
	}
	for _, mix := range []string{"", "", "Q8_0", "Q4_0"} {
		t.Run(mix, func(t *testing.T) {
			t.Parallel()
			written := func(c *tensor.Container, err error) []byte {
				if err != nil {
					t.Fatal(err)
				}
				file, err := gguf.Write(c)
				if err != nil {
					t.Fatal(err)
				}
				return mt.Contents(t, file)
			}
			if !bytes.Equal(written(parsed.Mixed(mix)), written(models.Load(model, files, steps.WithMix(mix)))) {
				t.Error("it differs from the mix of a fresh parse")
			}
		})
	}
}
