package exported_test

import (
	"testing"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/transform/exported"
	mt "modelfs/internal/modeltest"
)

var exporters = []string{"script", "dynamo"}

func TestRestoreGivesTheOriginalsWeights(t *testing.T) {
	for _, exporter := range exporters {
		restored, err := exported.Restore(mt.Open(t, "testdata/"+exporter+".onnx"))
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range mt.Open(t, "testdata/"+exporter+".safetensors").Tensors {
			got, ok := restored.Tensor(want.Name)
			if !ok {
				t.Fatalf("%s: %s is missing", exporter, want.Name)
			}
			values, _ := got.Values()
			if same, err := blob.Equal(values, want.Raw); !same {
				t.Errorf("%s: %s differs (error: %v)", exporter, want.Name, err)
			}
		}
	}
}

func FuzzRestore(f *testing.F) {
	for _, exporter := range exporters {
		f.Add(mt.ReadFile(f, "testdata/"+exporter+".onnx"))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		in, _ := source.Memory{"m.onnx": data}.Open("m.onnx")
		c, err := formats.Read(in)
		if err != nil || formats.Of(c).Restore == nil {
			return
		}
		restored, err := exported.Restore(c)
		if err == nil && len(restored.Tensors) < len(c.Tensors) {
			t.Errorf("%d of %d tensors are left", len(restored.Tensors), len(c.Tensors))
		}
	})
}
