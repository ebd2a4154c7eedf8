package nct

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// The names of a tensor's parts.
const (
	indicesPart   = "indices"
	residualsPart = "residuals"
	scalePart     = "residual_scale"
	codebookPart  = "codebook"
)

// FromParts returns the NCT_VQ tensor that these parts encode: indices (a U16 vector), codebook
// (an F32 matrix), residual_scale (an F32 scalar) and optionally residuals (an I8 vector). [Write]
// also needs layer_type in their metadata. An error names the tensor.
func FromParts(name string, shape []int64, parts *tensor.Container) (*tensor.Tensor, error) {
	v, err := newVectors(name, shape, parts)
	if err != nil {
		return nil, fmt.Errorf("tensor %.100q: %w", name, err)
	}
	t := &tensor.Tensor{
		Name: name, DType: DType, Shape: shape, Raw: v.record(), Parts: parts,
		Layout: "centroids of " + strconv.FormatInt(v.dim, 10), // part of the digest, so never reworded
		Extra:  []blob.Blob{v.codebook},
	}
	return t.DecodeFrom(codec.F32, blob.Computed(codec.F32.Size(t.Elements()), codec.F32.BlockBytes, v.fill)), nil
}

func newVectors(name string, shape []int64, parts *tensor.Container) (*vectors, error) {
	elements, err := tensor.CheckShape(shape)
	if err != nil {
		return nil, err
	}
	v := &vectors{name: name}
	var scale blob.Blob
	for _, part := range parts.Tensors {
		switch part.Name {
		case indicesPart:
			v.indices, err = partData(part, codec.U16, 1)
		case residualsPart:
			v.residuals, err = partData(part, codec.I8, 1)
		case scalePart:
			scale, err = partData(part, codec.F32, 0)
		case codebookPart:
			v.codebook, err = partData(part, codec.F32, 2)
			if err == nil {
				v.centroids, v.dim = part.Shape[0], part.Shape[1]
			}
		default:
			err = fmt.Errorf("%s has no part %q", DType, part.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	if missing := slices.Index([]blob.Blob{v.indices, scale, v.codebook}, nil); missing >= 0 {
		return nil, fmt.Errorf("its part %q is missing", []string{indicesPart, scalePart, codebookPart}[missing])
	}
	if count := v.indices.Size() / 2; v.dim == 0 || count < whole.DivideUp(elements, v.dim) {
		return nil, fmt.Errorf("its %d indices of %d values each do not fill shape %v", count, v.dim, shape)
	}
	return v, blob.Fill(scale, codec.Bytes(v.scale[:]), 0)
}

func partData(part *tensor.Tensor, typ *codec.Type, rank int) (blob.Blob, error) {
	data, err := part.Data()
	if err == nil && (data.Type != typ || len(part.Shape) != rank) {
		err = fmt.Errorf("its part %q is %s of shape %v, but must be %s of rank %d",
			part.Name, part.DType, part.Shape, typ.Name, rank)
	}
	return data.Blob, err
}

// record returns the stored bytes from the number of indices to the residuals' scale.
func (v *vectors) record() blob.Blob {
	indices := blob.Bytes(binary.LittleEndian.AppendUint64(nil, uint64(v.indices.Size()/2)))
	scale := blob.Bytes(codec.Bytes(v.scale[:]))
	if v.residuals == nil {
		return blob.Concat(indices, v.indices, blob.Zeros(1), scale)
	}
	residuals := blob.Bytes(binary.LittleEndian.AppendUint64([]byte{1}, uint64(v.residuals.Size())))
	return blob.Concat(indices, v.indices, residuals, v.residuals, scale)
}
