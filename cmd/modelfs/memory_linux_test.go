package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	mt "modelfs/internal/modeltest"
	"modelfs/internal/mounttest"
)

// The benchmark's section "memory" has more shapes, at full size.
const heavyBytes = 24 << 20

func heavyModels(t *testing.T, folder string) {
	control := func(n int) string { return strings.Repeat("\x01", n) }
	var pieces []string
	var keys, longKeys []mt.Key
	for i := range 512 {
		pieces = append(pieces, control(heavyBytes/512))
		keys = append(keys, mt.Key{Name: strconv.Itoa(i), Value: pieces[i]})
		longKeys = append(longKeys, mt.Key{Name: fmt.Sprint(i, "\xff", pieces[i]), Value: true})
	}
	for name, keys := range map[string][]mt.Key{
		"string":    {{Name: "general.name", Value: control(heavyBytes)}},
		"array":     {{Name: "k", Value: pieces}},
		"keys":      keys,
		"long-keys": longKeys,
	} {
		mt.WriteFile(t, folder+"/"+name, mt.GGUF{Keys: keys}.Bytes())
	}
}

func peakBytes(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)
	if found == nil {
		return 0
	}
	kib, _ := strconv.Atoi(string(found[1]))
	return kib << 10
}

// peakOf samples as it takes the output, since a child's rusage starts from its parent's peak.
func peakOf(t *testing.T, args ...string) (peak int) {
	command := exec.Command(mounttest.Binary, args...)
	out, err := command.StdoutPipe()
	noErrors(t, err, command.Start())
	for n := int64(1); err == nil; n = 8 << 20 {
		_, err = io.CopyN(io.Discard, out, n)
		peak = max(peak, peakBytes(command.Process.Pid))
	}
	noErrors(t, command.Wait())
	return peak
}

func TestMetadataIsNeverHeldAsJSON(t *testing.T) {
	if mounttest.Race {
		t.Skip("the race detector takes more than the text does")
	}
	// A peak counts garbage, and a concurrent collector leaves more of it on a busy machine.
	// So the commands collect often and stop while they do. The daemon sets its own GOGC.
	t.Setenv("GOGC", "20")
	t.Setenv("GODEBUG", "gcstoptheworld=1")
	const limit = 5 * heavyBytes // JSON takes six bytes for each of these
	folder := t.TempDir()
	heavyModels(t, folder)
	for _, name := range []string{"string", "array", "keys", "long-keys"} {
		model := folder + "/" + name
		for _, args := range [][]string{{"info", "--json", model}, {"cat", model, "metadata.json"}} {
			if peak := peakOf(t, args...); peak == 0 || peak > limit {
				t.Errorf("%v took %d MiB", args, peak>>20)
			}
		}
	}
	m := mounttest.Start(t, folder+"/string")
	info, err := os.Stat(m.Path("metadata.json"))
	noErrors(t, err)
	if peak := peakBytes(m.PID()); info.Size() < 6*heavyBytes || peak == 0 || peak > limit {
		t.Errorf("the daemon took %d MiB for %d bytes", peak>>20, info.Size())
	}
}

func TestLongValuesKeepTheirContents(t *testing.T) {
	long := strings.Repeat("a \"b\",\x01\n", 50_000)
	stored := mt.GGUF{Keys: []mt.Key{
		{Name: "a", Value: long}, {Name: "b", Value: "short"}, {Name: "c", Value: []any{[]string{"x", long}}},
	}}.Bytes()
	model := mt.WriteFile(t, t.TempDir()+"/m.gguf", stored)
	var info struct {
		Metadata struct {
			A string     `json:"a"`
			B string     `json:"b"`
			C [][]string `json:"c"`
		} `json:"metadata"`
	}
	noErrors(t, json.Unmarshal([]byte(mounttest.Output(t, "info", "--json", model)), &info))
	if got := info.Metadata; got.A != long || got.B != "short" || got.C[0][1] != long {
		t.Error("info --json has other values")
	}
	if !bytes.Equal([]byte(mounttest.Output(t, "cat", model, "model.gguf")), stored) {
		t.Error("model.gguf is not the source")
	}
}
