package main

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/x448/float16"

	"modelfs/formats/codec"
	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

const (
	tinyLlama = "../../formats/gguf/testdata/tiny-llama.gguf"
	// stampedValues fill several requests of the kernel, and part of one more.
	stampedValues = 3<<18 + 96
)

// stampedValue is the value at an index of each tensor of a stamped model. It is never zero, and
// tells the version, which is from 1 to 1024.
func stampedValue(version, index int) float32 { return float32(version * (1 + index%127)) }

// stampedModel returns a version of a model with the tensors "plain", F32, and "blocks", Q8_0.
func stampedModel(version int) []byte {
	const idQ8_0, blockLen = 8, 32
	values, blocks := make([]float32, stampedValues), []byte{}
	for i := range values {
		values[i] = stampedValue(version, i)
		if i%blockLen == 0 {
			blocks = binary.LittleEndian.AppendUint16(blocks, float16.Fromfloat32(float32(version)).Bits())
		}
		blocks = append(blocks, byte(stampedValue(1, i)))
	}
	return mt.GGUF{Tensors: []mt.GGUFTensor{
		{Name: "plain", Shape: []uint64{stampedValues}, Data: codec.Bytes(values)},
		{Name: "blocks", Shape: []uint64{stampedValues}, TypeID: idQ8_0, Data: blocks},
	}}.Bytes()
}

// stampedVersion returns the version that values from an index on are of, or 0 if they are of none.
func stampedVersion(data []byte, first int) int {
	values := codec.Floats(data)
	version := int(values[0] / stampedValue(1, first))
	for i, value := range values {
		if value != stampedValue(version, first+i) {
			return 0
		}
	}
	return version
}

// showsVersion is for Eventually.
func showsVersion(path string, version int) func() bool {
	return func() bool {
		data, _ := os.ReadFile(path)
		return len(data) == 4*stampedValues && stampedVersion(data, 0) == version
	}
}

// listsNames is for Eventually.
func listsNames(folder, names string) func() bool {
	return func() bool {
		found, _ := fs.Glob(os.DirFS(folder), "*")
		return strings.Join(found, " ") == names
	}
}

func noErrors(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// replaceFile puts a new file in place of an old one, as downloaders and editors do.
func replaceFile(path string, data []byte) error {
	return errors.Join(os.WriteFile(path+".new", data, 0o644), os.Rename(path+".new", path))
}

// wantRefusal requires exit status 2 and one line that holds each of the given texts.
func wantRefusal(t *testing.T, result mounttest.Result, texts ...string) {
	t.Helper()
	if result.Status != exitTrouble || result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("want status 2 and one line, got %+v", result)
	}
	for _, text := range texts {
		if !strings.Contains(result.Stderr, text) {
			t.Errorf("the message lacks %q: %s", text, result.Stderr)
		}
	}
}

// runShell runs a script with the given arguments and requires success.
func runShell(t *testing.T, script string, args ...string) string {
	t.Helper()
	result := mounttest.RunProgram(t, "bash", append([]string{"-euo", "pipefail", "-c", script, "bash"}, args...)...)
	if result.Status != 0 {
		t.Errorf("%s\nstatus %d: %s%s", script, result.Status, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

func requirePrograms(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		_, err := exec.LookPath(program)
		mounttest.Require(t, err == nil, program)
	}
}
