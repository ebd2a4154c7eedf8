package main

import (
	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
)

// A pairing is two models under names, and in a layout, that they have in common.
type pairing struct {
	a, b compare.Side
	// originalA and originalB are the models before either was brought to a GGUF conversion's names.
	originalA, originalB *tensor.Container
	// converted says that one is the other's GGUF conversion.
	converted bool
	// unaligned says why an original and its conversion are paired by their own names.
	unaligned error
	// notes say what was done to pair them.
	notes []string
	// shared counts the names that both have.
	shared int
}

// pairUp takes the models as they are, unless more tensors find a partner without a prefix.
func pairUp(a, b *tensor.Container) (*pairing, error) {
	sideA, sideB := compare.Side{Container: a}, compare.Side{Container: b}
	best, err := align(sideA, sideB)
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
		next, err = align(sideA, sideB)
		if err == nil && next.shared > best.shared {
			best = next
		}
	}
	return best, err
}

// align repeats on an original what a converter did to it. It fails only if the storage does.
func align(a, b compare.Side) (*pairing, error) {
	p := &pairing{a: a, b: b, originalA: a.Container, originalB: b.Container}
	alignedA, alignedB, converted, err := hf.Align(a.Container, b.Container)
	switch {
	case source.IsTransient(err):
		return nil, err
	case err != nil:
		p.unaligned = err
	default:
		p.a.Container, p.b.Container, p.converted = alignedA, alignedB, converted
	}
	if p.converted {
		p.notes = append(p.notes, "Paired as llama.cpp's converter names and arranges tensors.")
	}
	p.shared = compare.Shared(p.a.Container, p.b.Container)
	return p, nil
}
