package formats_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"regexp"
	"strings"
	"testing"

	"modelfs/formats/tensor"
	"modelfs/internal/modeltest"
)

var blamesTheDownload = regexp.MustCompile(`truncated|cut off|incomplete|damaged`)

func TestARefusalSaysWhatAFileIs(t *testing.T) {
	var tarred, gzipped bytes.Buffer
	archive := tar.NewWriter(&tarred)
	header := &tar.Header{Name: "model_weights.ckpt"}
	if err := errors.Join(archive.WriteHeader(header), archive.Close(), gzip.NewWriter(&gzipped).Close()); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ file, want string }{
		{tarred.String(), "a tar archive"},
		{gzipped.String(), "gzip"},
		{string(modeltest.Zip(zip.Deflate, "config.json", "{}", "model.weights.h5", "")), "zip"},
		{"\x80\x02}q\x00.", "a plain pickle"},
		{"\x80\x04\x95\x02\x00\x00\x00\x00\x00\x00\x00}.", "a plain pickle"},
		{"(dp0\nVa\np1\nI1\ns.", "a plain pickle"},
		{"}q\x00.", "a plain pickle"},
		{"ccollections\nOrderedDict\np0\n(tRp1\n.", "a plain pickle"},
		{"algg\x01\x00\x00\x00", "LoRA adapter in the old ggml format"},
		{"\x89HDF\r\n\x1a\n\x00", "HDF5"},
		{"\x81\xa6params\x80", "msgpack"},
		{"\xde\x00\x10\xa1a\xc0", "msgpack"},
		{"\x1c\x00\x00\x00TFL3", "TFLite"},
		{`{"error": "Entry not found"}`, `text that starts with "{\"error\"`},
	} {
		for _, name := range []string{"m.pt", "m.safetensors", "m.gguf", "m.npz", "m.onnx", "download"} {
			_, err := modeltest.Read(name, []byte(c.file), nil)
			if err == nil || !strings.Contains(err.Error(), c.want) || blamesTheDownload.MatchString(err.Error()) {
				t.Errorf("%s: got %v, want %q", name, err, c.want)
			}
			if errors.Is(err, tensor.ErrNotModel) != (name == "download") {
				t.Errorf("%s: only its name should make it a model, but got %v", name, err)
			}
		}
	}
}

func TestBareValuesAreToldByName(t *testing.T) {
	for name, file := range map[string]string{"w.f32": "\x00\x00\x00\x00", "w.bf16": "\x80\x3f", "w.raw": "\x01"} {
		_, err := modeltest.Read(name, []byte(file), nil)
		if !errors.Is(err, tensor.ErrNotModel) || !strings.Contains(err.Error(), "bare values") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestANameDoesNotMakeEverythingBareValues(t *testing.T) {
	for name, file := range map[string]string{"model.q4_0": "\x01", "model.f16": "<html>"} {
		if _, err := modeltest.Read(name, []byte(file), nil); err == nil || strings.Contains(err.Error(), "bare") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnUnknownFileIsNotGuessedAt(t *testing.T) {
	for _, file := range []string{"\x80\x02\x00\x00\x00", "\x81\xa2\x00\x01\x02", "\x81\xa6par\x01", "\x01"} {
		_, err := modeltest.Read("m.pt", []byte(file), nil)
		if err == nil || !strings.HasPrefix(err.Error(), "it starts with") ||
			blamesTheDownload.MatchString(err.Error()) {
			t.Errorf("%q: got %v", file, err)
		}
	}
}
