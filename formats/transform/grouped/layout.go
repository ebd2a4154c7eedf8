package grouped

import (
	"fmt"
	"strconv"

	"modelfs/formats/tensor"
)

// The text in this file is a stored format. It makes up a weight's DType and Layout, which the
// digests that users keep are taken over. Add to it, but never reword it, and never show a layout
// in a message, where someone would want to.

// The types of weights. Those of FP4 are named apart from ggml's, whose bytes are in another order.
const (
	// dtypeMXFP4 is the type of a weight whose members [DecodeMXFP4] takes.
	dtypeMXFP4 = "PACKED_MXFP4"
	dtypeMXFP8 = "PACKED_MXFP8"
	dtypeNVFP4 = "PACKED_NVFP4"
	dtypeAWQ   = "AWQ_INT4"
	dtypeInt8  = "SCALED_INT8"
	// dtypeScaled is followed by the type of the codes.
	dtypeScaled = "SCALED_"
	// These are followed by a number of bits, or for bitsandbytes by NF4, FP4 or INT8.
	dtypeGPTQ         = "GPTQ_INT"
	dtypePackedInts   = "PACKED_INT"
	dtypeMLX          = "MLX_INT"
	dtypeBitsandbytes = "BNB_"
	dtypeNBits        = "NBITS_INT"
)

// The formats of qweight and qzeros.
const (
	formatGPTQ      = "gptq"
	formatGPTQv2    = "gptq_v2"
	formatAutoRound = "auto_round:auto_gptq"
	formatGEMM      = "gemm"
)

// How a layout starts: with the scheme and its settings.
const (
	layoutAWQ           = "AWQ %s, 4 bits, %s"            // format, grid
	layoutBitsandbytes4 = "bitsandbytes %s, blocks of %d" // nf4 or fp4, block size
	layoutBitsandbytes8 = "bitsandbytes int8"
	layoutComfyUI       = "ComfyUI %s" // format
	layoutRotated       = ", rotated in groups of %d"
	layoutStackedFP4    = "ModelOpt NVFP4, down columns"
	layoutWithGlobal    = ", global scale"
	layoutONNX          = "ONNX, axis %d, blocks of %d"
	layoutNBits         = "ONNX MatMulNBits, %d bits, blocks of %d"
	layoutGPTQ          = "%s, %d bits, %s"     // format, bits, grid
	layoutMLX           = "MLX %s, %d bits, %s" // mode, bits, grid
	layoutModelOptFP4   = "ModelOpt NVFP4"
	layoutMXFP4         = "MXFP4"
	layoutPackedFP4     = "compressed-tensors NVFP4"
	layoutPackedInts    = "compressed-tensors, %d bits, " // followed by the grid
	layoutWithZeros     = ", zero points"
	layoutWithIndex     = ", indexed"
	layoutUndecoded     = "codes of an undecoded weight "
)

func (g grid) layout() string { return fmt.Sprintf("scales of %dx%d", g.blockRows, g.blockColumns) }

// layoutOf adds to a scheme's layout how each member is stored.
// It runs for every weight, so it does without fmt.
func layoutOf(scheme string, members []*tensor.Tensor) string {
	layout := append(make([]byte, 0, 256), scheme...)
	for _, member := range members {
		layout = append(append(layout, "; "...), member.DType...)
		for _, dim := range member.Shape {
			layout = strconv.AppendInt(append(layout, ' '), dim, 10)
		}
		if member.Layout != "" {
			layout = append(layout, " ("+member.Layout+")"...)
		}
	}
	return string(layout)
}
