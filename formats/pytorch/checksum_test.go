package pytorch_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"testing"

	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

// withWrongCRC changes what the directory records for a member.
func withWrongCRC(file []byte, member string) []byte {
	const crcBeforeName = 30
	file = bytes.Clone(file)
	file[bytes.LastIndex(file, []byte(member))-crcBeforeName] ^= 1
	return file
}

// readAllValues reads every tensor as pack does, and returns the first failure.
func readAllValues(t *testing.T, file blob.Blob) error {
	c, err := formats.Read(source.Input{Blob: file, Name: "m.pt", Siblings: source.Memory(nil)})
	if err != nil {
		return err
	}
	return readValues(t, c)
}

func readValues(t *testing.T, c *tensor.Container) error {
	for _, each := range c.Tensors {
		values, err := each.Values()
		if err == nil {
			err = blob.Copy(t.Context(), io.Discard, values.Blob)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func wantCRCChecked(t *testing.T, name string, file []byte, member string) {
	t.Helper()
	lent := func(p []byte) blob.Blob { return blob.Bytes(p) }
	copied := func(p []byte) blob.Blob { return bytes.NewReader(p) }
	for _, open := range []func([]byte) blob.Blob{lent, copied} {
		if err := readAllValues(t, open(file)); err != nil {
			t.Errorf("%s: a sound file gave %v", name, err)
		}
		err := readAllValues(t, open(withWrongCRC(file, member)))
		if !says(err, "its CRC is") {
			t.Errorf("%s: a damaged file gave %v", name, err)
		}
	}
}

func TestEveryViewOfAStorageChecksItsCRC(t *testing.T) {
	const rows, columns = 160, 32 << 10 // more than is checked before the first byte, also if compressed
	all := storage("HalfStorage", "0", rows*columns)
	part := func(firstRow, rows int64) string {
		return view(all, firstRow*columns, integers(rows, columns), integers(columns, 1))
	}
	data := string(make([]byte, 2*rows*columns))
	for _, method := range []uint16{zip.Store, zip.Deflate} {
		for name, c := range map[string]struct{ pickle, order string }{
			"a cast":             {part(0, rows), "little"},
			"big-endian":         {part(0, rows), "big"},
			"transposed":         {view(all, 0, integers(columns, rows), integers(1, columns)), "little"},
			"some columns":       {view(all, 0, integers(rows, 10), integers(columns, 1)), "little"},
			"the first rows":     {part(0, 20), "little"},
			"shared, with a gap": {tuple(part(100, 60), part(0, 40), part(20, 40), part(0, 40)), "little"},
		} {
			file := modeltest.Zip(method, "m/data.pkl", c.pickle+".", "m/byteorder", c.order, "m/data/0", data)
			wantCRCChecked(t, name, file, "m/data/0")
		}
	}
}

func TestOneTensorOfALargeStorageIsReadAlone(t *testing.T) {
	const half = 1 << 20
	all := storage("ByteStorage", "0", 2*half)
	pickle := tuple(view(all, 0, integers(half), integers(1)), view(all, half, integers(half), integers(1)))
	file := modeltest.Zip(zip.Store, "m/data.pkl", pickle+".", "m/data/0", string(make([]byte, 2*half)))
	if _, err := blob.ReadAll(read(t, withWrongCRC(file, "m/data/0")).Tensors[0].Raw); err != nil {
		t.Errorf("the other half was read too: %v", err)
	}
}

func TestAnEditDoesNotLetASharedStorageGoUnchecked(t *testing.T) {
	const rows, columns = 64, 32 << 10
	all := storage("ByteStorage", "0", 2*rows*columns)
	pickle := tuple(
		view(all, 0, integers(rows, 10), integers(columns, 1)),
		view(all, 0, integers(rows, columns), integers(columns, 1)),
		view(all, rows*columns, integers(rows, columns), integers(columns, 1)))
	sound := modeltest.Zip(zip.Store, "m/data.pkl", pickle+".", "m/data/0", string(make([]byte, 2*rows*columns)))
	damaged := withWrongCRC(sound, "m/data/0")
	open := func(file []byte) *tensor.Container { // it lends nothing, so a strided view reads only its part
		c, err := formats.Read(source.Input{Blob: bytes.NewReader(file), Name: "m.pt", Siblings: source.Memory(nil)})
		if err != nil {
			t.Fatal(err)
		}
		return c
	}
	for name, c := range map[string]struct {
		file  []byte
		edits edit.Edits
	}{
		"some columns are left": {damaged, edit.Edits{Drop: []string{"1", "2"}}},
		"a half is left":        {damaged, edit.Edits{Drop: []string{"0", "2"}}},
		"a half is taken":       {sound, edit.Edits{Take: []edit.Take{{Pattern: "1", From: open(damaged)}}}},
	} {
		edited, err := c.edits.Apply(open(c.file))
		if err != nil {
			t.Fatal(err)
		}
		if err := readValues(t, edited); !says(err, "its CRC is") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestEveryMemberOfAGroupedWeightIsChecked(t *testing.T) {
	file := modeltest.ReadFile(t, "testdata/bitsandbytes.pt")
	for key := range 6 {
		wantCRCChecked(t, "bitsandbytes", file, "bitsandbytes/data/"+string(rune('0'+key))+"PK")
	}
}

func TestThePickleIsChecked(t *testing.T) {
	skipped := func(size int) string {
		return string(binary.LittleEndian.AppendUint32([]byte("B"), uint32(size))) + string(make([]byte, size))
	}
	array := func(size int) string {
		return call("numpy._core.numeric", "_frombuffer", skipped(size), byteType, integers(int64(size)), text("C"))
	}
	for name, pickle := range map[string]string{
		"small":              sixBytes,
		"with unread bytes":  skipped(1<<20) + "0" + sixBytes,
		"with a large array": skipped(1<<20) + "0" + array(9<<20),
	} {
		wantCRCChecked(t, name, zipped(pickle), "m/data.pkl")
	}
	read(t, withWrongCRC(zipped(array(9<<20)), "m/data.pkl")) // opening does not read large arrays
}
