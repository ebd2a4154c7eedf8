package grouped

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/internal/vector"
	"modelfs/formats/tensor"
)

// ComfyUI marks each quantized layer with a JSON object: in a tensor of the layer, or in the file's metadata.

const (
	comfyRole = "comfy_quant"
	comfyKey  = "_quantization_metadata"
	// maxMarkBytes bounds a comfy_quant, which is a line of JSON.
	maxMarkBytes = 4 << 10
)

// comfyMarkKeys are the keys of a mark that are read here, or that leave the weight as it is.
var comfyMarkKeys = []string{
	"format", "params", "group_size", "convrot", "convrot_groupsize", "orig_shape",
	"orig_dtype", "per_row", "full_precision_matrix_mult",
}

// comfyLayersOf returns the marks in a model's metadata, by the names of their layers.
func comfyLayersOf(c *tensor.Container) settings {
	text := c.Metadata.Text(comfyKey)
	if text == "" {
		return nil
	}
	described, err := hfconfig.Parse([]byte(text))
	if err != nil {
		refuse("the model's metadata key %s cannot be read: %w", comfyKey, err)
	}
	return described.Object("layers")
}

// listedMark returns the layer's mark in the metadata.
func (l layer) listedMark() settings {
	layers, _ := l.comfyLayers()
	if len(layers) == 0 {
		return nil
	}
	return layers.Object(l.listedName(layers))
}

// listedName is the layer's name among those marks, which may leave out that of its submodel.
func (l layer) listedName(layers settings) string {
	name := strings.TrimSuffix(l.prefix, ".")
	if layers.Has(name) {
		return name
	}
	return strings.TrimPrefix(name, l.adjustments().kindOf(l.main).submodel)
}

func isComfyUI(l layer) bool {
	return l.role == "weight" && !l.is(wideFloats...) && (l.has(comfyRole) || l.listedMark() != nil) && l.scale() != nil
}

func readComfyUI(l layer) *weight {
	w := &weight{name: l.main.Name, shape: l.main.Shape, others: []*tensor.Tensor{l.scale()}}
	mark := l.comfyMark(w)
	format := mark.Word("format")
	w.layout = fmt.Sprintf(layoutComfyUI, format)
	if mark["convrot"] == true && format != "int8_tensorwise" {
		refuse("ComfyUI's convrot is not supported in the format %.40q", format)
	}
	if l.is(smallFloats...) && (leads(l.scale(), w.shape) || isForRowBlocks(l.scale(), w.shape)) {
		return readScaledFloats(l) // the shape of the scale says all, so the mark is no member
	}
	expectKnownComfyKeys(mark)
	switch format {
	case "int8_tensorwise":
		l.readComfyInt8(w, mark)
	case "int8_blockwise":
		l.readComfyBlocks(w, dtypeInt8, []string{"I8"}, mark.Integer(128, "group_size"))
	case "float8_e4m3fn_blockwise":
		l.readComfyBlocks(w, l.main.DType, smallFloats, mark.Integer(64, "group_size"))
	case "nvfp4":
		l.readComfyNVFP4(w)
	case "mxfp8":
		l.readComfyMXFP8(w)
	default:
		refuse("ComfyUI's format %.40q is not supported with these members", format)
	}
	if mark.Has("orig_shape") {
		w.unpad(mark.Pair("orig_shape"))
	}
	return w
}

// comfyMark reads the layer's mark, and adds the tensor that holds it to w.
func (l layer) comfyMark(w *weight) settings {
	mark := settings{}
	if t := l.find(comfyRole); t != nil {
		expectType(t, octets)
		if t.Elements() > maxMarkBytes {
			refuse("%q is larger than the limit of %d bytes", t.Name, maxMarkBytes)
		}
		own, err := hfconfig.Parse(contents(t))
		if err != nil {
			refuse("ComfyUI's mark %q cannot be read: %w", t.Name, err)
		}
		mark, w.others = own, append(w.others, t)
	}
	if listed := l.listedMark(); listed != nil { // which ComfyUI prefers
		mark = listed
	}
	flat := settings{}
	maps.Copy(flat, mark.Object("params"))
	maps.Copy(flat, mark)
	if _, isBool := flat["convrot"].(bool); flat.Has("convrot") && !isBool {
		refuse("ComfyUI's convrot is neither true nor false")
	}
	return flat
}

