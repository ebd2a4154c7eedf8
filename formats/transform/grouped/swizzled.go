package grouped

import (
	"modelfs/formats/blob"
	"modelfs/formats/internal/strided"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// ComfyUI, and ModelOpt when it exports a file for it, store NVFP4 and MXFP8 under the usual names
// and types, but with the scales swizzled into cuBLAS's tiles. ComfyUI also swaps the FP4 codes of
// each byte. Neither need say so.

// The size of a tile. A swizzled scale is padded to whole ones.
const tileRows, tileColumns = 128, 4

// unswizzled returns the bytes of a grid's scales in order. A tile is stored as 32 lines, each of
// which has the four scales of every 32nd row.
func unswizzled(scale *tensor.Tensor, g grid, dtypes []string) blob.Blob {
	const lines = 32
	down, across := whole.DivideUp(g.down(), tileRows), whole.DivideUp(g.across(), tileColumns)
	expect(scale, dtypes, down*tileRows, across*tileColumns)
	lengths := []int64{down, tileRows / lines, lines, across}
	strides := []int64{across * tileRows, 1, tileRows / lines, tileRows}
	padded := strided.Gather(stored(scale), tileColumns, lengths, strides)
	return cropped(padded, 1, across*tileColumns, g.down(), g.across())
}

func (l layer) expectNotFromComfyUI() {
	if _, described := l.Metadata.Lookup(comfyKey); described {
		refuse("its scales may be in ComfyUI's layout, but %s does not list its layer", comfyKey)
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
