package lora

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

var ggufSuffixes = []suffix{
	{text: ".weight.lora_a", part: down},
	{text: ".weight.lora_b", part: up},
}

const (
	typeKey  = "adapter.type"
	alphaKey = "adapter.lora.alpha"
)

// ggufKeys are the keys of an adapter that are understood, or only describe it.
var ggufKeys = []string{typeKey, alphaKey, "adapter.lora.task_name", "adapter.lora.prompt_prefix"}

// readGGUF reads what llama.cpp's convert_lora_to_gguf.py writes.
func (a *Adapter) readGGUF() error {
	metadata := a.source.Metadata
	a.Kind, a.architecture = "llama.cpp LoRA", metadata.Text("general.architecture")
	a.Base = cmp.Or(metadata.Text("general.base_model.0.name"), a.architecture)
	for key := range metadata.All() {
		if strings.HasPrefix(key, "adapter.") && !slices.Contains(ggufKeys, key) {
			return fmt.Errorf("its key %.100q is not understood, and may change what it does", key)
		}
	}
	strength, _ := metadata.Get(alphaKey).Float()
	switch {
	case metadata.Text(typeKey) != "lora":
		return fmt.Errorf("its %s is %.60q, not lora", typeKey, metadata.Text(typeKey))
	case a.architecture == "":
		return errors.New("it names no general.architecture")
	case math.IsNaN(strength) || math.IsInf(strength, 0):
		return fmt.Errorf("its %s is %g", alphaKey, strength)
	}
	rest, err := a.collect("", ggufSuffixes)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return fmt.Errorf("tensor %.100q is neither a lora_a nor a lora_b", rest[0].Name)
	}
	for _, m := range a.modules {
		shape := m.parts[up].Shape
		m.rank, m.scale = shape[len(shape)-1], 1
		if strength != 0 {
			m.scale = strength / float64(m.rank)
		}
		if m.path == "token_embd" {
			m.layout = ggufEmbedding
		}
	}
	return nil
}
