package main

import (
	"cmp"
	"fmt"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/formats"
	"modelfs/formats/meta"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/formats/transform/hf/family"
	"modelfs/internal/parallel"
)

// compareMetadata finds the differences besides the tensors, and says which of them count.
func (p *openedPair) compareMetadata() error {
	if p.Converted {
		return p.compareConversion()
	}
	if p.paired.exported {
		return nil
	}
	own, err := compare.Metadata(p.a.Metadata, p.b.Metadata)
	if err != nil {
		return err
	}
	// Without tensors, metadata is all that there is to go by.
	p.addKeys(own, p.a.Format == p.b.Format && p.Tolerance == nil || len(p.Pairs) == 0)
	described, err := p.compareDescriptions()
	for i, change := range described {
		_, inA := p.a.Metadata.Lookup(change.Key)
		if _, inB := p.b.Metadata.Lookup(change.Key); inA || inB { // as a pickle's config may be
			described[i].Key += "~2"
		}
	}
	p.addKeys(described, p.Tolerance == nil || len(p.Pairs) == 0)
	return err
}

// compareConversion checks a GGUF's settings and vocabulary against its original's. No tolerance excuses those.
func (p *openedPair) compareConversion() error {
	original, result := p.paired.originalA, p.paired.originalB
	isReversed := formats.Of(original).Runtime == formats.LlamaCpp
	if isReversed {
		original, result = result, original
	}
	found, err := family.Compare(original, result)
	if err != nil {
		return err
	}
	a, b := found.Want, found.Got
	if isReversed {
		a, b = b, a
	}
	changes, err := compare.Metadata(a, b)
	p.addKeys(changes, true)
	p.Notes = append(p.Notes, found.Unchecked...)
	if len(changes)+len(found.Unchecked) == 0 {
		p.Notes = append(p.Notes, "The settings, the vocabulary and the chat template agree.")
	}
	return err
}

func (p *openedPair) addKeys(changes []compare.KeyChange, counts bool) {
	for _, change := range changes {
		change.Counts = counts
		p.Keys = append(p.Keys, change)
	}
}

// compareDescriptions compares the settings, templates and vocabularies of two checkpoints.
func (p *openedPair) compareDescriptions() ([]compare.KeyChange, error) {
	a, errA := checkpoint.Describe(p.a.Container)
	b, errB := checkpoint.Describe(p.b.Container)
	if err := cmp.Or(withPath(p.PathA, errA), withPath(p.PathB, errB)); err != nil {
		return nil, err
	}
	if (len(a) == 0) != (len(b) == 0) {
		side := map[bool]string{true: "A", false: "B"}[len(a) > 0]
		p.Notes = append(p.Notes, "Only "+side+" has a checkpoint's settings beside it, so they are not compared.")
		return nil, nil
	}
	if same, err := a.Equal(b); same || err != nil {
		return nil, err
	}
	var keys [2]meta.Map
	err := parallel.Each(2, 2, func(side int) (err error) {
		keys[side], err = [2]checkpoint.Description{a, b}[side].Metadata()
		return err
	})
	if err != nil {
		return nil, err
	}
	return compare.Sections(checkpoint.Comparable(keys[0], keys[1], family.Settled(p.a.Container, p.b.Container)))
}

func withPath(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
