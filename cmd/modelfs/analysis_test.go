package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"math"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
	"modelfs/internal/ptytest"
)

func tempFile(t *testing.T, name string, data []byte) string {
	t.Helper()
	return mt.WriteFile(t, filepath.Join(t.TempDir(), name), data)
}

// tempGGUF writes a GGUF file with the given general.name.
func tempGGUF(t *testing.T, name string, tensors ...mt.GGUFTensor) string {
	t.Helper()
	keys := []mt.Key{{Name: "general.name", Value: name}}
	return tempFile(t, name+".gguf", mt.GGUF{Keys: keys, Tensors: tensors}.Bytes())
}

func unknownTensor(name string, typeID uint32) mt.GGUFTensor {
	return mt.GGUFTensor{Name: name, Shape: []uint64{32}, TypeID: typeID, Data: bytes.Repeat([]byte{1}, 32)}
}

// wantOutput requires a status, and standard output that holds each of the texts.
func wantOutput(t *testing.T, result mounttest.Result, status int, texts ...string) {
	t.Helper()
	if result.Status != status {
		t.Errorf("want status %d, got %+v", status, result)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(strings.Fields(result.Stdout), " "), text) {
			t.Errorf("the output lacks %q:\n%s", text, result.Stdout)
		}
	}
}

// wantJSON requires a status, and JSON that has all the members of want.
func wantJSON(t *testing.T, result mounttest.Result, status int, want string) {
	t.Helper()
	var got, part any
	noErrors(t, json.Unmarshal([]byte(result.Stdout), &got), json.Unmarshal([]byte(want), &part))
	if result.Status != status || !jsonHolds(got, part) {
		t.Errorf("got status %d and\n%s\nwant %d and\n%s", result.Status, result.Stdout, status, want)
	}
}

func jsonHolds(whole, part any) bool {
	object, _ := whole.(map[string]any)
	wanted, _ := part.(map[string]any)
	for key, value := range wanted {
		if member, ok := object[key]; !ok || !jsonHolds(member, value) {
			return false
		}
	}
	return len(wanted) > 0 || reflect.DeepEqual(whole, part)
}

var nan32, inf32 = float32(math.NaN()), float32(math.Inf(1))

// ggufOf returns a GGUF file with one vector, w.
func ggufOf(values ...float32) []byte {
	return mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor("w", values...)}}.Bytes()
}

// checkpointOf returns a PyTorch file with one vector of six bytes, weight.
func checkpointOf(six string) []byte {
	const storage = "(U\x07storagectorch\nByteStorage\nU\x010U\x03cpuK\x06tQ"
	return mt.Zip(zip.Store, "m/data.pkl", "}U\x06weight"+storage+"s.", "m/data/0", six)
}

// folderOf returns a new folder with the given files.
func folderOf(t *testing.T, files map[string][]byte) string {
	t.Helper()
	folder := t.TempDir()
	for name, data := range files {
		mt.WriteFile(t, filepath.Join(folder, name), data)
	}
	return folder
}

func TestNamesStayTextOnATerminal(t *testing.T) {
	const name = "w\x1b[2J\u009b\u202e"
	model := func(value float32) []byte {
		return mt.GGUF{Tensors: []mt.GGUFTensor{mt.F32Tensor(name, value)}}.Bytes()
	}
	a := folderOf(t, map[string][]byte{name + ".gguf": model(1), "b.gguf": model(1)})
	b := folderOf(t, map[string][]byte{name + ".gguf": model(nan32), "b.gguf": model(2)})
	for _, args := range [][]string{{"diff", a, b}, {"verify", b}, {"stats", b + "/b.gguf"}, {"hash", b + "/b.gguf"}} {
		for _, format := range []string{"--json=false", "--json"} {
			screen, _ := ptytest.Run(t, 100, mounttest.Binary, append(args, format)...)
			screen = progressLines.ReplaceAllString(screen, "")
			if strings.ContainsAny(screen, "\x1b\u009b\u202e") || !strings.Contains(screen, `[2J\u009b\u202e`) {
				t.Errorf("%s %s writes %q", args[0], format, screen)
			}
		}
	}
}

// progressLines matches what a command shows on a terminal if the machine is slow.
var progressLines = regexp.MustCompile(`(\r\x1b\[K\w+ +\d+%[^\r]*)+\r\x1b\[K`)
