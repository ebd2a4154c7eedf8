package family

import (
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// A step is one of package ops' operations, with its arguments. Longer ops are chains of them.
type step = func(*tensor.Tensor) (*tensor.Tensor, error)

func chain(t *tensor.Tensor, steps ...step) (_ *tensor.Tensor, err error) {
	for _, next := range steps {
		t, err = next(t)
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

func reshape(shape ...int64) step {
	return func(t *tensor.Tensor) (*tensor.Tensor, error) { return ops.Reshape(t, shape...) }
}

func slice(axis int, start, stop int64) step {
	return func(t *tensor.Tensor) (*tensor.Tensor, error) { return ops.Slice(t, axis, start, stop) }
}

func (d dims) at(a at) (shape []int64) {
	for _, length := range d {
		shape = append(shape, length(a))
	}
	return shape
}

// reshaped changes only the shape, which must be the one given.
func reshaped(inHF, inGGUF dims) op {
	between := func(from, to dims) tensorFunc {
		return func(a at, t *tensor.Tensor) (*tensor.Tensor, error) {
			if err := checkWeight(t, from.at(a)); err != nil {
				return nil, err
			}
			return ops.Reshape(t, to.at(a)...)
		}
	}
	return each(between(inHF, inGGUF), between(inGGUF, inHF))
}
