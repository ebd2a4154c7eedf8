package numpy_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

func npy(header, data string) string {
	return string(binary.LittleEndian.AppendUint32([]byte("\x93NUMPY\x02\x00"), uint32(len(header)))) + header + data
}

func dict(descr, shape string) string {
	return fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s, }\n", descr, shape)
}

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }

func TestFixtures(t *testing.T) { modeltest.CheckFixtures(t) }

func TestEncodeMatchesNumPyByteForByte(t *testing.T) {
	saved, err := zip.OpenReader("testdata/saved.npz")
	if err != nil {
		t.Fatal(err)
	}
	defer saved.Close()
	tensors := modeltest.Open(t, "testdata/saved.npz").Tensors
	if len(tensors) != len(saved.File) {
		t.Fatalf("got %d tensors, want %d", len(tensors), len(saved.File))
	}
	for _, each := range tensors {
		want, readErr := fs.ReadFile(saved, each.Name+".npy")
		encoded, err := numpy.Encode(each)
		if err := errors.Join(readErr, err); err != nil {
			t.Fatal(err)
		}
		if got := modeltest.Contents(t, encoded); !bytes.Equal(got, want) {
			t.Errorf("%s %v:\n got %q\nwant %q", each.DType, each.Shape, got, want)
		}
	}
}

func TestRawIsCompleteOnlyForPlainArrays(t *testing.T) {
	c := modeltest.Open(t, "testdata/stored.npz")
	for name, want := range map[string]string{
		"<f4": "", ">i1": "", "empty": "", ">f4": "big-endian",
		"params/dense/kernel": "strides [1 33]", "both.npy": "strides [1 0 3 12], big-endian",
	} {
		if got, _ := c.Tensor(name); got.Layout != want {
			t.Errorf("%s: got layout %q, want %q", name, got.Layout, want)
		}
	}
}

func TestOtherTypesAreOpaque(t *testing.T) {
	c := modeltest.Open(t, "testdata/opaque.npz")
	if len(c.Tensors) != 7 || len(c.Oddities) > 0 {
		t.Fatalf("got %d tensors and oddities %q", len(c.Tensors), c.Oddities)
	}
	for _, each := range c.Tensors {
		if _, err := each.Data(); err == nil || each.DType != "OPAQUE" {
			t.Errorf("%s is %s, and decodes with error %v", each.Name, each.DType, err)
		}
	}
	text, record := c.Metadata.Text("text.descr"), c.Metadata.Text("record.descr")
	if text != "<U5" || !strings.Contains(record, "('title', 'é')") {
		t.Errorf("got the descriptions %q and %q", text, record)
	}
}

func TestOpaqueTypesDifferInLayout(t *testing.T) {
	seen := map[string]string{}
	descrs := []string{"'<M8[s]'", "'<M8[ms]'", "'<m8[s]'", "'|S8'", "'<U2'", "[('a', '<f8')]", "[('a', '<i8')]"}
	for _, descr := range descrs {
		c, err := modeltest.Read("a.npy", []byte(npy(dict(descr, "(1,)"), "abcdefgh")), nil)
		if err != nil {
			t.Fatal(err)
		}
		layout := c.Tensors[0].Layout
		if other, taken := seen[layout]; taken {
			t.Errorf("%s and %s both have the layout %q", other, descr, layout)
		}
		seen[layout] = descr
	}
}

func TestHeadersOfOtherWriters(t *testing.T) {
	for _, header := range []string{
		`{"shape":(2,3),"fortran_order":False,"descr":"u1"}`,
		"{u'descr': u'=u1', u'fortran_order': False, u'shape': (2L, 3L)}    \r\n",
		" { 'descr' : '|u1' ,\n 'fortran_order' : False , 'shape' : ( 2 , 3 , ) , }\x00\x00",
	} {
		c, err := modeltest.Read("a.npy", []byte(npy(header, "abcdef and more")), nil)
		if err != nil {
			t.Fatalf("%q: %v", header, err)
		}
		modeltest.CheckEnd(t, c, "array", 6, "abcdef")
		if len(c.Oddities) != 1 {
			t.Errorf("%q: got oddities %q, want the trailing bytes", header, c.Oddities)
		}
	}
}

