package hf

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// maxExpertMatrices bounds the tensors that unstacking makes. The largest Qwen3 has 36,096.
const maxExpertMatrices = 1 << 18

// fromGGUF undoes llama.cpp's converter.
func fromGGUF(c *tensor.Container) (*model, error) {
	f, s, err := familyOf(c)
	if err != nil {
		return nil, err
	}
	n := f.readSizes(s)
	embedding, ok := c.Tensor(embeddingName)
	switch {
	case s.err != nil:
		return nil, s.err
	case !ok || len(embedding.Shape) == 0 || embedding.Shape[0] == 0:
		return nil, fmt.Errorf("tensor %q is missing or empty", embeddingName)
	case n[layers] > int64(len(c.Tensors)):
		return nil, fmt.Errorf("%d tensors are too few for %d layers", len(c.Tensors), n[layers])
	case 3*n[layers]*n[experts] > maxExpertMatrices:
		return nil, fmt.Errorf("%d layers of %d experts have more matrices than the limit of %d",
			n[layers], n[experts], maxExpertMatrices)
	}
	n[vocabulary] = embedding.Shape[0]
	fields := f.readConfig(s, &n)
	pooling := readPooling(s)
	if err := s.finish(); err != nil {
		return nil, err
	}

	m := &model{weightsName: "model.safetensors"}
	m.companions = func() (map[string]blob.Blob, error) {
		files, err := tokenizerFiles(c.Metadata, n[positions])
		if err == nil && pooling != "" {
			addPooling(files, pooling, n[width])
		}
		return files, err
	}
	options := map[string]bool{}
	for _, t := range c.Tensors {
		if t.Name == ropeFactorsName && f.ropeFactors {
			if err := fields.addRopeFactors(t, ropeBase(s), n[headSize]); err != nil {
				return nil, err
			}
			continue
		}
		p, ok := f.inGGUF(t.Name)
		if !ok || p.layer >= n[layers] {
			return nil, fmt.Errorf("tensor %.100q has no place in a %s of %d layers", t.Name, f.class, n[layers])
		}
		originals, err := f.restore(t, p, &n)
		if err != nil {
			return nil, err
		}
		m.weights = append(m.weights, originals...)
		options[p.option] = true
	}
	missing, found := f.firstMissing(n[layers], func(p place) bool {
		_, present := c.Tensor(p.ggufName())
		return !present && (p.option == "" || options[p.option])
	})
	if found {
		return nil, fmt.Errorf("tensor %q is missing, and %s needs it", missing.ggufName(), f.class)
	}
	for _, r := range f.block {
		if r.option != "" {
			fields[r.option] = options[r.option]
		}
	}
	fields["tie_word_embeddings"] = !options[untied]
	m.config = func(dtype string) ([]byte, error) {
		return fields.with(config{"dtype": dtype, "torch_dtype": dtype}).render()
	}
	return m, nil
}

func checkWeight(t *tensor.Tensor, shape []int64) error {
	data, err := t.Data()
	switch {
	case err != nil:
		return err
	case !data.IsFloat():
		return fmt.Errorf("tensor %q is %s, not a float or quantized type", t.Name, t.DType)
	case !slices.Equal(t.Shape, shape):
		return fmt.Errorf("tensor %q has shape %v, but the model's settings call for %v", t.Name, t.Shape, shape)
	}
	return nil
}

// restore returns the tensors of the original that t was made from.
func (f *family) restore(t *tensor.Tensor, p place, n *sizes) ([]*tensor.Tensor, error) {
	err := checkWeight(t, n.of(p.shape))
	if err != nil {
		return nil, err
	}
	switch p.change {
	case interleaved:
		t, err = ops.PermuteRows(t, n[headSize]/2, 2)
	case transposed:
		t, err = ops.Transpose(t)
	case plusOne:
		t, err = ops.Add(t, -1, codec.F32) // exact, in that adding 1 again gives the stored float32
	case stacked:
		matrices, err := ops.Unstack(t)
		for expert, matrix := range matrices {
			matrix.Name = f.originalName(p, int64(expert))
		}
		return matrices, err
	}
	if err != nil {
		return nil, err
	}
	return []*tensor.Tensor{t.Renamed(f.originalName(p, 0))}, nil
}
