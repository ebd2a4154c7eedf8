package pytorch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/parallel"
	"modelfs/internal/whole"
)

// DeepSpeed's ZeRO keeps the F32 weights with the optimizer, as flat vectors without names. Stages 1
// and 2 lay each group of parameters end to end, and give each rank one stretch of that. Stage 3
// gives each rank one stretch of every parameter. The layout is that of DeepSpeed's zero_to_fp32.py.

const (
	zeroModelName = "mp_rank_00_model_states.pt"
	f32Bytes      = 4
)

var errNotZero = errors.New("it is not as DeepSpeed's ZeRO writes it")

// A zeroRank is what one optimizer file holds.
type zeroRank struct {
	file     string
	ranks    int
	isStage3 bool
	vectors  []blob.Blob
	// paddings are the values that follow each parameter of each group, if there are any.
	paddings tuple
	// step is how many the optimizer has taken, or 0 if it does not count them.
	step float64
}

func readZero(f folder, s series) (*tensor.Container, error) {
	names, err := source.Names(f.named.Siblings)
	if err != nil {
		return nil, err
	}
	named, err := readZeroRank(f, f.named.Name)
	if err != nil {
		return nil, err
	}
	if err := checkZeroNames(names, s, named.ranks); err != nil {
		return nil, err
	}
	f.count = 2 * named.ranks
	ranks := make([]*zeroRank, named.ranks)
	err = parallel.Each(len(ranks), parallelFiles, func(i int) (err error) {
		ranks[i], err = readZeroRank(f, s.name(i))
		if err != nil {
			return err
		}
		return named.checkSameSave(ranks[i])
	})
	if err != nil {
		return nil, err
	}
	model, err := readZeroModel(f, named.isStage3, 0)
	if err != nil {
		return nil, err
	}
	frozen, err := model.frozenTensors(f, ranks)
	if err != nil {
		return nil, err
	}
	divide := model.fromGroups
	if named.isStage3 {
		divide = model.fromStretches
	}
	trained, err := divide(ranks)
	if err != nil {
		return nil, err
	}
	return model.container(slices.Concat(model.buffers, frozen, trained))
}

// checkZeroNames refuses files that show weights beyond those of one group of data-parallel ranks.
func checkZeroNames(names []string, s series, ranks int) error {
	expected := make(map[string]bool, ranks)
	for rank := range ranks {
		expected[s.name(rank)] = true
	}
	for _, name := range names {
		other, isPart := seriesOf(name)
		isState := strings.HasSuffix(name, "model_states.pt") || strings.HasSuffix(name, "_optim_states.pt")
		switch {
		case !isState, expected[name], IsSideState(name), strings.HasPrefix(name, "._"):
		case isPart && other.kind == zeroFiles && strings.HasSuffix(name, s.suffix):
			return fmt.Errorf("%.200s is no part of this save by %d ranks; move it away", name, ranks)
		default:
			return fmt.Errorf("%.200s shows tensor, pipeline or expert parallelism, "+
				"whose pieces the files do not say how to join", name)
		}
	}
	return nil
}

func (r *zeroRank) checkSameSave(other *zeroRank) error {
	switch {
	case r.ranks != other.ranks, r.isStage3 != other.isStage3, len(r.vectors) != len(other.vectors):
		return fmt.Errorf("%s and %s are of different saves", r.file, other.file)
	case r.step != other.step:
		return fmt.Errorf("%s and %s are of different saves, at steps %.0f and %.0f",
			r.file, other.file, r.step, other.step)
	}
	return nil
}

// optimizerStep returns the count that Adam and its kin keep for their first parameter: an integer in
// DeepSpeed's own, a tensor in PyTorch's.
func (c *contents) optimizerStep(state []any) (float64, error) {
	inner := cmp.Or(lookup(state, "base_optimizer_state"), lookup(state, "optimizer_state_dict"))
	first := tuple(pairsOf(lookup(pairsOf(inner), "state"))).at(1)
	step := cmp.Or(lookup(pairsOf(first), "step"), lookup(state, "base_optimizer_state_step"))
	if !isTensor(step) {
		return float64(max(tuple{step}.natural(0), 0)), nil
	}
	t, err := c.tensorOf(step)
	if err != nil || t.Elements() != 1 {
		return 0, err
	}
	values, err := t.As(codec.F32)
	if err != nil {
		return 0, err
	}
	value, err := blob.ReadAll(values)
	if err != nil {
		return 0, err
	}
	return float64(codec.Floats(value)[0]), nil
}

// visit reads one of a checkpoint's files, and names it in any error.
func (f folder) visit(name string, visit func(c *contents, top any) error) error {
	return f.parse(name, func(in source.Input) error {
		_, err := options{file: name, visit: visit}.read(in.Blob)
		return err
	})
}

