package pytorch_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

// These spell pickles, for what torch.save cannot be made to write.

func text(s string) string { return "X" + string(modeltest.LittleEndian(uint32(len(s)))) + s }

func integer(n int64) string { return "\x8a\x08" + string(modeltest.LittleEndian(n)) }

func tuple(items ...string) string { return "(" + strings.Join(items, "") + "t" }

func integers(numbers ...int64) (pickled string) {
	for _, n := range numbers {
		pickled += integer(n)
	}
	return tuple(pickled)
}

func call(module, name string, args ...string) string {
	return "c" + module + "\n" + name + "\n" + tuple(args...) + "R"
}

func storage(class, key string, count int64, view ...string) string {
	fields := []string{text("storage"), "ctorch\n" + class + "\n", text(key), text("cuda:0"), integer(count)}
	return tuple(append(fields, view...)...) + "Q"
}

func view(storage string, offset int64, shape, strides string) string {
	return call("torch._utils", "_rebuild_tensor_v2", storage, integer(offset), shape, strides, "\x89N")
}

func dict(keysAndValues ...string) string { return "}(" + strings.Join(keysAndValues, "") + "u" }

// doubling is a tree of 2^60 leaves.
func doubling(leaf string) string { return leaf + strings.Repeat("2\x86", 60) }

// zipped has one storage of six bytes, "0".
func zipped(pickle string) []byte {
	return modeltest.Zip(zip.Store, "m/data.pkl", "\x80\x02"+pickle+".", "m/data/0", "abcdef")
}

// legacy is what precedes the data of the one storage "0".
func legacy(pickle string, count int64) string {
	return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19." + "M\xe9\x03." + "}." + pickle + "." +
		"]" + text("0") + "a." + string(modeltest.LittleEndian(count))
}

var sixBytes = storage("ByteStorage", "0", 6)

