package llamacpp

import (
	"cmp"
	_ "embed"
	"fmt"
	"math/bits"
	"strings"

	"modelfs/formats/meta"
)

// knownKeys is class Keys of llama.cpp's gguf-py 0.19, one key a line. {arch} stands for the
// architecture, and 0 for any number.
//
//go:embed keys.txt
var knownKeys string

// KnownKeys returns the keys that llama.cpp's tools know for a model with this metadata.
func KnownKeys(metadata meta.Map) []string {
	architecture := cmp.Or(metadata.Text("general.architecture"), "ARCHITECTURE")
	return strings.Fields(strings.ReplaceAll(knownKeys, "{arch}", fmt.Sprintf("%.64s", architecture)))
}

// CheckSetting reports why ggml would not open a file in which key has this value.
func CheckSetting(key string, value meta.Value) error {
	if key == "general.alignment" && (value.Kind() != meta.U32 || bits.OnesCount64(value.Bits()) != 1) {
		return fmt.Errorf("ggml opens a file only if %s is a power of two of type u32, as in --set %[1]s:u32=32", key)
	}
	return nil
}
