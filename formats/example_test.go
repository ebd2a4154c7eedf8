package formats_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/catalog"
	"modelfs/formats/codec"
	"modelfs/formats/edit"
	"modelfs/formats/safetensors"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/fusefs/tree"
)

const examplePath = "gguf/testdata/tiny-llama.gguf"

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Read one row of a quantized matrix. Only its blocks are decoded.
func ExampleOpen() {
	model := must(formats.Open(examplePath))
	defer model.Close()
	t, _ := model.Tensor("token_embd.weight")
	fmt.Println(model.Metadata.Text("general.name"), t.DType, t.Shape)

	values := must(t.As(codec.F32))
	row := make([]float32, t.Shape[1])
	rowBytes := 4 * t.Shape[1]
	err := binary.Read(io.NewSectionReader(values, 42*rowBytes, rowBytes), binary.LittleEndian, row)
	fmt.Printf("%.4f %v\n", row[:3], err)
	// Output:
	// Tiny Q6_K [264 256]
	// [-0.0134 -0.0089 0.0223] <nil>
}

// Edit a model and save it. No tensor is held in memory.
func ExampleSave() {
	model := must(formats.Open(examplePath))
	defer model.Close()
	edits := edit.Edits{
		Drop: []string{"blk.0.ffn_*"},
		Set:  []edit.Setting{{Key: "general.name", Value: "Smaller"}},
	}
	output, _ := formats.OutputFor("smaller.gguf")
	file := must(output.Write(must(edits.Apply(model.Container))))

	folder := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(folder)
	out := filepath.Join(folder, "smaller.gguf")
	err := formats.Save(context.Background(), out, file, formats.SaveOptions{})

	saved := must(formats.Open(out))
	defer saved.Close()
	fmt.Println(saved.Metadata.Text("general.name"), len(model.Tensors), len(saved.Tensors), err)
	// Output: Smaller 11 7 <nil>
}

// Build a model from values, and parse the result without touching the disk.
func ExampleRead() {
	values := must(binary.Append(nil, binary.LittleEndian, []float32{1, 2, 3, 4, 5, 6}))
	weight := tensor.New("weight", codec.F32, []int64{2, 3}, blob.Bytes(values))
	file := must(safetensors.Write(must(tensor.NewContainer(tensor.Container{Tensors: []*tensor.Tensor{weight}}))))

	c := must(formats.Read(source.Input{Blob: file, Name: "built", Siblings: source.Memory(nil)}))
	fmt.Println(c.Format, c.Tensors[0].Name, c.Tensors[0].Shape)
	// Output: safetensors weight [2 3]
}

// Use the tree of a mount as an io/fs file system, without FUSE.
func Example_tree() {
	models := new(catalog.Catalog)
	root := catalog.Entry{Model: must(models.One(examplePath))}
	files := tree.FS{Root: must(tree.New(models, root, tree.Options{})).Root}

	fmt.Println(must(fs.Glob(files, "*norm*")))
	fmt.Println(len(must(fs.ReadFile(files, "output_norm.weight.f16"))))
	// Output:
	// [blk.0.attn_norm.weight.f32 blk.0.ffn_norm.weight.f32 output_norm.weight.f32]
	// 512
}
