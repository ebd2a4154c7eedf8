package main

import (
	"errors"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/lora"
	"modelfs/internal/text"
)

// An adapterInfo is what info says of a LoRA adapter.
type adapterInfo struct {
	Kind   string    `json:"kind,omitempty"`
	Ranks  []int64   `json:"ranks,omitempty"`
	Scales []float64 `json:"scales,omitempty"`
	Base   string    `json:"base,omitempty"`
	// Error says why --lora would refuse it.
	Error string `json:"error,omitempty"`

	line string
}

// adapterOf returns nil for a model that is no adapter.
func adapterOf(c *tensor.Container) *adapterInfo {
	a, err := lora.Read(c)
	switch {
	case errors.Is(err, lora.ErrNotAdapter):
		return nil
	case err != nil:
		return &adapterInfo{Error: err.Error(), line: "cannot be merged: " + err.Error()}
	}
	return &adapterInfo{
		Kind: a.Kind, Ranks: a.Ranks(), Scales: a.Scales(), Base: text.Shorten(a.Base, maxNameLen), line: a.Describe(1),
	}
}

// rows returns those of info's first table.
func (a *adapterInfo) rows() [][]string {
	if a == nil {
		return nil
	}
	return [][]string{{"adapter", a.line}, {"base", text.Shorten(a.Base, maxInfoValue)}}
}
