package grouped

import (
	"errors"
	"fmt"

	"modelfs/formats/tensor"
)

// ComfyUI, and ModelOpt when it exports a file for it, store NVFP4 and MXFP8 under the usual names
// and types, but with the scales swizzled into cuBLAS's tiles. ComfyUI also swaps the FP4 codes of
// each byte. Neither need say so.

// The size of a tile. A swizzled scale is padded to whole ones.
const tileRows, tileColumns = 128, 4

var errComfyUI = errors.New("ComfyUI's layout of block scales is not supported")

// fromComfyUI reports whether the layer is marked as ComfyUI's.
func (l layer) fromComfyUI() bool {
	_, described := l.Metadata.Lookup("_quantization_metadata")
	return described || l.has("comfy_quant")
}

// expectScalesInOrder asks for evidence that a matrix of scales is not swizzled: a shape that is no
// whole number of tiles, or settings that lie beside the model and not in it.
func (l layer) expectScalesInOrder(scale *tensor.Tensor) error {
	cfg := l.config()
	switch {
	case l.fromComfyUI():
		return errComfyUI
	case len(scale.Shape) != 2 || scale.Shape[0]%tileRows != 0 || scale.Shape[1]%tileColumns != 0:
		return nil
	case cfg.inMetadata:
		return fmt.Errorf("%q may be swizzled for ComfyUI, as in any file with %s in its metadata; "+
			"if it is not, remove that key with pack --stored --unset", scale.Name, metadataKey)
	case cfg.err != nil:
		return fmt.Errorf("%q may be swizzled as ComfyUI's are; the quantization settings would tell, but %w",
			scale.Name, cfg.err)
	}
	return nil
}
