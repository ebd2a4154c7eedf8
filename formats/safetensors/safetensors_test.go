package safetensors_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

const fileName = "m.safetensors"

// file returns a header in front of so many bytes of data, which count up from 1.
func file(header string, dataBytes int) []byte {
	data := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	for i := range dataBytes {
		data = append(data, byte(i+1))
	}
	return data
}

func entry(name, dtype, shape string, begin, end int) string {
	return fmt.Sprintf(`%q:{"dtype":%q,"shape":[%s],"data_offsets":[%d,%d]}`, name, dtype, shape, begin, end)
}

func object(members ...string) string { return "{" + strings.Join(members, ",") + "}" }

func read(t testing.TB, data []byte) *tensor.Container {
	t.Helper()
	c, err := modeltest.Read(fileName, data, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFixtures(t *testing.T) { modeltest.CheckFixtures(t) }

func FuzzRead(f *testing.F) { modeltest.Fuzz(f, fileName, "testdata/*.safetensors", nil) }

func TestReadsWhatRealFilesDo(t *testing.T) {
	a := entry("a", "U8", "2", 0, 2)
	for name, test := range map[string]struct {
		header    string
		dataBytes int
		oddity    string
	}{
		"null metadata, last": {object(a, `"__metadata__":null`), 2, ""},
		"blanks, escapes, extra": {
			"\r\n { \"\\u0061\" : {\"x\":[{}],\"data_offsets\":[0, 2],\"shape\":[2],\"dtype\":\"U8\"} }  ", 2, "",
		},
		"data in another order": {object(entry("b", "F32", "", 2, 6), a), 6, ""},
		"an empty tensor":       {object(entry("b", "F32", "0,3", 2, 2), a), 2, ""},
		"a gap": {
			object(a, entry("b", "U8", "1", 5, 6)), 6, `a gap of 3 bytes comes before tensor "b"`,
		},
		"trailing bytes":       {object(a), 7, "5 trailing bytes follow the last tensor"},
		"a number as metadata": {object(`"__metadata__":{"n":3}`, a), 2, `metadata key "n" is not a string`},
		"fermion's words":      {object(entry("format", "U8", "0", 0, 0), entry("index", "U8", "0", 0, 0), a), 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := read(t, file(test.header, test.dataBytes))
			got, ok := c.Tensor("a")
			if !ok || !slices.Equal(modeltest.Contents(t, got.Raw), []byte{1, 2}) {
				t.Errorf("tensor a is missing or wrong: %v", got)
			}
			if oddities := strings.Join(c.Oddities, "\n"); oddities != test.oddity {
				t.Errorf("got oddities %q, want %q", oddities, test.oddity)
			}
		})
	}
}

func TestSmallTensorsMayBeAlignedToPages(t *testing.T) {
	read(t, file(object(entry("a", "U8", "1", 4096, 4097), entry("b", "U8", "1", 8192, 8193)), 8193))
}

func TestUnknownTypesAreRawOnly(t *testing.T) {
	c := read(t, file(object(entry("a", "F6_E2M3", "4", 0, 3), entry("b", "Q8_0", "32", 3, 37)), 37))
	for _, each := range c.Tensors {
		if _, err := each.Data(); err == nil || !strings.Contains(err.Error(), each.DType) {
			t.Errorf("%s: got %v, want an error that names %s", each.Name, err, each.DType)
		}
	}
}

func TestRefusals(t *testing.T) {
	a := entry("a", "U8", "2", 0, 2)
	for want, data := range map[string][]byte{
		`duplicate tensor name "a"`:           file(object(a, a), 2),
		`"b" overlaps tensor "a"`:             file(object(a, entry("b", "U8", "2", 1, 3)), 3),
		"several files end to end":            slices.Concat(file(object(a), 2), file("{}", 0)),
		"5000 bytes, most of the file":        file(object(a), 5002),
		"6000 bytes, most of the file":        file(object(entry("a", "U8", "2", 6000, 6002)), 6002),
		"takes 8":                             file(object(entry("a", "F32", "2", 0, 4)), 4),
		"takes 1.5":                           file(object(entry("a", "F4", "3", 0, 2)), 2),
		"truncated: its data ends at byte":    file(object(a), 1),
		"truncated: the header ends at byte":  file(object(a), 0)[:20],
		"truncated: the JSON stops":           file("{"+a, 2),
		"more text follows":                   file(object(a)+"{}", 2),
		"the JSON is damaged at its byte":     file("{"+a+",}", 2),
		"arrays in the metadata are longer":   file(`{"__metadata__":{"a":[`+strings.Repeat(" ", 8<<20)+`]}}`, 0),
		"invalid UTF-8":                       file("{\"\xff\":{}}", 0),
		"not a start and an end":              file(object(entry("a", "U8", "0", 2, 0)), 2),
		`found "-1" where a size belongs`:     file(object(entry("a", "U8", "-1", 0, 2)), 2),
		`found "2.0" where a size belongs`:    file(object(entry("a", "U8", "2.0", 0, 2)), 2),
		"too large":                           file(object(entry("a", "U8", "4294967296,4294967296", 0, 0)), 0),
		"more numbers than the limit of 64":   file(object(entry("a", "U8", strings.Repeat("1,", 64)+"1", 0, 1)), 1),
		`tensor "a": it has no "shape"`:       file(`{"a":{"dtype":"U8","data_offsets":[0,1]}}`, 1),
		`it has "dtype" twice`:                file(`{"a":{"dtype":"U8","dtype":"I8"}}`, 0),
		`found "3" where an object belongs`:   file(`{"a":3}`, 0),
		`"dtype": found "7" where a string b`: file(`{"a":{"dtype":7}}`, 0),
	} {
		_, err := modeltest.Read(fileName, data, nil)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, tensor.ErrNotModel) {
			t.Errorf("got %v, want damage that says %q", err, want)
		}
	}
}

func TestDetectionWithoutTheExtension(t *testing.T) {
	for header, isModel := range map[string]bool{
		object(entry("a", "U8", "2", 0, 2)):                                   true,
		object(`"__metadata__":{"long":"` + strings.Repeat("x", 9000) + `"}`): true,
		`{"title":"some other format","pages":[1,2]}`:                         false,
	} {
		_, err := modeltest.Read("0a1b2c", file(header, 2), nil)
		if isModel && err != nil || !isModel && !errors.Is(err, tensor.ErrNotModel) {
			t.Errorf("%.40s: got %v", header, err)
		}
	}
}

func manyTensors(count int) []byte {
	entries := make([]string, count)
	for i := range entries {
		entries[i] = entry(fmt.Sprintf("model.layers.%d.mlp.experts.%d.weight", i/256, i%256), "U8", "1,2", 2*i, 2*i+2)
	}
	return file(object(entries...), 2*count)
}

func TestAHeaderLongerThanAnyBuffer(t *testing.T) {
	const count = 10_000
	c := read(t, manyTensors(count))
	if len(c.Tensors) != count || c.Tensors[count-1].Name != "model.layers.39.mlp.experts.15.weight" ||
		c.Oddities != nil {
		t.Errorf("got %d tensors and oddities %q", len(c.Tensors), c.Oddities)
	}
}

func BenchmarkOpen(b *testing.B) {
	for _, count := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			data := manyTensors(count)
			for b.Loop() {
				read(b, data)
			}
		})
	}
}
