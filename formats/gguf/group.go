package gguf

import (
	"fmt"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// layoutScaled starts a grouped weight's Layout. Users' digests are taken over it: never reword it.
const layoutScaled = "scaled by "

// Group joins each NVFP4 tensor X.weight with its X.scale, which the model multiplies it by.
// Beside any other type, a tensor of that name is an ordinary one.
func Group(c *tensor.Container) (*tensor.Container, error) {
	var weights []*tensor.Tensor
	for _, codes := range c.Tensors {
		layer, isWeight := strings.CutSuffix(codes.Name, ".weight")
		if !isWeight || codes.DType != "NVFP4" {
			continue
		}
		scale, ok := c.Tensor(layer + ".scale")
		if !ok {
			continue
		}
		weight := scaledWeight(codes, scale)
		weight.Layout, weight.Extra = layoutScaled+scale.DType+scale.Layout, []blob.Blob{scale.Raw}
		weight.Members, weight.Attrs = []*tensor.Tensor{codes, scale}, codes.Attrs
		var err error
		parts := []*tensor.Tensor{codes.Renamed("weight"), scale.Renamed("scale")}
		weight.Parts, err = tensor.NewContainer(tensor.Container{Format: c.Format, Version: c.Version, Tensors: parts})
		if err != nil {
			return nil, err
		}
		weights = append(weights, weight)
	}
	return c.Grouped(weights)
}

func scaledWeight(codes, scale *tensor.Tensor) *tensor.Tensor {
	weight := tensor.Opaque(codes.Name, codes.DType, codes.Shape, codes.Raw,
		fmt.Errorf("%s, %s of shape %v, is neither one float nor one for each expert",
			scale.Name, scale.DType, scale.Shape))
	blocks, blocksErr := codes.Data()
	factors, factorsErr := scale.Values()
	perExpert := len(codes.Shape) > 1 && scale.Elements() == codes.Shape[0] && scale.Elements() > 0
	if blocksErr != nil || factorsErr != nil || factors.Type != codec.F32 || scale.Elements() != 1 && !perExpert {
		return weight
	}
	typ := blocks.Type
	granule := 4 * typ.BlockLen
	blocksPerFactor := codes.Elements() / scale.Elements() / int64(typ.BlockLen)
	fill := func(dst []byte, first int64, in *blob.Loans) error {
		count := int64(len(dst) / granule)
		src, err := in.Get(blocks.Blob, first*int64(typ.BlockBytes), int(count)*typ.BlockBytes)
		if err != nil {
			return err
		}
		firstFactor, lastFactor := first/blocksPerFactor, (first+count-1)/blocksPerFactor
		factorBytes, err := in.Get(factors.Blob, 4*firstFactor, 4*int(lastFactor-firstFactor+1))
		if err != nil {
			return err
		}
		const blocksInL1 = 64
		for done := int64(0); done < count; {
			at := first + done
			n := min(count-done, blocksPerFactor-at%blocksPerFactor, blocksInL1)
			values := codec.Floats(dst[done*int64(granule):][:n*int64(granule)])
			typ.Decode(values, src[done*int64(typ.BlockBytes):][:n*int64(typ.BlockBytes)])
			codec.Scale(values, codec.Floats(factorBytes)[at/blocksPerFactor-firstFactor])
			done += n
		}
		return nil
	}
	return weight.DecodeFrom(codec.F32, blob.Computed(4*codes.Elements(), granule, fill))
}
