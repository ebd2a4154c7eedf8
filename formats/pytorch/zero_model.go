package pytorch

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/internal/parallel"
	"modelfs/internal/whole"
)

// A zeroModel is a model file of ZeRO: the parameters' names and shapes, and what is not trained.
type zeroModel struct {
	file    string
	groups  [][]parameter
	frozen  []parameter
	buffers []*tensor.Tensor
	// fragments are this rank's part of each frozen parameter, by name.
	fragments map[string]*tensor.Tensor
	// shared pairs each further name of a parameter with its first.
	shared [][2]string
	// state is the other tensors of the module's state_dict. In stage 3 they are empty.
	state    []*tensor.Tensor
	isStage3 bool
	metadata meta.Map
}

type parameter struct {
	name     string
	shape    []int64
	elements int64
}

// perRank returns how many of its values each rank has in stage 3, with padding.
func (p parameter) perRank(ranks int) int64 { return whole.DivideUp(p.elements, int64(ranks)) }

// from joins each rank's values, and drops the padding.
func (p parameter) from(typ *codec.Type, stretches []blob.Blob) *tensor.Tensor {
	return tensor.New(p.name, typ, p.shape, blob.Slice(blob.Concat(stretches...), 0, typ.Size(p.elements)))
}

// parametersOf takes a dict of shapes.
func parametersOf(shapes any) (parameters []parameter, _ error) {
	for pair := range slices.Chunk(pairsOf(shapes), 2) {
		name, hasName := pair[0].(string)
		shape, hasShape := dimensions(pair[1])
		elements, err := tensor.CheckShape(shape)
		if !hasName || !hasShape || err != nil {
			return nil, errNotZero
		}
		parameters = append(parameters, parameter{name, shape, elements})
	}
	return parameters, nil
}

func readZeroModel(f folder, isStage3 bool, rank int) (*zeroModel, error) {
	m := &zeroModel{file: zeroModelName, isStage3: isStage3, fragments: map[string]*tensor.Tensor{}}
	if isStage3 {
		m.file = fmt.Sprintf("zero_pp_rank_%d_%s", rank, zeroModelName)
	}
	return m, f.visit(m.file, func(c *contents, top any) error {
		state := pairsOf(top)
		for pair := range slices.Chunk(pairsOf(lookup(state, "frozen_param_fragments")), 2) {
			name, _ := pair[0].(string)
			t, err := c.widened(pair[1])
			if err != nil {
				return inTensor(name, err)
			}
			m.fragments[name] = t
		}
		if rank > 0 {
			return nil
		}
		if err := m.readParameters(state); err != nil {
			return err
		}
		if err := m.readModule(c, state); err != nil {
			return err
		}
		return m.readMetadata(state)
	})
}

func (m *zeroModel) readParameters(state []any) (err error) {
	for _, key := range []string{"ds_autoep_layers", "autoep_layers"} {
		if len(tupleOf(lookup(state, key))) > 0 {
			return fmt.Errorf("%s shows expert parallelism, whose pieces the files do not say how to join", key)
		}
	}
	groups := tupleOf(lookup(state, "param_shapes"))
	if groups == nil {
		return errNotZero
	}
	seen := map[any]bool{}
	for _, shapes := range groups {
		if !isDict(shapes) || seen[shapes] {
			return errNotZero
		}
		seen[shapes] = true
		group, err := parametersOf(shapes)
		if err != nil {
			return err
		}
		m.groups = append(m.groups, group)
	}
	shared := lookup(state, "shared_params")
	pairs := pairsOf(shared)
	for _, pair := range tupleOf(shared) { // as the first releases to save them did
		pairs = append(pairs, tupleOf(pair).at(0), tupleOf(pair).at(1))
	}
	for pair := range slices.Chunk(pairs, 2) {
		name, _ := pair[0].(string)
		first, _ := pair[1].(string)
		m.shared = append(m.shared, [2]string{name, first})
	}
	m.frozen, err = parametersOf(lookup(state, "frozen_param_shapes"))
	return err
}

