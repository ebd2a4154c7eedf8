package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/formats/transform/quantize"
)

// typeFlags are the edits that convert or quantize tensors, as they were typed.
type typeFlags struct {
	types       []string
	imatrix     string
	requantize  bool
	keepNames   bool
	approximate bool
}

func (f *typeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.types, "type", nil,
		"convert to a `TYPE`: f16, bf16, f32, a mix such as Q4_K_M, or GLOB=TYPE for some tensors")
	flags.StringVar(&f.imatrix, "imatrix", "", "quantize with this importance matrix `FILE` of llama-imatrix")
	flags.BoolVar(&f.requantize, "requantize", false, "allow quantizing tensors that are already quantized")
	flags.BoolVar(&f.keepNames, "keep-names", false,
		"put a checkpoint's tensors into a GGUF as they are, instead of converting it for llama.cpp")
	flags.BoolVar(&f.approximate, "approximate", false,
		"convert a checkpoint although llama.cpp will not follow a setting, such as Kimi K2's YaRN betas")
}

func (f *typeFlags) addTo(steps *edit.Edits) (err error) {
	for _, arg := range f.types {
		if err := addType(steps, arg); err != nil {
			return fmt.Errorf("--type %.100q: %w", arg, err)
		}
	}
	steps.Requantize, steps.KeepNames, steps.Approximate = f.requantize, f.keepNames, f.approximate
	if f.imatrix != "" {
		steps.Imatrix.Name = f.imatrix
		steps.Imatrix.Path, err = source.Absolute(expandHome(f.imatrix))
	}
	return err
}

// addType adds one --type. Of those for the whole model, the last counts.
func addType(steps *edit.Edits, arg string) error {
	cut := strings.LastIndexByte(arg, '=')
	name := strings.TrimSpace(arg[cut+1:])
	typ, err := quantize.TypeNamed(name)
	switch {
	case cut >= 0 && err != nil:
		return err
	case cut >= 0:
		pattern, err := readPattern(arg[:cut])
		steps.Overrides = append(steps.Overrides, edit.Override{Pattern: pattern, Type: typ})
		return err
	case slices.Contains(quantize.Floats, typ):
		steps.Type, steps.Mix = typ, ""
		return nil
	}
	steps.Type = nil
	steps.Mix, err = quantize.MixNamed(name)
	if err != nil {
		return fmt.Errorf("%w, or choose f16, bf16, f32 or GLOB=TYPE", err)
	}
	return nil
}

// quantizes reports whether some --type asks for a block type.
func quantizes(steps edit.Edits) bool {
	encodes := func(o edit.Override) bool { return o.Type.CanEncode() }
	return steps.Mix != "" || slices.ContainsFunc(steps.Overrides, encodes)
}
