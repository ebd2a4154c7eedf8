package llamacpp

import (
	"cmp"
	_ "embed"
	"fmt"
	"math/bits"
	"strings"

	"modelfs/formats/meta"
)

// knownKeys is class Keys of llama.cpp's gguf-py 0.19, a key on each line, followed by its type if
// gguf-py writes it as f32 or string. {arch} stands for the architecture, and 0 for any number.
//
//go:embed keys.txt
var knownKeys string

// KnownKeys returns the keys that llama.cpp's tools know for a model with this metadata, each with
// the type that it must have, or "" where its value suggests the right one.
func KnownKeys(metadata meta.Map) map[string]string {
	architecture := cmp.Or(metadata.Text("general.architecture"), "ARCHITECTURE")
	keys := map[string]string{}
	for line := range strings.Lines(knownKeys) {
		key, typeName, _ := strings.Cut(strings.TrimSpace(line), " ")
		keys[strings.Replace(key, "{arch}", fmt.Sprintf("%.64s", architecture), 1)] = typeName
	}
	return keys
}

// tensorAlignment is ggml's TENSOR_ALIGNMENT. llama.cpp aborts if a mapped file's data is less aligned.
const tensorAlignment = 32

// CheckKey reports why a file with this metadata would not open, if that lies with the key.
func CheckKey(metadata meta.Map, key string) error {
	alignment, ok := metadata.Lookup(key)
	if key != "general.alignment" || !ok {
		return nil
	}
	const advice = "as in --set general.alignment:u32=32"
	if alignment.Kind() != meta.U32 || bits.OnesCount64(alignment.Bits()) != 1 {
		return fmt.Errorf("ggml opens a file only if %s is a power of two of type u32, %s", key, advice)
	}
	if IsModel(metadata) && alignment.Bits() < tensorAlignment {
		return fmt.Errorf("llama.cpp crashes unless %s is at least %d, %s", key, tensorAlignment, advice)
	}
	return nil
}