func TestRefusals(t *testing.T) {
	good := npy(dict("'u1'", "(1,)"), "x")
	stray := strings.Repeat("x", 5000)
	var long []string
	for i := range 5 {
		long = append(long, fmt.Sprint(i, ".npy"), npy(dict("'u1'", "()")+strings.Repeat(" ", 1_000_000), "x"))
	}
	for _, c := range []struct{ name, file, want string }{
		{"a.npy", "\x93NUMPY\x04\x00\x00\x00", "version 4.0"},
		{"a.npy", "\x93NUMPY\x02\x00\xff\xff\xff\xff", "limit"},
		{"a.npy", npy(dict("'<f8'", "(1099511627776,)"), "x"), "truncated"},
		{"a.npy", npy(dict("'<f8'", "(4294967296, 4294967296)"), ""), "too large"},
		{"a.npy", npy(dict("'<f8'", "(-1,)"), ""), "negative"},
		{"a.npy", npy(dict("'<f8'", "(1.5,)"), ""), "integer"},
		{"a.npy", npy(dict("'<f8'", "("+strings.Repeat("1,", 65)+")"), ""), "rank 65"},
		{"a.npy", npy(dict("'float'", "()"), ""), "not a NumPy type"},
		{"a.npy", npy(dict(strings.Repeat("[", 10_000), "()"), ""), "nested"},
		{"a.npy", npy("{'descr': '<f4'}", ""), "needs"},
		{"a.npy", npy("{'descr': '<f4", ""), "unexpected"},
		{"a.npz", string(modeltest.Zip(zip.Store, "a.npy", good, "a.npy", good)), "duplicate"},
		{"a.npz", string(modeltest.Zip(zip.Deflate, "a.npy", good[:len(good)-1])), `"a.npy": truncated`},
		{"a.npz", string(modeltest.Zip(zip.Deflate, long...)), "limit"},
		{"a.npy", good + good[:len(good)-1], "truncated"},
		{"a.npy", good + stray, "most of the file"},
		{"a.npz", string(modeltest.Zip(zip.Store, "a.npy", good+stray)), "most of the file"},
		{"a.npz", string(modeltest.Zip(zip.Store, "a.npy", good, "model.bin", stray)), "not .npy files"},
		{"a.npz", string(modeltest.Zip(zip.Store, "README", "text")), "other files than .npy"},
		{"a.npz", string(modeltest.ReadFile(t, "testdata/twice.npz")), "several zip archives"},
	} {
		if _, err := modeltest.Read(c.name, []byte(c.file), nil); !says(err, c.want) {
			t.Errorf("%.70q: got %v, want %q", c.file, err, c.want)
		}
	}
}

func TestStrayBytesInAMemberDoNotKeepItsCRCUnchecked(t *testing.T) {
	array := npy(dict("'u1'", "(2000000,)"), strings.Repeat("x", 3_000_000))
	file := modeltest.Zip(zip.Store, "a.npy", array)
	file[1000] ^= 1
	c, err := modeltest.Read("a.npz", file, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := blob.ReadAll(c.Tensors[0].Raw); !says(err, "its CRC is") {
		t.Errorf("got %v", err)
	}
}

func TestEveryCutIsTruncated(t *testing.T) {
	for _, name := range []string{"version1.npy", "opaque.npz"} {
		file := modeltest.ReadFile(t, "testdata/"+name)
		for size := 6; size < len(file); size++ {
			if _, err := modeltest.Read(name, file[:size], nil); !says(err, "truncated") {
				t.Fatalf("%s cut to %d bytes: got %v", name, size, err)
			}
		}
	}
}

func TestOnlyZipsOfArraysAreClaimed(t *testing.T) {
	good := npy(dict("'u1'", "(1,)"), "x")
	mixed := modeltest.Zip(zip.Deflate, "a.npy", good, "README", "text", "__MACOSX/._a.npy", "attributes")
	if _, err := modeltest.Read("data.zip", mixed, nil); !errors.Is(err, tensor.ErrNotModel) {
		t.Errorf("a zip with other files: got %v", err)
	}
	for name, file := range map[string][]byte{"a.NPZ": mixed, "download": modeltest.Zip(zip.Store, "a.npy", good)} {
		if c, err := modeltest.Read(name, file, nil); err != nil || len(c.Tensors) != 1 {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOver4GiB(t *testing.T) {
	const size = modeltest.Over4GiB
	header := npy(dict("'u1'", fmt.Sprintf("(%d,)", size)), "")
	large := modeltest.Sparse{Name: "array.npy", Head: header, Hole: size - 3, Tail: "end"}
	modeltest.CheckEnd(t, modeltest.Open(t, modeltest.WriteSparse(t, large)), "array", size, "\x00end")

	large.Head = npy(fmt.Sprintf("{'descr': 'u1', 'fortran_order': True, 'shape': (%d, 2)}", size/2), "")
	after := modeltest.Sparse{Name: "after.npy", Head: npy(dict("'u1'", "(2,)"), "ok")}
	c := modeltest.Open(t, modeltest.WriteSparseZip(t, "large.npz", large, after))
	modeltest.CheckEnd(t, c, "array", size, "\x00e\x00n\x00d")
	modeltest.CheckEnd(t, c, "after", 2, "ok")
}

func FuzzNPY(f *testing.F) {
	f.Add([]byte(npy(dict("[('a', '<U2', (2,)), ('b', [('c', '|O')])]", "(1,)"), "x")))
	modeltest.Fuzz(f, "a.npy", "testdata/*.npy", nil)
}

func FuzzNPZ(f *testing.F) {
	f.Add(modeltest.Zip(zip.Deflate, "a.npy", string(modeltest.ReadFile(f, "testdata/version1.npy"))))
	modeltest.Fuzz(f, "a.npz", "testdata/opaque.npz", nil)
}