func read(t *testing.T, file []byte) *tensor.Container {
	t.Helper()
	c, err := modeltest.Read("m.pt", file, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func TestFixtures(t *testing.T) { modeltest.CheckFixtures(t) }

func TestMetadata(t *testing.T) {
	want := `state.7 1
state.#2 true
state.#3 null
layers.1.1 7
betas [0.9, 0.99]
mixed [null, true, -1, "é"]
numbers.seed 18446744073709551615
numbers.huge -1000000000000000000000000000000
numbers.f32 0.1
numbers.f16 0.5
text.long "` + strings.Repeat("x", 2000) + `"
text.numpy "é"
text.bytes {"base64": "/wA="}
text.no_bytes ""
dtype "torch.bfloat16"
args.__class__ "argparse.Namespace"
args.lr 0.1
slotted.__class__ "__main__.Slotted"
slotted.width 8
milestones.30 1
frozen.__class__ "builtins.set"
frozen.__args__.0 ["head"]
twice.0.lr 0.5
twice.1.lr 0.5
loop.depth 1
`
	for _, protocol := range []int{2, 4, 5} {
		var got strings.Builder
		for key, value := range modeltest.Open(t, fmt.Sprintf("testdata/training%d.ckpt", protocol)).Metadata.All() {
			json, _ := value.AppendJSON(nil)
			fmt.Fprintf(&got, "%s %s\n", key, json)
		}
		if got.String() != want {
			t.Errorf("protocol %d gave:\n%s", protocol, &got)
		}
	}
}

func TestLayoutAndRaw(t *testing.T) {
	c := modeltest.Open(t, "testdata/views.pt")
	for name, want := range map[string]struct {
		layout   string
		rawBytes int64
	}{
		"rows": {"", 80}, "one_row": {"", 12}, "empty": {"", 0},
		"transposed":        {"strides [1 10]", 240},
		"expanded":          {"strides [0 0 1]", 12},
		"conjugate":         {"conjugated", 48},
		"negated":           {"strides [6 2], negated", 44},
		"negated_conjugate": {"conjugated, negated", 48},
	} {
		if got, _ := c.Tensor(name); got.Layout != want.layout || got.Raw.Size() != want.rawBytes {
			t.Errorf("%s: got %q and %d bytes, want %v", name, got.Layout, got.Raw.Size(), want)
		}
	}
	if got, _ := modeltest.Open(t, "testdata/big.pt").Tensor("i16"); got.Layout != tensor.LayoutBigEndian {
		t.Errorf("got layout %q for big-endian data", got.Layout)
	}
}

func TestCallsAreShownNotMade(t *testing.T) {
	c := read(t, zipped(dict(text("x"), call("builtins", "print", text("hello"), sixBytes))))
	class, arg := c.Metadata.Text("x.__class__"), c.Metadata.Text("x.__args__.0")
	if class != "builtins.print" || arg != "hello" {
		t.Errorf("got %q of %q", class, arg)
	}
	modeltest.CheckEnd(t, c, "x.__args__.1", 6, "abcdef")
}

func TestUnknownTypesAreOpaque(t *testing.T) {
	for dtype, want := range map[string]string{"complex32": "abcd", "float3": "abcdef"} {
		untyped := storage("UntypedStorage", "0", 6)
		c := read(t, zipped(call("torch._utils", "_rebuild_tensor_v3",
			untyped, integer(0), integers(1), integers(1), "\x89N", "ctorch\n"+dtype+"\n")))
		if _, err := c.Tensors[0].Data(); err == nil || string(modeltest.Contents(t, c.Tensors[0].Raw)) != want {
			t.Errorf("%s: want the raw bytes %q and an error, got %v", dtype, want, err)
		}
	}
}

func TestPython2AndStorageViews(t *testing.T) {
	inner := storage("ByteStorage", "0", 6, tuple(text("1"), integer(2), integer(3)))
	pair := "](U\x01w" + call("torch._utils", "_rebuild_tensor", inner, integer(1), integers(2), integers(1)) + "e"
	c := read(t, []byte(legacy(call("collections", "OrderedDict", "]q\x01"+pair+"a"), 6)+"abcdef"))
	modeltest.CheckEnd(t, c, "w", 2, "de")
}

var byteType = call("numpy", "dtype", text("u1")) + tuple("K\x03", text("|")) + "b"

// pickledArray is a NumPy array of bytes as protocol 2 has it.
func pickledArray(count int64, latin1 []rune) string {
	data := call("_codecs", "encode", text(string(latin1)), text("latin1"))
	return call("numpy.core.multiarray", "_reconstruct") + tuple("K\x01", integers(count), byteType, "\x89", data) + "b"
}

func TestLongNumPyArray(t *testing.T) {
	want := make([]byte, 300_001)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	latin1 := make([]rune, len(want))
	for i, b := range want {
		latin1[i] = rune(b)
	}
	c := read(t, zipped(pickledArray(300_001, latin1)))
	modeltest.CheckEnd(t, c, "array", 300_001, string(want[299_000:]))
	if !bytes.Equal(modeltest.Contents(t, c.Tensors[0].Raw), want) {
		t.Error("wrong contents")
	}
	for _, count := range []int64{300_000, 300_002} {
		if _, err := blob.ReadAll(read(t, zipped(pickledArray(count, latin1))).Tensors[0].Raw); err == nil {
			t.Errorf("%d values were read from %d", count, len(want))
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ pickle, want string }{
		{view(sixBytes, 1, integers(6), integers(1)), "past the end"},
		{view(sixBytes, 0, integers(3, 3), integers(1<<62, 1<<62)), "past the end"},
		{view(sixBytes, 5, integers(2), integers(-1)), "negative"},
		{view(sixBytes, 0, integers(2, 2), integers(1)), "malformed"},
		{view(sixBytes, 0, integers(1<<20, 1<<20), integers(0, 0)), "repeated"},
		{view(sixBytes, 0, integers(1<<40, 1<<40), integers(0, 0)), "too large"},
		{view(storage("ByteStorage", "1", 6), 0, integers(), integers()), `"m/data/1" is missing`},
		{view(storage("FloatStorage", "0", 2), 0, integers(), integers()), "truncated"},
		{pickledArray(1, []rune{'Ā'}), "not the 1 values"},
		{call("numpy._core.numeric", "_frombuffer", "C\x01a", byteType, integers(1, 1), text("K"), integers(0, 2)),
			"no order of its 2 axes"},
		{doubling(view(sixBytes, 0, integers(), integers())), "expands"},
		{tuple(sixBytes, strings.Repeat("2", 40_000)), "for the file's size"},
		{doubling(dict(text(strings.Repeat("x", 60_000)), sixBytes)), "names and metadata"},
		{"}" + strings.Repeat("\x85", 100_000), "nested deeper"},
		{dict(text(strings.Repeat("k", 70_000)), "N"), "longer than"},
		{strings.Repeat("N0", 1<<21+1), "opcodes"},
		{strings.Repeat("N", 1<<21+1), "stacks up"},
		{"\x8b\x00\x08\x00\x00" + strings.Repeat("1", 2048), "limit"},
		{"\x8e\xff\xff\xff\xff\xff\xff\xff\x7f", "truncated"},
		{"Nr\xff\xff\xff\xff", "memo"},
		{"Nq\x01h\x00", "memo"},
		{"N(\x85", "lacks an operand"},
		{"NNR", "wrong type"},
		{"}(Nu", "without a value"},
		{"\xff", "0xff"},
	} {
		if _, err := modeltest.Read("m.pt", zipped(c.pickle), nil); !says(err, c.want) {
			t.Errorf("%.60q: got %v, want %q", c.pickle, err, c.want)
		}
	}
}

func TestCompressionDoesNotHideALongPickle(t *testing.T) {
	file := modeltest.Zip(zip.Deflate, "m/data.pkl", "("+strings.Repeat("N", 1<<20)+"t.")
	if _, err := modeltest.Read("m.pt", file, nil); !says(err, "opcodes") {
		t.Errorf("got %v", err)
	}
}

func TestEveryCutIsTruncated(t *testing.T) {
	for _, name := range []string{"bare.pt", "module-legacy.pth"} {
		file := modeltest.ReadFile(t, "testdata/"+name)
		for size := 14; size < len(file); size++ {
			if _, err := modeltest.Read(name, file[:size], nil); !errors.Is(err, blob.ErrTruncated) {
				t.Fatalf("%s cut to %d bytes: got %v", name, size, err)
			}
		}
	}
}

func TestSniffing(t *testing.T) {
	for name, file := range map[string][]byte{
		"a.jar":    modeltest.Zip(zip.Deflate, "META-INF/", "", "META-INF/MANIFEST.MF", "x"),
		"a.whl":    modeltest.Zip(zip.Deflate, "pkg/__init__.py", "", "pkg/data.pkl", "N."),
		"data.zip": modeltest.Zip(zip.Deflate, "set/data.pkl", "N."),
		"cut.docx": modeltest.Zip(zip.Deflate, "word/document.xml", "x")[:60],
		"a.bin":    []byte("\x80\x02}."),
		"site.pth": []byte("/usr/lib/python3\n"),
	} {
		if _, err := modeltest.Read(name, file, nil); !errors.Is(err, tensor.ErrNotModel) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for _, name := range []string{"bare.pt", "rezipped.bin", "views-legacy1.pth", "views-legacy4.pth", "script.pt"} {
		if _, err := modeltest.Read("download", modeltest.ReadFile(t, "testdata/"+name), nil); err != nil {
			t.Errorf("%s under another name: %v", name, err)
		}
	}
	wantRefusal(t, "failed.pt", modeltest.Zip(zip.Store, "m/version", "3"), "no data.pkl")
	tar := "sys_info" + strings.Repeat("\x00", 249) + "ustar"
	if _, err := modeltest.Read("old.bin", []byte(tar), nil); !says(err, "tar archive is truncated") {
		t.Errorf("a tar: got %v", err)
	}
}

func TestOver4GiB(t *testing.T) {
	const size = modeltest.Over4GiB
	all := storage("ByteStorage", "0", size)
	pickle := dict(
		text("all"), view(all, 0, integers(size), integers(1)),
		text("corner"), view(all, size-4, integers(2, 2), integers(1, 2)))
	data := modeltest.Sparse{Name: "m/data/0", Hole: size - 4, Tail: "abcd"}
	whole := modeltest.Sparse{Name: "m.pth", Head: legacy(pickle, size), Hole: data.Hole, Tail: data.Tail}
	for _, path := range []string{
		modeltest.WriteSparse(t, whole),
		modeltest.WriteSparseZip(t, "m.pt", data, modeltest.Sparse{Name: "m/data.pkl", Head: pickle + "."}),
	} {
		c := modeltest.Open(t, path)
		modeltest.CheckEnd(t, c, "all", size, "\x00abcd")
		modeltest.CheckEnd(t, c, "corner", 4, "acbd")
	}
}

func FuzzZip(f *testing.F) { modeltest.Fuzz(f, "m.pt", "testdata/b*.pt", nil) }

func FuzzLegacy(f *testing.F) { modeltest.Fuzz(f, "m.pth", "testdata/*.pth", nil) }

// FuzzPickle changes the pickle alone, so that the zip around it stays sound.
func FuzzPickle(f *testing.F) {
	f.Add([]byte(view(sixBytes, 0, integers(2, 3), integers(1, 2))))
	for _, name := range []string{"training2", "training5"} {
		archive, err := zip.OpenReader("testdata/" + name + ".ckpt")
		if err != nil {
			f.Fatal(err)
		}
		pickle, err := fs.ReadFile(archive, name+"/data.pkl")
		if err := errors.Join(err, archive.Close()); err != nil {
			f.Fatal(err)
		}
		f.Add(pickle)
	}
	data := strings.Repeat("0123456789", 10)
	f.Fuzz(func(t *testing.T, pickle []byte) {
		file := modeltest.Zip(zip.Store, "m/data.pkl", string(pickle)+".", "m/data/0", data, "m/data/1", data)
		if c, err := modeltest.Read("m.pt", file, nil); err == nil {
			modeltest.Exercise(t, c)
		}
	})
}