func expectKnownComfyKeys(mark settings) {
	for _, key := range slices.Sorted(maps.Keys(mark)) {
		if !slices.Contains(comfyMarkKeys, key) {
			refuse("ComfyUI's setting %.40q is not supported", key)
		}
	}
}

func (l layer) readComfyInt8(w *weight, mark settings) {
	expectType(l.main, []string{"I8"})
	levels, g := numbers(l.main), leadingGrid(w.shape, l.scale(), wideFloats)
	if mark["convrot"] == true {
		group := mark.Integer(256, "convrot_groupsize")
		expectMatrix(l.main, eitherBytes)
		if !isRotationSize(group) || w.shape[1]%group != 0 || g.blockColumns%group != 0 {
			refuse("its rows of %d cannot be rotated in groups of %d", w.shape[1], group)
		}
		levels, w.layout = rotated(levels, int(group)), w.layout+fmt.Sprintf(layoutRotated, group)
	}
	w.dtype, w.values = dtypeInt8, scaled(levels, g, scaling{scales: numbers(l.scale())})
}

func (l layer) readComfyBlocks(w *weight, dtype string, codeTypes []string, side int64) {
	expectMatrix(l.main, codeTypes)
	if side <= 0 || w.shape[0]%side != 0 || w.shape[1]%side != 0 {
		refuse("its shape %v is not whole blocks of ComfyUI's group_size, %d", w.shape, side)
	}
	g := blocksOf(w.shape, side, side)
	expect(l.scale(), wideFloats, g.scaleShape(w.shape)...)
	w.dtype, w.values = dtype, scaled(numbers(l.main), g, scaling{scales: numbers(l.scale())})
}

func (l layer) readComfyNVFP4(w *weight) {
	expectMatrix(l.main, octets)
	second := l.need("weight_scale_2")
	w.shape, w.others = withLast(w.shape, 2*last(w.shape)), append(w.others, second)
	g := blocksOf(w.shape, 1, nvBlock)
	scales := widened(codec.F8E4M3, unswizzled(l.scale(), g, []string{"F8_E4M3", "U8"}))
	levels := widened(codec.F4, blob.Bytes("\x10\x32\x54\x76\x98\xba\xdc\xfe")) // each code in turn
	codes := alongRows(stored(l.main), g.rows, g.columns, vector.Fields{Bits: 4, Swapped: true}, levels)
	w.dtype = dtypeNVFP4
	w.values = scaled(codes, g, scaling{scales: timesSecond(scales, g.scaleShape(w.shape), second)})
}

func (l layer) readComfyMXFP8(w *weight) {
	expectMatrix(l.main, []string{"F8_E4M3", "F8_E5M2"})
	g := blocksOf(w.shape, 1, mxBlock)
	inOrder := unswizzled(l.scale(), g, powersOfTwo)
	scales := alongRows(inOrder, g.down(), g.across(), vector.Fields{Bits: 8}, exponents())
	w.dtype, w.values = dtypeMXFP8, scaled(numbers(l.main), g, scaling{scales: scales})
}

// exponents are the scales as ComfyUI reads them: as the exponent of an f32, so that the lowest is
// 0 and the highest infinite.
var exponents = sync.OnceValue(func() blob.Blob {
	levels := make([]float32, 256)
	for i := range levels {
		levels[i] = math.Float32frombits(uint32(i) << 23)
	}
	return constant(levels...)
})

// unpad cuts a matrix down to the shape that it had before it was padded to whole blocks.
func (w *weight) unpad(original [2]int64) {
	if len(w.shape) != 2 || original[0] == 0 || original[0] > w.shape[0] || original[1] > w.shape[1] {
		refuse("its orig_shape is no part of the stored shape, %v", w.shape)
	}
	w.values, w.shape = cropped(w.values, f32Bytes, w.shape[1], original[:]...), original[:]
}
