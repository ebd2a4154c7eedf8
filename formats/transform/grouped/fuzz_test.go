package grouped_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

// FuzzGroup varies the settings and the members of the fixtures together.
func FuzzGroup(f *testing.F) {
	for _, fixture := range modeltest.Fixtures(f, "testdata/*") {
		var config []byte
		if in, err := modeltest.Open(f, fixture.Source).Siblings.Open("config.json"); err == nil {
			config, _ = blob.ReadAll(in)
		}
		f.Add(config, modeltest.ReadFile(f, fixture.Source))
	}
	f.Fuzz(func(t *testing.T, config, model []byte) {
		if c, err := modeltest.Read("model.safetensors", model, source.Memory{"config.json": config}); err == nil {
			modeltest.Exercise(t, c)
		}
	})
}

// Byte mutations seldom get a changed shape past the container, so this changes those directly.
func FuzzMembers(f *testing.F) {
	const seedsPerFixture = 8
	var layers []*tensor.Container
	for i, fixture := range modeltest.Fixtures(f, "testdata/*") {
		stored, err := modeltest.Open(f, fixture.Source).Stored()
		if err != nil {
			f.Fatal(err)
		}
		layers = append(layers, stored)
		for seed := range seedsPerFixture {
			changes := make([]byte, 4+seed%2*4)
			_, _ = rand.NewChaCha8([32]byte{byte(i), byte(seed), byte(seed >> 8)}).Read(changes)
			f.Add(uint(i), changes)
		}
	}
	f.Fuzz(func(t *testing.T, which uint, changes []byte) {
		c, types := layers[which%uint(len(layers))], slices.DeleteFunc(codec.All(),
			func(t *codec.Type) bool { return t.Class == codec.Quantized })
		tensors := slices.Clone(c.Tensors)
		for ; len(changes) >= 4; changes = changes[4:] {
			at := int(changes[0]) % len(tensors)
			dtype, shape := tensors[at].DType, slices.Clone(tensors[at].Shape)
			switch axis := int(changes[2]) % (len(shape) + 1); {
			case changes[1]%3 == 0:
				dtype = types[int(changes[3])%len(types)].Name
			case changes[1]%3 == 1 && axis < len(shape):
				shape[axis] = int64(changes[3]) >> (changes[1] / 32)
			default:
				shape = append(shape[:min(axis, 2)], slices.Repeat([]int64{1}, int(changes[3]%2))...)
			}
			if count, _ := tensor.CheckShape(shape); count < 1<<16 {
				tensors[at] = member(tensors[at].Name, dtype, shape...)
			}
		}
		modeltest.Exercise(t, group(t, c.Siblings, tensors))
	})
}
