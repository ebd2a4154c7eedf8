// Package quantize gives a model's tensors ggml's block types, with the choices and the bytes of
// llama-quantize. Nothing is encoded until it is read. [modelfs/formats/edit.Edits] is the way in.
package quantize

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/codec"
	"modelfs/formats/imatrix"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/tensor"
	"modelfs/internal/near"
)

// Floats are the types that a tensor can be converted to without blocks.
var Floats = []*codec.Type{codec.F16, codec.BF16, codec.F32}

// Mixes lists the names of the mixes.
func Mixes() []string { return llamacpp.MixNames() }

// MixNamed returns the entry of [Mixes] that a name or an alias means, in any letter case.
func MixNamed(name string) (string, error) {
	mix, err := llamacpp.MixNamed(name)
	if err != nil {
		return "", err
	}
	return mix.Name, nil
}

// TypeNamed returns a type that a tensor can be given, by its name in any letter case.
func TypeNamed(name string) (*codec.Type, error) {
	var names []string
	for _, typ := range codec.All() {
		if !typ.CanEncode() && !slices.Contains(Floats, typ) {
			continue
		}
		if strings.EqualFold(typ.Name, name) {
			return typ, nil
		}
		names = append(names, typ.Name)
	}
	return nil, cmp.Or(llamacpp.RefuseCodebooks(strings.ToUpper(name)),
		fmt.Errorf("a tensor cannot be given the type %.100q: %s", name, near.Choices(name, names)))
}

// A Plan says how to quantize a model.
type Plan struct {
	// Mix, if set, names the mix that chooses the types and writes the header.
	Mix string
	// Types override it, by tensor name. Each tensor must [Accept] its type.
	Types map[string]*codec.Type
	// Imatrix may be nil. A mix records it as ImatrixName.
	Imatrix     *imatrix.Matrix
	ImatrixName string
	// Requantize allows a source in one block type to be given another.
	Requantize bool
	// Report is told what the user might not expect.
	Report func(format string, args ...any)
}

// Accept reports whether a tensor of c can take a type and still be run.
func Accept(c *tensor.Container, t *tensor.Tensor, typ *codec.Type) bool {
	data, err := t.Data()
	switch {
	case err == nil && !data.IsFloat(), t.MemberOf != nil && !isScaledByRuntime(t.MemberOf):
		return false
	case !typ.CanEncode():
		return llamacpp.CastType(c.Metadata, t, typ) == typ
	case llamacpp.IsModel(c.Metadata):
		return llamacpp.Quantizable(t)
	}
	return len(t.Shape) > 1
}

// isScaledByRuntime reports whether t is a matrix with a scale that llama.cpp applies. As in
// llama-quantize, the matrix is then encoded and the scale stays.
func isScaledByRuntime(t *tensor.Tensor) bool {
	return t.IsGrouped() && t.Parts != nil && formats.Of(t.Parts).Runtime == formats.LlamaCpp
}

// Apply returns the quantized model.
func (p Plan) Apply(c *tensor.Container) (*tensor.Container, error) {
	if err := p.checkModel(c); err != nil {
		return nil, err
	}
	wasGrouped := slices.ContainsFunc(c.Tensors, isScaledByRuntime)
	wasStored := slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool {
		return t.MemberOf != nil && isScaledByRuntime(t.MemberOf)
	})
	c, err := c.Ungroup(isScaledByRuntime)
	if err == nil {
		c, err = p.retype(c)
	}
	if err == nil && (wasGrouped || wasStored) {
		c, err = formats.Group(c)
	}
	if err == nil && wasStored {
		c, err = c.Stored()
	}
	return c, err
}

// Encodes reports whether the plan asks for any block type.
func (p Plan) Encodes() bool {
	for _, typ := range p.Types {
		if typ.CanEncode() {
			return true
		}
	}
	return p.Mix != ""
}

func (p Plan) checkModel(c *tensor.Container) error {
	switch {
	case p.Mix != "" && c.Partial:
		return errors.New("a mix chooses types by the whole model; leave out --one-shard")
	case !p.Encodes() || llamacpp.IsModel(c.Metadata):
		return nil
	case formats.Of(c).Runtime == formats.Transformers:
		return errors.New("llama.cpp could not run this checkpoint under its own names; " +
			"to be converted it needs its config.json beside it, a .gguf file to go to, and no --keep-names")
	case p.Mix != "":
		return errors.New("a mix needs a model for llama.cpp, with general.architecture and its block_count; " +
			"choose the tensors with --type 'GLOB=TYPE' instead")
	}
	return nil
}

