package family

import (
	"fmt"
	"slices"

	"modelfs/formats/codec"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// An op is a step from a checkpoint's tensors to a GGUF's, with its inverse. toGGUF gets tensors as
// the checkpoint stores them, of any shape. toHF is nil in a role that [role.isAlternative].
type op struct {
	toGGUF, toHF func(at, []*tensor.Tensor) ([]*tensor.Tensor, error)
}

type tensorFunc func(at, *tensor.Tensor) (*tensor.Tensor, error)

// each returns the op that changes every tensor by itself.
func each(toGGUF, toHF tensorFunc) op { return op{toGGUF.ofEach, toHF.ofEach} }

func (change tensorFunc) ofEach(a at, tensors []*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	tensors = slices.Clone(tensors)
	for i, t := range tensors {
		tensors[i], err = change(a, t)
		if err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// interleaved alternates the rows of the two halves of each attention head.
var interleaved = each(
	func(a at, t *tensor.Tensor) (*tensor.Tensor, error) { return ops.PermuteRows(t, 2, headSize(a)/2) },
	func(a at, t *tensor.Tensor) (*tensor.Tensor, error) { return ops.PermuteRows(t, headSize(a)/2, 2) },
)

// plusOne is for norms that multiply by 1 + w.
var plusOne = each(
	func(_ at, t *tensor.Tensor) (*tensor.Tensor, error) {
		if t.DType == codec.F16.Name { // the converter widens every other type first
			return ops.Add(t, 1, codec.F16)
		}
		return ops.Add(t, 1, codec.F32)
	},
	// This is exact, in that adding 1 again gives the stored float32.
	func(_ at, t *tensor.Tensor) (*tensor.Tensor, error) { return ops.Add(t, -1, codec.F32) },
)

// transpose swaps the last two axes.
func transpose(_ at, t *tensor.Tensor) (*tensor.Tensor, error) { return ops.Transpose(t) }

// stacked joins one matrix of every expert along a new first axis.
var stacked = op{
	toGGUF: func(_ at, matrices []*tensor.Tensor) ([]*tensor.Tensor, error) {
		stack, err := ops.Stack(matrices...)
		return []*tensor.Tensor{stack}, err
	},
	toHF: func(_ at, stack []*tensor.Tensor) ([]*tensor.Tensor, error) { return ops.Unstack(stack[0]) },
}

// unfused takes gate_up_proj and down_proj, in which transformers 5 holds all experts of a layer, to
// the stacks of gate, up and down. Some checkpoints have both transposed, which their shapes tell,
// since at most one of them is square.
var unfused = op{toGGUF: func(a at, fused []*tensor.Tensor) (_ []*tensor.Tensor, err error) {
	count, rows, columns := experts(a), expertHidden(a), width(a)
	if slices.Equal(fused[0].Shape, []int64{count, columns, 2 * rows}) &&
		slices.Equal(fused[1].Shape, []int64{count, rows, columns}) {
		fused, err = tensorFunc(transpose).ofEach(a, fused)
		if err != nil {
			return nil, err
		}
	}
	gateUp, down := fused[0], fused[1]
	if want := []int64{count, 2 * rows, columns}; !slices.Equal(gateUp.Shape, want) {
		return nil, fmt.Errorf("tensor %q has shape %v, but the model's settings call for %v",
			gateUp.Name, gateUp.Shape, want)
	}
	gate, err := ops.Slice(gateUp, 1, 0, rows)
	if err != nil {
		return nil, err
	}
	up, err := ops.Slice(gateUp, 1, rows, 2*rows)
	return []*tensor.Tensor{gate, up, down}, err
}}
