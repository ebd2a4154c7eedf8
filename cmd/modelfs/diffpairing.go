package main

import (
	"cmp"
	"fmt"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/formats"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
)

// A pairing is two models under names, and in a layout, that they have in common.
type pairing struct {
	a, b compare.Side
	// originalA and originalB are the models before either was brought to a GGUF conversion's names.
	originalA, originalB *tensor.Container
	// converted says that one is the other's GGUF conversion, and exported its ONNX export.
	converted, exported bool
	// unaligned says why an original and its conversion are paired by their own names.
	unaligned error
	// shared counts the names that both have.
	shared int
}

// pairUp brings two models to the same names.
func pairUp(a, b *tensor.Container) (*pairing, error) {
	restoredA, errA := restored(a, b)
	restoredB, errB := restored(b, a)
	if err := cmp.Or(errA, errB); err != nil {
		return nil, err
	}
	if restoredA != nil || restoredB != nil {
		p, err := pairAcrossPrefixes(cmp.Or(restoredA, a), cmp.Or(restoredB, b), true)
		// The other model may have been packed from the export, and so have the exporter's names.
		if err != nil || p.shared >= max(compare.Shared(a, b), 1) {
			return p, err
		}
	}
	return pairAcrossPrefixes(a, b, false)
}

// pairAcrossPrefixes takes the names as they are, unless more tensors find a partner without a prefix.
func pairAcrossPrefixes(a, b *tensor.Container, exported bool) (*pairing, error) {
	sideA, sideB := compare.Side{Container: a}, compare.Side{Container: b}
	best, err := align(sideA, sideB, exported)
	for _, strip := range []func(compare.Side, *tensor.Container) compare.Side{
		compare.Side.Unwrapped, compare.Side.Unprefixed,
	} {
		if err != nil || best.shared == min(len(best.a.Tensors), len(best.b.Tensors)) {
			break
		}
		strippedA := strip(sideA, sideB.Container)
		strippedB := strip(sideB, strippedA.Container)
		if strippedA.Container == sideA.Container && strippedB.Container == sideB.Container {
			continue
		}
		sideA, sideB = strippedA, strippedB
		var next *pairing
		next, err = align(sideA, sideB, exported)
		if err == nil && next.shared > best.shared {
			best = next
		}
	}
	return best, err
}

// restored returns c with its original's names if it may be an export of the other model, and else nil.
func restored(c, other *tensor.Container) (*tensor.Container, error) {
	restore := formats.Of(c).Restore
	mayBeExport := restore != nil && formats.Of(other).Runtime == formats.Transformers
	if !mayBeExport || compare.Shared(c, other) == len(c.Tensors) {
		return nil, nil
	}
	original, err := restore(c)
	if err != nil && !source.IsTransient(err) {
		warn(fmt.Errorf("tensors are paired by their own names: %w", err))
		return nil, nil
	}
	return original, err
}

// align allows for what a converter or an exporter did to an original. It fails only if the storage does.
func align(a, b compare.Side, exported bool) (*pairing, error) {
	p := &pairing{a: a, b: b, originalA: a.Container, originalB: b.Container, exported: exported}
	var alignedA, alignedB *tensor.Container
	var err error
	switch {
	case exported && formats.Of(b.Container).Restore != nil:
		alignedA, alignedB, err = compare.AlignExport(a.Container, b.Container)
	case exported:
		alignedB, alignedA, err = compare.AlignExport(b.Container, a.Container)
	default:
		alignedA, alignedB, p.converted, err = hf.Align(a.Container, b.Container)
	}
	switch {
	case source.IsTransient(err):
		return nil, err
	case err != nil:
		p.unaligned = err
	default:
		p.a.Container, p.b.Container = alignedA, alignedB
	}
	p.shared = compare.Shared(p.a.Container, p.b.Container)
	return p, nil
}

// notes say what was done to pair the models.
func (p *pairing) notes() []string {
	switch {
	case p.converted:
		return []string{"Paired as llama.cpp's converter names and arranges tensors."}
	case p.exported:
		return []string{"Paired as PyTorch names and arranges weights; the graph and its constants are not compared."}
	}
	return nil
}
