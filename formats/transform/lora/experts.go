package lora

import (
	"errors"
	"fmt"
	"strings"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// The parameters in which transformers holds the experts of a layer, stacked.
const (
	gateAndUp      = "gate_up_proj"
	downProjection = "down_proj"
)

// maxExperts bounds a layer. The largest models have 512.
const maxExperts = 1 << 12

// expertMatrices are the names that checkpoints give the parts of those, for one expert.
var expertMatrices = map[string][][]string{
	gateAndUp:      {{"gate_proj", "up_proj"}, {"w1", "w3"}},
	downProjection: {{"down_proj"}, {"w2"}},
}

func (m *module) hasExperts() bool { return expertMatrices[m.parameter] != nil }

// forEachExpert returns a stack of matrices with a product added to each.
func forEachExpert(
	stack *tensor.Tensor, productOf func(expert, experts int64) (product, error),
) (*tensor.Tensor, error) {
	if len(stack.Shape) != 3 || stack.Shape[0] > maxExperts {
		return nil, fmt.Errorf("tensor %.100q of shape %v is no stack of up to %d experts",
			stack.Name, stack.Shape, maxExperts)
	}
	matrices, err := ops.Unstack(stack)
	for i := 0; err == nil && i < len(matrices); i++ {
		var p product
		p, err = productOf(int64(i), stack.Shape[0])
		if err == nil {
			matrices[i], err = p.addedTo(matrices[i])
		}
	}
	if err != nil {
		return nil, err
	}
	return ops.Stack(matrices...)
}

// ofStackedExpert takes one expert's factors from stacks of them, as llama.cpp has them.
func (p product) ofStackedExpert(expert, experts int64) (_ product, err error) {
	for _, factor := range []**tensor.Tensor{&p.left, &p.right} {
		if shape := (*factor).Shape; len(shape) != 3 || shape[0] != experts {
			return p, fmt.Errorf("shape %v is not that of %d experts", shape, experts)
		}
		*factor, err = ops.Index(*factor, fmt.Sprintf("[%d]", expert))
		if err != nil {
			return p, err
		}
	}
	return p, nil
}

// ofExpert returns the product for one of the n equal parts of an expert's rows. PEFT keeps the factors
// of all experts in two matrices: down is [experts, rank, in], and up is [out, rank, experts].
func (w *merger) ofExpert(m *module, expert, experts, part, n int64) (p product, err error) {
	if m.parts[down].Shape[0] != experts*m.rank || m.parts[up].Shape[0]%n != 0 {
		return p, fmt.Errorf("it is not for %d experts", experts)
	}
	rows := m.parts[up].Shape[0] / n
	p.factor, p.isRounded = float32(w.strength*m.scale), true
	p.right, err = ops.Slice(m.parts[down], 0, expert*m.rank, (expert+1)*m.rank)
	if err == nil {
		p.left, err = ops.Index(m.parts[up], fmt.Sprintf("[%d:%d,%d::%d]", part*rows, (part+1)*rows, expert, experts))
	}
	return p, err
}

// applyToExperts finds the experts as a checkpoint has them: stacked, or each by itself.
func (w *merger) applyToExperts(a *Adapter, m *module) error {
	for _, name := range []string{m.path + "." + m.parameter, m.path + "." + m.parameter + ".weight"} {
		if w.find(name) == "" {
			continue
		}
		return w.change(m, name, func(stack *tensor.Tensor) (*tensor.Tensor, error) {
			return forEachExpert(stack, func(expert, experts int64) (product, error) {
				p, err := w.ofExpert(m, expert, experts, 0, 1)
				if err != nil {
					return p, err
				}
				return w.oriented(a, p, stack.Shape[1:])
			})
		})
	}
	nameOf := func(expert int64, matrix string) string {
		return fmt.Sprintf("%s.%d.%s.weight", m.path, expert, matrix)
	}
	matrices := expertMatrices[m.parameter][0]
	if w.find(nameOf(0, matrices[0])) == "" {
		matrices = expertMatrices[m.parameter][1]
	}
	experts := int64(1)
	for w.find(nameOf(experts, matrices[0])) != "" {
		experts++
	}
	for expert := range experts {
		for part, matrix := range matrices {
			err := w.change(m, nameOf(expert, matrix), func(old *tensor.Tensor) (*tensor.Tensor, error) {
				p, err := w.ofExpert(m, expert, experts, int64(part), int64(len(matrices)))
				if err == nil && m.isSquare() {
					err = a.checkOrderIsKnown()
				}
				if err != nil {
					return nil, err
				}
				return p.addedTo(old)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *module) isSquare() bool { return m.parts[up].Shape[0] == m.parts[down].Shape[1] }

// oriented returns p or its transpose, whichever is for a matrix of that shape.
func (w *merger) oriented(a *Adapter, p product, shape []int64) (product, error) {
	switch isSquare := shape[0] == shape[1]; {
	case isSquare && w.transposedExperts, !isSquare && p.left.Shape[0] == shape[1]:
		return p.transposed()
	case isSquare:
		return p, a.checkOrderIsKnown()
	}
	return p, nil
}

// checkOrderIsKnown refuses an adapter from before PEFT swapped the factors of fused experts, for where
// their shapes cannot tell.
func (a *Adapter) checkOrderIsKnown() error {
	var major, minor int
	_, err := fmt.Sscanf(strings.TrimSpace(a.peft.String("peft_version")), "%d.%d", &major, &minor)
	if err != nil || major == 0 && minor < 22 {
		return errors.New("the experts are square, and PEFT before 0.22 may have transposed them; merge it there")
	}
	return nil
}
