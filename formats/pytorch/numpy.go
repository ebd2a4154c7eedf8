package pytorch

import (
	"fmt"
	"slices"

	"modelfs/formats/internal/pickle"
	"modelfs/formats/numpy"
	"modelfs/formats/tensor"
)

// descrOf returns a pickled numpy.dtype as text such as "<f4".
func descrOf(dtype any) string {
	function, args := callOf(dtype)
	if function != "numpy.dtype" {
		return ""
	}
	code, _ := args.at(0).(string)
	order, _ := tupleOf(dtype.(*pickle.Object).State).at(1).(string)
	return order + code
}

// A numpyArray is a pickled array of numbers.
type numpyArray struct {
	descr   string
	shape   []int64
	fortran bool
	// axes, if any, transpose the array as numpy.transpose does.
	axes []int64
	data pickledBytes
}

func numpyArrayOf(value any) (a numpyArray, ok bool) {
	var shape, dtype, data any
	switch function, args := callOf(value); function {
	case "numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct":
		state := tupleOf(value.(*pickle.Object).State)
		shape, dtype, data = state.at(1), state.at(2), state.at(4)
		a.fortran = state.at(3) == true
	case "numpy.core.numeric._frombuffer", "numpy._core.numeric._frombuffer": // protocol 5
		order := args.at(3)
		a.axes, ok = dimensions(args.at(4))
		if order != "C" && order != "F" && (order != "K" || !ok) {
			return a, false
		}
		data, dtype, shape = args.at(0), args.at(1), args.at(2)
		a.fortran = order == "F"
	default:
		return a, false
	}
	a.descr = descrOf(dtype)
	if typ, _ := numpy.NumberType(a.descr); typ == nil {
		return a, false
	}
	a.shape, ok = dimensions(shape)
	if ok {
		a.data, ok = bytesOf(data)
	}
	return a, ok
}

func (a numpyArray) tensor() (*tensor.Tensor, error) {
	elements, err := tensor.CheckShape(a.shape)
	if err != nil {
		return nil, err
	}
	array := numpy.Describe(a.descr, a.shape, a.fortran)
	array.Raw, err = a.data.contents(array.Type.Size(elements))
	if err != nil {
		return nil, err
	}
	if len(a.axes) == 0 {
		return array.Tensor(""), nil
	}
	transposed := array
	transposed.Shape, transposed.Strides = nil, nil
	for i, axis := range a.axes {
		if len(a.axes) != len(a.shape) || axis >= int64(len(a.shape)) || slices.Index(a.axes, axis) != i {
			return nil, fmt.Errorf("%v is no order of its %d axes; the file is damaged", a.axes, len(a.shape))
		}
		transposed.Shape = append(transposed.Shape, array.Shape[axis])
		transposed.Strides = append(transposed.Strides, array.Strides[axis])
	}
	return transposed.Tensor(""), nil
}
