package fermion_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/fermion"
	"modelfs/formats/tensor"
	"modelfs/internal/cpulevel"
	"modelfs/internal/modeltest"
)

const format = `"format":"fermion-five-value-parakeet-v1"`

func file(header, records string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+records...)
}

func record(name, kind, shape string, size int) string {
	return fmt.Sprintf(`{"n":%q,"k":%q,"shape":[%s],"b":%d}`, name, kind, shape, size)
}

func header(records ...string) string {
	return `{` + format + `,"index":[` + strings.Join(records, ",") + `]}`
}

func TestFixturesAtEveryLevel(t *testing.T) {
	var wantParts map[string]string
	if err := json.Unmarshal(modeltest.ReadFile(t, "testdata/kinds.parts.json"), &wantParts); err != nil {
		t.Fatal(err)
	}
	for level := range cpulevel.Each() {
		t.Run(level.String(), func(t *testing.T) {
			modeltest.CheckFixtures(t)
			checked := 0
			for _, whole := range modeltest.Open(t, "testdata/kinds.fermion").Tensors {
				if whole.Parts == nil {
					continue
				}
				for _, part := range whole.Parts.Tensors {
					checked++
					name := whole.Name + "/" + part.Name
					if modeltest.Digest(modeltest.Contents(t, part.Raw)) != wantParts[name] {
						t.Errorf("%s differs from the reference's", name)
					}
				}
			}
			if checked != len(wantParts) {
				t.Errorf("got %d parts, want %d", checked, len(wantParts))
			}
		})
	}
}

func FuzzRead(f *testing.F) {
	f.Add(file(header(record("a", "five_value", "1,5", 6), record("b", "int6", "1,3", 5)),
		"\xB7\x06\x00\x34\x00\x3Aabcde"))
	modeltest.Fuzz(f, "model.fermion", "testdata/*.fermion", nil)
}

func TestDetectionWhereverTheFormatKeyIs(t *testing.T) {
	records := make([]string, 500)
	for i := range records {
		records[i] = record(fmt.Sprint(i), "fp16", "0", 0)
	}
	index := `"index":[` + strings.Join(records, ",") + `]`
	for _, text := range []string{
		"{" + index + "," + format + "}",
		`{"config":{"long":"` + strings.Repeat("x", 9000) + `"},` + format + `,"index":[]}`,
		` { "index" : [ ] , ` + format + " }\n",
	} {
		data := file(text, "")
		if c, err := modeltest.Read("0a1b2c", data, nil); err != nil || c.Format != fermion.Name {
			t.Errorf("%.40s: got %v", text, err)
		}
		if _, err := modeltest.Read("model.fermion", data[:len(data)/2], nil); !errors.Is(err, blob.ErrTruncated) {
			t.Errorf("half of %.40s: got %v", text, err)
		}
	}
	other := file(`{"index":[1,2],"format":"tiles"}`, "")
	if _, err := modeltest.Read("other", other, nil); !errors.Is(err, tensor.ErrNotModel) {
		t.Errorf("another format's file: got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	for want, data := range map[string][]byte{
		`truncated: record "a"`:            file(header(record("a", "fp16", "2", 4)), "123"),
		"1 trailing bytes":                 file(header(record("a", "fp16", "2", 4)), "12345"),
		`"fermion-v2"`:                     file(`{"format":"fermion-v2","index":{}}`, ""),
		`must have one "index", and has 0`: file("{"+format+"}", ""),
		`it has no "b"`:                    file(header(`{"n":"a","k":"fp16","shape":[]}`), ""),
		`duplicate tensor name "a.weight"`: file(header(record("a", "five_value", "0,1", 0),
			record("a.weight", "fp16", "0", 0)), ""),
		"needs a matrix":   file(header(record("a", "five_value", "5", 5)), "12345"),
		"takes 5 to 6":     file(header(record("a", "five_value", "1,5", 7)), "1234567"),
		"at least one row": file(header(record("a", "int8", "0,2", 0)), ""),
		"INT6_ROW takes 8": file(header(record("a", "int6", "1,5", 7)), "1234567"),
		"F16 takes 4":      file(header(record("a", "fp16", "2", 3)), "123"),
		"too large":        file(header(record("a", "int8", "4294967296,4294967296", 0)), ""),
	} {
		if _, err := modeltest.Read("model.fermion", data, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestDamageInARecordLeavesTheOthersReadable(t *testing.T) {
	const magnitudes = "\x00\x34\x00\x3A"
	c, err := modeltest.Read("model.fermion", file(
		header(record("digit", "five_value", "1,5", 6), record("plane", "five_value", "1,5", 5),
			record("new", "int3", "8", 1), record("good", "five_value", "1,5", 6)),
		"\xF3\x06"+magnitudes+"\xB7"+magnitudes+"?"+"\xB7\x06"+magnitudes), nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{
		`"digit.weight": damaged: byte 0 of its record is 243`, "need a bit plane of 1 bytes", `"int3"`, "<nil>",
	} {
		values, err := c.Tensors[i].Values()
		if err == nil {
			_, err = blob.ReadAll(values)
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", c.Tensors[i].Name, err, want)
		}
		modeltest.Contents(t, c.Tensors[i].Raw)
	}
}

func TestFromRawLeavesOtherTypesAlone(t *testing.T) {
	if got, ok, err := fermion.FromRaw("a", "F16", nil, blob.Zeros(2)); got != nil || ok || err != nil {
		t.Errorf("got %v, %v, %v", got, ok, err)
	}
}
