package gguf

import (
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
)

// These make up a grouped weight's Layout. Users' digests are taken over it: never reword them.
const (
	layoutScaled  = "scaled by "
	layoutOfCodes = "; codes "
)

// Group joins each X.weight with the X.scale that the model multiplies it by.
// Any other tensor of that name is an ordinary one.
func Group(c *tensor.Container) (*tensor.Container, error) {
	var weights []*tensor.Tensor
	for _, scale := range c.Tensors {
		layer, isScale := strings.CutSuffix(scale.Name, ".scale")
		if !isScale {
			continue
		}
		codes, ok := c.Tensor(layer + ".weight")
		isFactor := ok && (needsScale(codes) || len(codes.Shape) > 1 && takesScale(c, layer) && scaleFits(codes, scale))
		if !isFactor {
			continue
		}
		weight, err := joined(c, codes, scale)
		if err != nil {
			return nil, err
		}
		weights = append(weights, weight)
	}
	return c.Grouped(weights)
}

// needsScale reports whether a type has too small a range to do without one.
func needsScale(codes *tensor.Tensor) bool { return codes.DType == "NVFP4" || codes.DType == "F8_E4M3" }

// takesScale reports whether a layer's X.scale is a factor of its matrix, as it is when
// llama-quantize has given codes that need one another type. llama.cpp reads such scales for more
// of a block's matrices with each release, and does not load a file that has one for another.
func takesScale(c *tensor.Container, layer string) bool {
	block, isDownExperts := strings.CutSuffix(layer, ".ffn_down_exps")
	if isDownExperts && strings.Contains(c.Metadata.Text("general.architecture"), "gemma") {
		// Gemma 4 and its kin keep a parameter of the router under this name. The weight's own scale is folded
		// into that only if the experts were quantized with scales, and then their other weights have one.
		_, apart := c.Tensor(block + ".ffn_up_exps.scale")
		_, fused := c.Tensor(block + ".ffn_gate_up_exps.scale")
		return apart || fused
	}
	return layer == "output" || strings.HasPrefix(layer, "blk.")
}

// scaleFits reports whether both can be read, and scale is one float or one for each expert.
func scaleFits(codes, scale *tensor.Tensor) bool {
	blocks, blocksErr := codes.Data()
	factors, factorsErr := scale.Values()
	if blocksErr != nil || factorsErr != nil || factors.Type != codec.F32 {
		return false
	}
	count := scale.Elements()
	hasExperts := len(codes.Shape) > 2 || len(codes.Shape) == 2 && codes.DType == "NVFP4"
	perExpert := hasExperts && count == codes.Shape[0] && count > 0
	return count == 1 || perExpert && codes.Elements()/count%int64(blocks.Type.BlockLen) == 0
}

func joined(c *tensor.Container, codes, scale *tensor.Tensor) (weight *tensor.Tensor, err error) {
	misfit := fmt.Errorf("%s, %s of shape %v, is neither one float nor one for each expert",
		scale.Name, scale.DType, scale.Shape)
	weight = codes.WithoutValues(misfit)
	if scaleFits(codes, scale) {
		weight.DecodeFrom(codec.F32, scaledValues(codes, scale))
	}
	weight.Layout, weight.Extra = layoutScaled+scale.DType+scale.Layout, []blob.Blob{scale.Raw}
	if codes.Layout != "" {
		weight.Layout += layoutOfCodes + codes.Layout
	}
	weight.Members = []*tensor.Tensor{codes, scale}
	parts := []*tensor.Tensor{codes.Renamed("weight"), scale.Renamed("scale")}
	weight.Parts, err = tensor.NewContainer(tensor.Container{Format: c.Format, Version: c.Version, Tensors: parts})
	return weight, err
}

// scaledValues multiplies codes by a scale that fits them, while they are still in the cache.
func scaledValues(codes, scale *tensor.Tensor) blob.Blob {
	const f32Bytes, valuesInL1 = 4, 4096
	blocks, _ := codes.Data()
	factors, _ := scale.Values()
	blockLen, blockBytes := int64(blocks.Type.BlockLen), int64(blocks.Type.BlockBytes)
	blocksPerFactor := codes.Elements() / scale.Elements() / blockLen
	fill := func(dst []byte, first int64, in *blob.Loans) error {
		values := codec.Floats(dst)
		end := first + int64(len(values))/blockLen
		src, err := in.Get(blocks.Blob, first*blockBytes, int((end-first)*blockBytes))
		if err != nil {
			return err
		}
		firstFactor, lastFactor := first/blocksPerFactor, (end-1)/blocksPerFactor
		factorBytes, err := in.Get(factors.Blob, f32Bytes*firstFactor, f32Bytes*int(lastFactor-firstFactor+1))
		if err != nil {
			return err
		}
		for at := first; at < end; {
			count := min(end-at, blocksPerFactor-at%blocksPerFactor, valuesInL1/blockLen)
			run := values[(at-first)*blockLen:][:count*blockLen]
			blocks.Type.Decode(run, src[(at-first)*blockBytes:][:count*blockBytes])
			vector.Scale(run, codec.Floats(factorBytes)[at/blocksPerFactor-firstFactor])
			at += count
		}
		return nil
	}
	return blob.Computed(f32Bytes*codes.Elements(), f32Bytes*blocks.Type.BlockLen, fill)
}
