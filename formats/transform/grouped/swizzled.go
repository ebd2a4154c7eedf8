package grouped

import (
	"modelfs/formats/tensor"
)

// ComfyUI, and ModelOpt when it exports a file for it, store NVFP4 and MXFP8 under the usual names
// and types, but with the scales swizzled into cuBLAS's tiles. ComfyUI also swaps the FP4 codes of
// each byte. Neither need say so.

// The size of a tile. A swizzled scale is padded to whole ones.
const tileRows, tileColumns = 128, 4

func (l layer) expectNotFromComfyUI() {
	if _, described := l.Metadata.Lookup("_quantization_metadata"); described || l.has("comfy_quant") {
		refuse("ComfyUI's layout of block scales is not supported")
	}
}

// expectScalesInOrder asks for evidence that a matrix of scales is not swizzled: a shape that is no
// whole number of tiles, or settings that lie beside the model and not in it.
func (l layer) expectScalesInOrder(scale *tensor.Tensor) {
	l.expectNotFromComfyUI()
	switch cfg := l.config(); {
	case len(scale.Shape) != 2 || scale.Shape[0]%tileRows != 0 || scale.Shape[1]%tileColumns != 0:
	case cfg.inMetadata:
		refuse("%q may be swizzled for ComfyUI, as in any file with %s in its metadata; "+
			"if it is not, remove that key with pack --stored --unset", scale.Name, metadataKey)
	case cfg.err != nil:
		refuse("%q may be swizzled as ComfyUI's are; the quantization settings would tell, but %w", scale.Name, cfg.err)
	}
}
