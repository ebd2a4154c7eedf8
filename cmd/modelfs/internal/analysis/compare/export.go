package compare

import (
	"slices"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/exported"
	"modelfs/formats/transform/hf/checkpoint"
)

// embeddingNames end the names of the embeddings that transformers ties a head to.
var embeddingNames = []string{"embed_tokens.weight", "wte.weight", "word_embeddings.weight", "shared.weight"}

// AlignExport allows for what an exporter adds and drops by design, in two models whose weights
// have the same names already: the constants of a graph, buffers, and a second copy of a tied head.
func AlignExport(original, export *tensor.Container) (alignedOriginal, alignedExport *tensor.Container, err error) {
	isAlone := func(t *tensor.Tensor, other *tensor.Container) bool {
		_, hasPartner := other.Tensor(t.Name)
		return !hasPartner
	}
	kept := slices.DeleteFunc(slices.Clone(original.Tensors), func(t *tensor.Tensor) bool {
		return isAlone(t, export) && (checkpoint.IsBuffer(t.Name) || strings.HasSuffix(t.Name, ".num_batches_tracked"))
	})
	isWhole := !slices.ContainsFunc(kept, func(t *tensor.Tensor) bool { return isAlone(t, export) })
	weights := slices.DeleteFunc(slices.Clone(export.Tensors), func(t *tensor.Tensor) bool {
		return isAlone(t, original) && (checkpoint.IsBuffer(t.Name) || isGraphConstant(t, isWhole))
	})
	embedding := slices.IndexFunc(kept, func(t *tensor.Tensor) bool {
		return slices.ContainsFunc(embeddingNames, func(name string) bool { return strings.HasSuffix(t.Name, name) })
	})
	for _, t := range weights {
		if embedding >= 0 && strings.HasSuffix(t.Name, "lm_head.weight") && isAlone(t, original) {
			kept = append(kept, kept[embedding].Renamed(t.Name))
		}
	}
	alignedOriginal, err = original.With(original.Metadata, kept)
	if err != nil {
		return nil, nil, err
	}
	alignedExport, err = export.With(export.Metadata, weights)
	return alignedOriginal, alignedExport, err
}

// isGraphConstant reports whether t is a single number, integers such as a shape, or what the exporter has
// computed: indexes, or a mask or a table of positions. Those could be fused weights unless all the
// original's are accounted for, and a matrix could be a further one.
func isGraphConstant(t *tensor.Tensor, hasAllWeights bool) bool {
	data, err := t.Data()
	if err != nil {
		return false
	}
	isComputed := data.Type == codec.I64 || data.Type == codec.Boolean || hasAllWeights && len(t.Shape) != 2
	return t.Elements() <= 1 || !data.IsFloat() && t.Elements() <= tensor.MaxRank ||
		isComputed && exported.IsAnonymous(t.Name) && t.MemberOf == nil
}
