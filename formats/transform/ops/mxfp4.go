package ops

import (
	"encoding/binary"
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// RepackMXFP4 returns a weight in ggml's MXFP4 that has the codes and scales of t. Those are its two
// members as OCP lays them out: neighbours share a byte of codes, and each 32 have a byte of scales.
func RepackMXFP4(t *tensor.Tensor, codes, scales blob.Blob) (*tensor.Tensor, error) {
	mxfp4, _ := codec.ByName("MXFP4")
	const blockBytes, codeBytes = 17, 16
	blocks := t.Elements() / int64(mxfp4.BlockLen)
	if scales.Size() != blocks || codes.Size() != blocks*codeBytes {
		return nil, fmt.Errorf("tensor %q is not stored as MXFP4", t.Name)
	}
	repacked := blob.Computed(blocks*blockBytes, blockBytes, func(dst []byte, first int64, in *blob.Loans) error {
		exponents, err := in.Get(scales, first, len(dst)/blockBytes)
		if err != nil {
			return err
		}
		src, err := in.Get(codes, first*codeBytes, len(exponents)*codeBytes)
		if err != nil {
			return err
		}
		for i, exponent := range exponents {
			from, to := (*[codeBytes]byte)(src[i*codeBytes:]), (*[blockBytes]byte)(dst[i*blockBytes:])
			// ggml has the first half of a block in the low halves of the bytes.
			low, high := binary.LittleEndian.Uint64(from[:]), binary.LittleEndian.Uint64(from[8:])
			to[0] = exponent
			binary.LittleEndian.PutUint64(to[1:], spread(uint32(low))|spread(uint32(high))<<4)
			binary.LittleEndian.PutUint64(to[9:], spread(uint32(low>>32))|spread(uint32(high>>32))<<4)
		}
		return nil
	})
	return tensor.New(t.Name, mxfp4, t.Shape, repacked), nil
}

// spread gives each of eight 4-bit codes a byte.
func spread(codes uint32) uint64 {
	x := uint64(codes)
	x = (x | x<<16) & 0x0000FFFF0000FFFF
	x = (x | x<<8) & 0x00FF00FF00FF00FF
	return (x | x<<4) & 0x0F0F0F0F0F0F0F0F
}
