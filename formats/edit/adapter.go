package edit

import (
	"cmp"
	"fmt"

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

func (e Edits) mergeAll(c *tensor.Container) (_ *tensor.Container, err error) {
	merged := lora.Result{Container: c}
	for _, adapter := range e.Adapters {
		merged, err = e.merge(merged, adapter)
		if err != nil {
			return nil, fmt.Errorf("cannot merge %s: %w", cmp.Or(adapter.Name, "the adapter"), err)
		}
	}
	return merged.Container, nil
}

func (e Edits) merge(base lora.Result, adapter Adapter) (lora.Result, error) {
	scale := 1.0
	if adapter.Scale != nil {
		scale = *adapter.Scale
	}
	read, err := lora.Read(adapter.From)
	if err != nil {
		return lora.Result{}, err
	}
	merged, err := read.After(base).Merge(base.Container, scale)
	if err != nil {
		return lora.Result{}, err
	}
	e.report("--lora %s: %s; changes %s%s",
		adapter.Name, read.Describe(scale), describe(merged.Changed), e.settingsNote(base.Container, merged.Settings))
	for _, note := range merged.Notes {
		e.report("--lora %s: %s", adapter.Name, note)
	}
	return merged, nil
}