func (p Plan) retype(c *tensor.Container) (*tensor.Container, error) {
	if p.Mix != "" {
		return p.mixed(c)
	}
	tensors := slices.Clone(c.Tensors)
	for i, t := range tensors {
		if typ := p.Types[t.Name]; typ != nil {
			converted, err := p.convert(t, typ)
			if err != nil {
				return nil, err
			}
			tensors[i] = converted
		}
	}
	return c.With(c.Metadata, tensors)
}

func (p Plan) mixed(c *tensor.Container) (*tensor.Container, error) {
	mix, err := llamacpp.MixNamed(p.Mix)
	if err != nil {
		return nil, err
	}
	types, err := mix.Types(c, p.Imatrix != nil)
	if err != nil {
		return nil, err
	}
	var fellBack, unweighted []string
	tensors := llamacpp.InFileOrder(c.Tensors)
	for i, t := range tensors {
		asked := cmp.Or(p.Types[t.Name], types[t.Name])
		var typ *codec.Type
		if asked != nil {
			typ = llamacpp.Fallback(t.Shape, asked)
		}
		if typ != asked {
			fellBack = append(fellBack, fmt.Sprintf("%.100q is %s, not %s", t.Name, typ.Name, asked.Name))
		}
		if typ != nil && p.Imatrix.For(t) == nil {
			if mix.NeedsImatrix(t.Name, typ) {
				return nil, fmt.Errorf("%s needs an imatrix with an entry for tensor %.100q; "+
					"make one with llama-imatrix and add --imatrix", mix.Name, t.Name)
			}
			if p.Imatrix != nil && strings.HasPrefix(t.Name, "blk.") {
				unweighted = append(unweighted, fmt.Sprintf("%.100q", t.Name))
			}
		}
		tensors[i], err = p.member(t, typ)
		if err != nil {
			return nil, err
		}
	}
	p.reportSome("have rows that fit only smaller blocks", fellBack)
	p.reportSome("have no entry in the imatrix", unweighted)
	return c.With(mix.Header(c.Metadata, p.calibration()), tensors)
}

// member returns a tensor of a mix in its type or, for nil, as it is.
func (p Plan) member(t *tensor.Tensor, typ *codec.Type) (_ *tensor.Tensor, err error) {
	if typ == nil || !typ.CanEncode() || t.DType == typ.Name { // an encoder looks by itself
		t, err = refusingNonFinite(t)
	}
	if err == nil && typ != nil {
		t, err = p.convert(t, typ)
	}
	if err != nil {
		return nil, err
	}
	if shape := llamacpp.Squeezed(t.Shape); len(shape) != len(t.Shape) {
		squeezed := *t
		squeezed.Shape = shape
		return &squeezed, nil
	}
	return t, nil
}

func (p Plan) reportSome(trait string, tensors []string) {
	if len(tensors) > 0 {
		p.Report("--type %s: %d of the tensors %s; the first: %s", p.Mix, len(tensors), trait, tensors[0])
	}
}

func (p Plan) calibration() *llamacpp.Calibration {
	if p.Imatrix == nil {
		return nil
	}
	return &llamacpp.Calibration{
		File: p.ImatrixName, Datasets: p.Imatrix.Datasets, Entries: uint32(p.Imatrix.Len()), Chunks: p.Imatrix.Chunks,
	}
}

func (p Plan) convert(t *tensor.Tensor, to *codec.Type) (*tensor.Tensor, error) {
	data, err := t.Data()
	switch {
	case err != nil:
		return nil, err
	case data.Type == to:
		return t, nil
	case !to.CanEncode():
		return t.Cast(to)
	case !llamacpp.Fits(t.Shape, to):
		return nil, fmt.Errorf("tensor %.100q has rows of %d values, which are not whole blocks of %s (%d values); "+
			"give it another type with --type 'GLOB=TYPE'", t.Name, t.Shape[len(t.Shape)-1], to.Name, to.BlockLen)
	case data.Type.Class == codec.Quantized && !p.Requantize:
		return nil, fmt.Errorf("tensor %.100q is already quantized, as %s, and would lose more as %s; "+
			"start from the float model, or add --requantize", t.Name, t.DType, to.Name)
	}
	return encoded(t, to, p.Imatrix.For(t))
}