func readZeroRank(f folder, name string) (*zeroRank, error) {
	r := &zeroRank{file: name}
	return r, f.visit(name, func(c *contents, top any) (err error) {
		state := pairsOf(lookup(pairsOf(top), "optimizer_state_dict"))
		counts := tupleOf(lookup(state, "partition_count")) // one for each group, or one for all
		for _, count := range append(tuple{lookup(state, "partition_count")}, counts...) {
			r.ranks = max(r.ranks, int(min(tuple{count}.natural(0), maxRanks+1)))
		}
		vectors := lookup(state, "fp32_flat_groups")
		r.isStage3 = vectors != nil
		if !r.isStage3 {
			vectors = lookup(state, "single_partition_of_fp32_groups")
		}
		if vectors == nil || r.ranks < 1 || r.ranks > maxRanks {
			return errNotZero
		}
		r.paddings = tupleOf(lookup(state, "param_alignment_paddings"))
		for _, vector := range tupleOf(vectors) {
			values, err := c.floatsOf(vector)
			if err != nil {
				return err
			}
			r.vectors = append(r.vectors, values)
		}
		r.step, err = c.optimizerStep(state)
		return err
	})
}

// widened returns a tensor or a parameter, in F32 if it holds floats.
func (c *contents) widened(value any) (*tensor.Tensor, error) {
	if inner, ok := unwrapped(value); ok {
		value = inner
	}
	if !isTensor(value) {
		return nil, errNotZero
	}
	t, err := c.tensorOf(value)
	if err != nil {
		return nil, err
	}
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	if !data.IsFloat() {
		return tensor.New("", data.Type, t.Shape, data.Blob), nil
	}
	values, err := t.As(codec.F32)
	return tensor.New("", codec.F32, t.Shape, values), err
}

func (c *contents) floatsOf(value any) (blob.Blob, error) {
	t, err := c.widened(value)
	if err != nil {
		return nil, err
	}
	if t.DType != codec.F32.Name {
		return nil, errNotZero
	}
	return t.Raw, nil
}

func (m *zeroModel) errSize(file string, has, needs int64) error {
	return fmt.Errorf("the parameters of %s take %d values where %s has %d; the files are of different saves",
		m.file, needs, file, has)
}

// fromGroups returns the trained parameters of stages 1 and 2.
func (m *zeroModel) fromGroups(ranks []*zeroRank) (tensors []*tensor.Tensor, _ error) {
	first := ranks[0]
	if len(m.groups) != len(first.vectors) {
		return nil, fmt.Errorf("%s has %d groups of parameters, but %s has %d",
			m.file, len(m.groups), first.file, len(first.vectors))
	}
	for i, group := range m.groups {
		stretches := make([]blob.Blob, len(ranks))
		for rank, r := range ranks {
			stretches[rank] = r.vectors[i]
		}
		vector, paddings := blob.Concat(stretches...), tupleOf(first.paddings.at(i))
		var at int64
		held := vector.Size() / f32Bytes
		for j, p := range group {
			padding := max(paddings.natural(j), 0)
			if p.elements > held-at || padding > tensor.MaxElements {
				return nil, m.errSize("the optimizer", held, at+p.elements)
			}
			values := blob.Slice(vector, f32Bytes*at, f32Bytes*p.elements)
			tensors = append(tensors, tensor.New(p.name, codec.F32, p.shape, values))
			at += p.elements + padding
		}
		alignment := int64(2 * len(ranks))
		if whole.DivideUp(at, alignment) != whole.DivideUp(held, alignment) {
			return nil, m.errSize("the optimizer", held, at)
		}
	}
	return tensors, nil
}

// fromStretches returns the trained parameters of stage 3.
func (m *zeroModel) fromStretches(ranks []*zeroRank) (tensors []*tensor.Tensor, _ error) {
	parameters := slices.Concat(m.groups...)
	var needs int64
	for _, p := range parameters {
		needs = min(needs+p.perRank(len(ranks)), tensor.MaxElements)
	}
	vectors := make([]blob.Blob, len(ranks))
	for rank, r := range ranks {
		vectors[rank] = blob.Concat(r.vectors...)
		if has := vectors[rank].Size() / f32Bytes; has != needs {
			return nil, m.errSize(r.file, has, needs)
		}
	}
	var at int64
	stretches := make([]blob.Blob, len(ranks))
	for _, p := range parameters {
		size := f32Bytes * p.perRank(len(ranks))
		for rank, vector := range vectors {
			stretches[rank] = blob.Slice(vector, at, size)
		}
		tensors = append(tensors, p.from(codec.F32, stretches))
		at += size
	}
	return tensors, nil
}
