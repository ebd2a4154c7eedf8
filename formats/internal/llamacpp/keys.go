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
// it always holds one value of that type. {arch} stands for the architecture, and 0 for any number.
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

const (
	alignmentKey    = "general.alignment"
	alignmentAdvice = "as in --set general.alignment:u32=32"
)

// tensorAlignment is ggml's TENSOR_ALIGNMENT. llama.cpp aborts if a mapped file's data is less aligned.
const tensorAlignment = 32

// CheckAlignment reports whether ggml would refuse a file with this metadata for its alignment.
func CheckAlignment(metadata meta.Map) error {
	alignment, ok := metadata.Lookup(alignmentKey)
	if ok && (alignment.Kind() != meta.U32 || bits.OnesCount64(alignment.Bits()) != 1) {
		return fmt.Errorf("ggml opens a file only if %s is a power of two of type u32, %s",
			alignmentKey, alignmentAdvice)
	}
	return nil
}

// CheckKey reports why a key must not be given the value that it has in metadata. It is stricter
// than [CheckAlignment]: a model that already has a small alignment runs with --no-mmap.
func CheckKey(metadata meta.Map, key string) error {
	if key != alignmentKey {
		return nil
	}
	if err := CheckAlignment(metadata); err != nil {
		return err
	}
	if IsModel(metadata) && metadata.Get(key).Bits() < tensorAlignment {
		return fmt.Errorf("llama.cpp crashes unless %s is at least %d, %s", key, tensorAlignment, alignmentAdvice)
	}
	return nil
}
