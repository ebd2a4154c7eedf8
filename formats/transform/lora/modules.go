package lora

import (
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/ops"
)

// A step computes a weight's new values from its old ones.
type step func(old *tensor.Tensor) (*tensor.Tensor, error)

// apply makes the changes of one module.
func (w *merger) apply(a *Adapter, m *module) error {
	if m.hasExperts() {
		return w.applyToExperts(a, m)
	}
	plus := func(p part, scale float64) step {
		return func(old *tensor.Tensor) (*tensor.Tensor, error) {
			return ops.AddTimes(old, m.parts[p], float32(w.strength*scale))
		}
	}
	for _, each := range []struct {
		part      part
		parameter string
		step      step
	}{
		{tokenRows, ".weight", m.withTokens},
		{down, ".weight", func(old *tensor.Tensor) (*tensor.Tensor, error) { return w.withProduct(a, m, old) }},
		{difference, ".weight", plus(difference, 1)},
		{upBias, ".bias", plus(upBias, m.scale)},
		{biasDifference, ".bias", plus(biasDifference, 1)},
	} {
		if m.parts[each.part] == nil {
			continue
		}
		if err := w.change(m, m.path+each.parameter, each.step); err != nil {
			return err
		}
	}
	return nil
}

// change takes the weight that the adapter calls name through a step of module m.
func (w *merger) change(m *module, name string, compute step) error {
	old, err := w.target(name, m.name())
	if err != nil {
		return err
	}
	if other := w.changedBy[old.Name]; other != nil && other != m && old.Name != w.embedding {
		return fmt.Errorf("its tensors %.100q and %.100q are both for %.100q", other.name(), m.name(), old.Name)
	}
	values, err := compute(old)
	if err == nil {
		err = w.store(old, values)
	}
	if err != nil {
		return fmt.Errorf("its tensor %.100q does not fit the base: %w", m.name(), err)
	}
	w.changedBy[old.Name] = m
	return nil
}

// A product is left × right × factor, on its way into a weight.
type product struct {
	left, right *tensor.Tensor
	factor      float32
	// isRounded has it rounded to the weight's type before it is added.
	isRounded bool
}

// transposed returns the product's transpose, which has the same bits.
func (p product) transposed() (product, error) {
	left, err := ops.Transpose(p.right)
	if err != nil {
		return p, err
	}
	p.right, err = ops.Transpose(p.left)
	p.left = left
	return p, err
}

func (p product) addedTo(old *tensor.Tensor) (*tensor.Tensor, error) {
	if !p.isRounded {
		return ops.AddProduct(old, p.left, p.right, p.factor)
	}
	typ, err := floatType(old)
	if err != nil {
		return nil, err
	}
	terms, err := ops.AddProduct(ops.Zeros(old), p.left, p.right, p.factor)
	if err == nil {
		terms, err = terms.Cast(typ)
	}
	if err != nil {
		return nil, err
	}
	return ops.AddTimes(old, terms, 1)
}

func (w *merger) withProduct(a *Adapter, m *module, old *tensor.Tensor) (sum *tensor.Tensor, err error) {
	p := product{left: m.parts[up], right: m.parts[down], factor: float32(w.strength * m.scale)}
	p.isRounded = m.parameter != "" || m.layout == peftEmbedding && m.parts[magnitude] == nil
	withNorms := ops.WithRowNorms
	switch {
	case a.architecture != "" && len(old.Shape) == 3:
		return forEachExpert(old, p.ofStackedExpert)
	case m.layout == ggufEmbedding:
		p.left = m.parts[down]
		p.right, err = ops.Transpose(m.parts[up])
	case m.layout == peftEmbedding || w.isConv1D(a, m):
		withNorms = ops.WithColumnNorms
		p, err = p.transposed()
	}
	if err == nil {
		sum, err = p.addedTo(old)
	}
	if err != nil || m.parts[magnitude] == nil {
		return sum, err
	}
	return withNorms(sum, m.parts[magnitude])
}

// isConv1D reports whether a module's weight is transposed. PEFT goes by the layer's class, and saves
// as fan_in_fan_out what it found for the last one.
func (w *merger) isConv1D(a *Adapter, m *module) bool {
	if !w.conv1D {
		return a.peft != nil && a.peft.isSet("fan_in_fan_out")
	}
	return slices.ContainsFunc([]string{"c_attn", "q_attn", "c_proj", "c_fc"}, func(name string) bool {
		return hasEnding(m.path, name)
	})
}

// withTokens replaces the rows of the tokens that were trained.
func (m *module) withTokens(old *tensor.Tensor) (*tensor.Tensor, error) {
	rows := m.parts[tokenRows]
	if len(old.Shape) != 2 || !slices.Equal(rows.Shape, []int64{int64(len(m.tokens)), old.Shape[1]}) {
		return nil, fmt.Errorf("its shape %v is not that of %d rows of %v", rows.Shape, len(m.tokens), old.Shape)
	}
	typ, err := floatType(old)
	if err == nil {
		rows, err = rows.Cast(typ)
	}
	if err == nil {
		old, err = old.Cast(typ)
	}
	if err != nil {
		return nil, err
	}
	rowOf := map[int64]int64{}
	for row, token := range m.tokens {
		if token >= old.Shape[0] {
			return nil, fmt.Errorf("it has token %d, and the base has %d", token, old.Shape[0])
		}
		rowOf[token] = int64(row)
	}
	var pieces []blob.Blob
	rowBytes, done := typ.Size(old.Shape[1]), int64(0)
	for _, token := range slices.Compact(slices.Sorted(slices.Values(m.tokens))) {
		kept := blob.Slice(old.Raw, done, token*rowBytes-done)
		pieces = append(pieces, kept, blob.Slice(rows.Raw, rowOf[token]*rowBytes, rowBytes))
		done = (token + 1) * rowBytes
	}
	pieces = append(pieces, blob.Slice(old.Raw, done, old.Raw.Size()-done))
	return tensor.New(old.Name, typ, old.Shape, blob.Concat(pieces...)), nil
}