func (m *zeroModel) readModule(c *contents, state []any) error {
	isBuffer := map[any]bool{}
	for _, name := range tupleOf(lookup(state, "buffer_names")) {
		isBuffer[name] = true
	}
	for pair := range slices.Chunk(pairsOf(lookup(state, "module")), 2) {
		name, _ := pair[0].(string)
		t, err := c.widened(pair[1])
		switch {
		case errors.Is(err, errNotZero) && !isBuffer[name]: // a layer's extra state may be anything
		case err != nil:
			return inTensor(name, err)
		case isBuffer[name]:
			m.buffers = append(m.buffers, t.Renamed(name))
		default:
			m.state = append(m.state, t.Renamed(name))
		}
	}
	return nil
}

// readMetadata takes the plain values at the top, such as global_steps.
func (m *zeroModel) readMetadata(state []any) error {
	for pair := range slices.Chunk(state, 2) {
		key, _ := pair[0].(string)
		switch pair[1].(type) {
		case bool, int64, float64, string:
			value, err := scalarOf(pair[1])
			if err != nil {
				return err
			}
			m.metadata.Set(key, value)
		}
	}
	return nil
}

// fragment returns the file's part of a frozen parameter, which must have so many values.
func (m *zeroModel) fragment(name string, elements int64) (tensor.Data, error) {
	t := m.fragments[name]
	if t == nil || t.Elements() != elements {
		return tensor.Data{}, fmt.Errorf("%s lacks its %d values of the frozen tensor %.100q", m.file, elements, name)
	}
	return t.Data()
}

// frozenFrom joins the frozen parameters, which are divided evenly among some model files.
func (m *zeroModel) frozenFrom(files []*zeroModel) (tensors []*tensor.Tensor, _ error) {
	stretches := make([]blob.Blob, len(files))
	for _, p := range m.frozen {
		var typ *codec.Type
		for i, file := range files {
			data, err := file.fragment(p.name, p.perRank(len(files)))
			if err != nil {
				return nil, err
			}
			if i > 0 && data.Type != typ {
				return nil, inTensor(p.name, errDifferent(m.file, file.file))
			}
			typ, stretches[i] = data.Type, data.Blob
		}
		tensors = append(tensors, p.from(typ, stretches))
	}
	return tensors, nil
}

// frozenTensors opens the other ranks' model files only if they hold something.
func (m *zeroModel) frozenTensors(f folder, ranks []*zeroRank) ([]*tensor.Tensor, error) {
	if !m.isStage3 || len(m.frozen) == 0 {
		return m.frozenFrom([]*zeroModel{m})
	}
	files := make([]*zeroModel, len(ranks))
	files[0] = m
	err := parallel.Each(len(ranks)-1, parallelFiles, func(i int) (err error) {
		files[i+1], err = readZeroModel(f, true, i+1)
		return err
	})
	if err != nil {
		return nil, err
	}
	return m.frozenFrom(files)
}

// container adds the further names of shared parameters, and what only the module has: stage 1
// saves its frozen parameters nowhere else.
func (m *zeroModel) container(tensors []*tensor.Tensor) (*tensor.Container, error) {
	c := tensor.Container{Format: Name, Metadata: m.metadata}
	at := make(map[string]int, len(tensors))
	set := func(t *tensor.Tensor) {
		if i, isKnown := at[t.Name]; isKnown {
			c.Tensors[i] = t
			return
		}
		at[t.Name] = len(c.Tensors)
		c.Tensors = append(c.Tensors, t)
	}
	for _, t := range tensors {
		set(t)
	}
	for _, pair := range m.shared {
		if i, isKnown := at[pair[1]]; isKnown {
			set(c.Tensors[i].Renamed(pair[0]))
		}
	}
	for _, t := range m.state {
		switch _, isKnown := at[t.Name]; {
		case isKnown:
		case m.isStage3 && t.Elements() == 0 && !strings.HasSuffix(t.Name, "_extra_state"):
			return nil, fmt.Errorf("%s names the tensor %.100q, but no file holds its values", m.file, t.Name)
		default:
			set(t)
		}
	}
	return tensor.NewContainer(c)
}
