package onnx_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

// These spell protobuf, for what the onnx library cannot be made to write.

func message(field protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, field, protowire.BytesType), strings.Join(parts, "")))
}

func number(field protowire.Number, value int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value)))
}

const typeFloat, typeUint8, typeInt16 = 1, 2, 5

// model has one initializer, w, whose name comes last.
func model(dataType, length int64, fields ...string) string {
	return message(7, message(5, number(1, length), number(2, dataType), strings.Join(fields, ""), message(8, "w")))
}

func external(keysAndValues ...string) string {
	fields := []string{number(14, 1)}
	for i := 0; i < len(keysAndValues); i += 2 {
		fields = append(fields, message(13, message(1, keysAndValues[i]), message(2, keysAndValues[i+1])))
	}
	return strings.Join(fields, "")
}

var siblings = source.Memory{
	"data":    []byte("abcdef"),
	"weights": make([]byte, 20_000),
	"pointer": []byte("version https://git-lfs.github.com/spec/v1\n"),
}

// operator is a node that has an attribute of so many bytes, as the trees of a random forest are.
func operator(field protowire.Number, bytes int) string {
	attribute := message(5, message(1, "nodes"), message(7, string(make([]byte, bytes))))
	return message(field, message(4, "TreeEnsemble"), attribute)
}

