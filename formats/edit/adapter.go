package edit

import (
	"modelfs/formats/tensor"
	"modelfs/formats/transform/lora"
)

// An Adapter is a LoRA adapter to merge: PEFT's, llama.cpp's, or a diffusion model's single file.
type Adapter struct {
	From *tensor.Container `json:"-"`
	// Name is what messages call From. A catalog opens it as a path, and sets From itself.
	Name string
	// Scale, unless nil, multiplies the adapter's own scale.
	Scale *float64
}

func (e Edits) merge(c *tensor.Container, adapter Adapter) (*tensor.Container, error) {
	scale := 1.0
	if adapter.Scale != nil {
		scale = *adapter.Scale
	}
	read, err := lora.Read(adapter.From)
	if err != nil {
		return nil, err
	}
	merged, err := read.Merge(c, scale)
	if err != nil {
		return nil, err
	}
	e.report("--lora %s: %s; changes %s%s",
		adapter.Name, read.Describe(scale), describe(merged.Changed), e.settingsNote(c, merged.Settings))
	for _, note := range merged.Notes {
		e.report("--lora %s: %s", adapter.Name, note)
	}
	return merged.Container, nil
}
