// Package exported gives the weights of an ONNX export the names and the layout that they had in
// PyTorch. An exporter transposes each Linear's weight and calls it onnx::MatMul_787 or val_2.
//
// It goes by the graph and never by the values, so a weight in a wrong place stays a difference.
package exported

import (
	"strings"

	"modelfs/formats/onnx"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// Restore returns c as its original had it. A tensor that the graph says nothing of stays as it is.
func Restore(c *tensor.Container) (*tensor.Container, error) {
	file, err := c.Siblings.Open(c.File)
	if err != nil {
		return nil, err
	}
	graph, err := onnx.ReadProvenance(file.Blob)
	if err != nil {
		return nil, err
	}
	r := &restoration{graph: graph, holder: map[string]int{}}
	for _, t := range c.Tensors {
		r.add(t)
	}
	for _, t := range c.Tensors {
		for _, name := range graph.Copies[t.Name] {
			_, isWeight := graph.Uses[name]
			if _, exists := r.holder[name]; !exists && (isWeight || !IsAnonymous(name)) {
				r.add(t.Renamed(name))
			}
		}
	}
	for i, t := range r.tensors {
		if IsAnonymous(t.Name) {
			r.restore(i, true)
		}
	}
	return c.With(c.Metadata, r.tensors)
}

// IsAnonymous reports whether an exporter or an optimizer made a name up. A parameter's has its module's.
func IsAnonymous(name string) bool {
	isOfRoot := name == "weight" || name == "bias"
	isComputed := strings.HasPrefix(name, "/") || strings.HasSuffix(name, "_transposed")
	return isComputed || !strings.Contains(name, ".") && !isOfRoot
}

type restoration struct {
	graph   *onnx.Provenance
	tensors []*tensor.Tensor
	// holder has the place in tensors of each name.
	holder map[string]int
}

func (r *restoration) add(t *tensor.Tensor) {
	r.holder[t.Name] = len(r.tensors)
	r.tensors = append(r.tensors, t)
}

// restore gives a tensor the name that its use calls for. Another tensor may first have to give that
// up, since the embeddings of a model with a tied head may bear the head's name.
func (r *restoration) restore(i int, mayDisplace bool) {
	t := r.tensors[i]
	use, isUsed := r.graph.Uses[t.Name]
	if !isUsed {
		use, isUsed = r.graph.Uses[t.Stored()[0].Name] // the graph knows a quantized weight by its codes
	}
	if !isUsed || len(t.Shape) != 2 || t.MemberOf != nil {
		return
	}
	if other, isTaken := r.holder[use.Name]; isTaken && mayDisplace && other != i {
		r.restore(other, false)
	}
	if _, isTaken := r.holder[use.Name]; isTaken {
		return
	}
	original := t
	if use.Transposed {
		var unfit error
		original, unfit = ops.Transpose(t)
		if unfit != nil {
			return
		}
	}
	delete(r.holder, t.Name)
	r.holder[use.Name], r.tensors[i] = i, original.Renamed(use.Name)
}
