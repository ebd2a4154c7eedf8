package pytorch

import (
	"cmp"
	"encoding/binary"
	"math"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// changedFloats returns the codes as F32, with change applied to each run. first is the run's place.
func changedFloats(codes *tensor.Tensor, change func(run []float32, first int64, in *blob.Loans) error) blob.Blob {
	floats, _ := codes.As(codec.F32) // integers always convert
	return blob.Computed(floats.Size(), f32Bytes, func(dst []byte, first int64, in *blob.Loans) error {
		if err := blob.Fill(floats, dst, f32Bytes*first); err != nil {
			return err
		}
		return change(codec.Floats(dst), first, in)
	})
}

// perTensor computes in float32, as Tensor.dequantize does.
func perTensor(codes *tensor.Tensor, scale float32, zero int64) blob.Blob {
	if codes.DType != codec.I32.Name {
		return changedFloats(codes, func(run []float32, _ int64, _ *blob.Loans) error {
			shiftAndScale(run, float32(zero), scale)
			return nil
		})
	}
	data, _ := codes.Data()
	return blob.Changed(data.Blob, f32Bytes, func(run []byte) { // these are too wide to subtract as floats
		floats := codec.Floats(run)
		for i, bits := range floats {
			floats[i] = float32(int32(math.Float32bits(bits))-int32(zero)) * scale
		}
	})
}

func shiftAndScale(run []float32, zero, scale float32) {
	for i, code := range run {
		run[i] = (code - zero) * scale
	}
}

// perChannel returns nil for scales and zero points of the wrong type or shape. Tensor.dequantize
// subtracts in float32, and multiplies in the type of the scales.
func perChannel(codes *tensor.Tensor, axis int, scales, zeros *tensor.Tensor) blob.Blob {
	channels := codes.Shape[axis]
	scaleData, err := scales.Data()
	zeroData, zeroErr := zeros.As(codec.F32)
	if err != nil || zeroErr != nil || scales.Elements() != channels || zeros.Elements() != channels ||
		scaleData.Type != codec.F64 && scaleData.Type != codec.F32 {
		return nil
	}
	runLen, _ := tensor.CheckShape(codes.Shape[axis+1:])
	scaleBytes := int64(scaleData.Type.BlockBytes)
	return changedFloats(codes, func(values []float32, at int64, in *blob.Loans) error {
		from := at / runLen % channels
		to := from + (at+int64(len(values))-1)/runLen - at/runLen
		if to >= channels {
			from, to = 0, channels-1
		}
		scales, err := in.Get(scaleData.Blob, from*scaleBytes, int((to-from+1)*scaleBytes))
		zeros, zeroErr := in.Get(zeroData, from*f32Bytes, int((to-from+1)*f32Bytes))
		for err == nil && zeroErr == nil && len(values) > 0 {
			channel := at/runLen%channels - from
			run := values[:min(int64(len(values)), runLen-at%runLen)]
			zero := codec.Floats(zeros)[channel]
			if scaleBytes == f32Bytes {
				shiftAndScale(run, zero, codec.Floats(scales)[channel])
			} else {
				scale := math.Float64frombits(binary.LittleEndian.Uint64(scales[channel*scaleBytes:]))
				for i, code := range run {
					run[i] = float32(float64(code-zero) * scale)
				}
			}
			values, at = values[len(run):], at+int64(len(run))
		}
		return cmp.Or(err, zeroErr)
	})
}