func read(t *testing.T, file string) *tensor.Container {
	t.Helper()
	c, err := modeltest.Read("m.onnx", []byte(file), siblings)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func TestFixtures(t *testing.T) { modeltest.CheckFixtures(t) }

func TestMetadata(t *testing.T) {
	var got strings.Builder
	for key, value := range modeltest.Open(t, "testdata/structure.onnx").Metadata.All() {
		json, _ := value.AppendJSON(nil)
		fmt.Fprintf(&got, "%s %s\n", key, json)
	}
	const want = `ir_version 10
producer_name "fixtures"
opset_import.ai.onnx 21
opset_import.com.example 1
metadata_props.task "test"
graph.name "main"
labels ["cat", "dog"]
sparse.dims [3, 4]
mode "nearest"
modes ["a", "b"]
few.dims [3, 4]
`
	if got.String() != want {
		t.Errorf("got:\n%s", &got)
	}
}

func TestTypedFieldsHaveTheSameRawBytes(t *testing.T) {
	raw, typed := modeltest.Open(t, "testdata/raw.onnx"), modeltest.Open(t, "testdata/typed.onnx")
	for i, want := range raw.Tensors {
		got := typed.Tensors[i]
		if !got.RawIsComplete() || !bytes.Equal(modeltest.Contents(t, got.Raw), modeltest.Contents(t, want.Raw)) {
			t.Errorf("%s differs", want.Name)
		}
	}
	if packed, _ := raw.Tensor("INT4"); packed.DType != "I4" || packed.Raw.Size() != 11 {
		t.Errorf("21 values of 4 bits are %s in %d bytes", packed.DType, packed.Raw.Size())
	}
}

func TestRepeatedNumbersInAnyForm(t *testing.T) {
	c := read(t, model(typeInt16, 5, number(5, -2), message(5, "\x01\x80\x02"), message(5, "\x03"), number(5, 4)))
	modeltest.CheckEnd(t, c, "w", 10, "\xfe\xff\x01\x00\x00\x01\x03\x00\x04\x00")
	c = read(t, model(typeFloat, 2, "\x25abcd", message(4, "efgh")))
	modeltest.CheckEnd(t, c, "w", 8, "abcdefgh")
}

type meter struct {
	blob.Blob
	bytes int
}

func (m *meter) ReadAt(p []byte, off int64) (int, error) {
	m.bytes += len(p)
	return m.Blob.ReadAt(p, off)
}

func TestVarintsAreDecodedWhenRead(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	values := make([]int16, 200_001)
	var packed []byte
	for i := range values {
		values[i] = int16(random.Uint32()) >> random.IntN(16)
		packed = protowire.AppendVarint(packed, uint64(values[i]))
	}
	file := &meter{Blob: blob.Bytes(model(typeInt16, 200_001, message(5, string(packed))))}
	c, err := formats.Read(source.Input{Blob: file, Name: "m.onnx", Siblings: siblings})
	if err != nil || file.bytes > 64<<10 {
		t.Fatalf("opening read %d bytes of %d (error: %v)", file.bytes, file.Size(), err)
	}
	want := modeltest.LittleEndian(values)
	modeltest.CheckEnd(t, c, "w", int64(len(want)), string(want[len(want)-101:]))
	if !bytes.Equal(modeltest.Contents(t, c.Tensors[0].Raw), want) {
		t.Error("wrong contents")
	}
	for _, count := range []int64{200_000, 200_002} {
		miscounted := read(t, model(typeInt16, count, message(5, string(packed))))
		if _, err := blob.ReadAll(miscounted.Tensors[0].Raw); err == nil {
			t.Errorf("%d values were read from %d", count, len(values))
		}
	}
}

func TestExternalLengthMayBeLeftOut(t *testing.T) {
	modeltest.CheckEnd(t, read(t, model(typeUint8, 2, external("location", "./data"))), "w", 2, "ab")
	zeroLength := external("offset", "3", "length", "0", "location", "data")
	modeltest.CheckEnd(t, read(t, model(typeUint8, 2, zeroLength)), "w", 2, "de")
}

func TestALargeGraphIsNoReasonToRefuse(t *testing.T) {
	settings := message(7, strings.Repeat(operator(1, 40), 1000))
	besideWeights := message(7, operator(1, 8000)) + model(typeUint8, 20_000, external("location", "weights"))
	for tensors, file := range []string{settings, besideWeights} {
		if c := read(t, file); len(c.Tensors) != tensors {
			t.Errorf("got %d tensors, want %d", len(c.Tensors), tensors)
		}
	}
}

func TestUnknownTypeIsOpaque(t *testing.T) {
	layouts := map[string]bool{}
	for _, field := range []protowire.Number{4, 5, 7, 9, 10, 11} {
		w := read(t, model(99, 4, message(field, "abcdefgh"))).Tensors[0]
		if _, err := w.Data(); err == nil || string(modeltest.Contents(t, w.Raw)) != "abcdefgh" || layouts[w.Layout] {
			t.Errorf("field %d: want its bytes, a layout of its own and an error, got %q and %v", field, w.Layout, err)
		}
		layouts[w.Layout] = true
	}
}

// nested returns the fields of a graph that holds inner so many levels down, in nodes of that name.
func nested(levels int, name, inner string) string {
	for range levels {
		inner = message(1, message(3, name), message(5, message(1, "body"), message(6, inner)))
	}
	return inner
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ file, want string }{
		{number(1, 10), "no graph"},
		{"Entry not found", "it is text"},
		{"\x12\xff\x7fjunk\x00", "it is not an ONNX model"},
		{"\x14\x00\x00\x00ORTM", "ORT format"},
		{model(typeUint8, 2, external("location", "pointer")), "Git LFS pointer"},
		{message(7, operator(1, 8000)), "most of the file"},
		{message(7) + message(25, operator(7, 8000)), "most of the file"},
		{message(7) + message(20, string(make([]byte, 8000))), "most of the file"},
		{"\x08" + strings.Repeat("\xff", 20), "too long"},
		{message(7, "\x2a\x05") + message(2, "producer"), "malformed"},
		{model(typeFloat, 2, message(9, "abcd")), "takes 8"},
		{model(typeFloat, 2), "takes 8"},
		{model(typeFloat, 1, number(4, 1)), "wrong kind"},
		{model(typeUint8, 1<<40, message(5, "\x01")), "not the"},
		{model(typeUint8, 1, message(5, "\x01\x02")), "not the"},
		{model(typeUint8, -1), "negative"},
		{model(typeUint8, 1, message(1, strings.Repeat("\x01", 64))), "rank"},
		{model(typeUint8, 2, external("location", "../data")), "outside"},
		{model(typeUint8, 2, external("location", "/data")), "outside"},
		{model(typeUint8, 2, external("location", "absent")), "absent"},
		{model(typeUint8, 2, external()), "invalid location"},
		{model(typeUint8, 2, external("location", "data", "offset", "-1")), "invalid"},
		{model(typeUint8, 2, external("location", "data", "offset", "5")), "data: truncated"},
		{model(typeUint8, 2, external("location", "data", "length", "3")), "takes 2"},
		{message(7, nested(64, "n", "")), "nested deeper"},
		{message(7, nested(1, strings.Repeat("n", 60_000), strings.Repeat(message(5), 3000))), "names are longer"},
		{message(7, strings.Repeat(message(5), 1<<20)), "more than the limit"},
	} {
		if _, err := modeltest.Read("m.onnx", []byte(c.file), siblings); !says(err, c.want) {
			t.Errorf("%.60q: got %v, want %q", c.file, err, c.want)
		}
	}
}

func TestEveryCutInTheGraphIsTruncated(t *testing.T) {
	file := modeltest.ReadFile(t, "testdata/structure.onnx")
	const afterGraph = 40
	for size := 1; size < len(file)-afterGraph; size++ {
		if _, err := modeltest.Read("m.onnx", file[:size], nil); !says(err, "truncated") {
			t.Fatalf("cut to %d bytes: got %v", size, err)
		}
	}
}

func TestOver4GiB(t *testing.T) {
	const size = modeltest.Over4GiB
	data := modeltest.WriteSparse(t, modeltest.Sparse{Name: "data", Hole: 2*size - 3, Tail: "end"})
	file := model(typeUint8, size, external("location", "data", "offset", fmt.Sprint(size), "length", fmt.Sprint(size)))
	path := modeltest.WriteFile(t, filepath.Join(filepath.Dir(data), "m.onnx"), []byte(file))
	modeltest.CheckEnd(t, modeltest.Open(t, path), "w", size, "\x00end")
}

func FuzzONNX(f *testing.F) {
	f.Add([]byte(model(typeUint8, 2, external("location", "data", "offset", "1"))))
	modeltest.Fuzz(f, "m.onnx", "testdata/*.onnx", siblings)
}
