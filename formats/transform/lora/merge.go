package lora

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"modelfs/formats"
	"modelfs/formats/codec"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/family"
)

// A Result is a model with an adapter merged into it.
type Result struct {
	*tensor.Container
	// Changed are its tensors that the adapter has changed or added.
	Changed []*tensor.Tensor
	// Settings names the keys of config.json that were changed.
	Settings []string
	// Notes say what the user might not expect.
	Notes []string

	originals map[string]*tensor.Tensor
}

// After returns the adapter for merging into the result of others. PEFT saves a copy of embeddings
// that it adapts, and such a copy of the base's own weight then does not undo their changes.
func (a *Adapter) After(others Result) *Adapter {
	later := *a
	later.originals = others.originals
	return &later
}

// Merge returns base with the adapter's changes, whose sums are multiplied by strength. A changed
// tensor keeps its type if that is F32, F16 or BF16, and is otherwise F32.
func (a *Adapter) Merge(base *tensor.Container, strength float64) (Result, error) {
	isGGUF := formats.Of(base).Runtime == formats.LlamaCpp && llamacpp.IsModel(base.Metadata)
	architecture := base.Metadata.Text("general.architecture")
	overflows := func(m *module) bool { return !(math.Abs(strength)*max(math.Abs(m.scale), 1) <= math.MaxFloat32) }
	switch {
	case slices.ContainsFunc(a.modules, overflows):
		return Result{}, errors.New("its scale is too large, or not a number")
	case a.architecture != "" && !isGGUF:
		return Result{}, errors.New("it is for llama.cpp, so the base must be a GGUF; use the PEFT adapter instead")
	case a.architecture != "" && a.architecture != architecture:
		return Result{}, fmt.Errorf("it is for the architecture %.60q, and the base is a %.60q",
			a.architecture, architecture)
	case a.architecture != "":
		return a.mergeInto(base, newMerger(base.Tensors, exactFinder, strength))
	case a.peft == nil:
		return a.mergeInto(base, newMerger(base.Tensors, singleFinder, strength))
	case isGGUF:
		return a.mergeIntoGGUF(base, strength)
	}
	return a.mergeIntoCheckpoint(base, strength)
}

func (a *Adapter) mergeInto(base *tensor.Container, w *merger) (Result, error) {
	if err := w.run(a); err != nil {
		return Result{}, err
	}
	return w.result(base, w.changedTensors())
}

// mergeIntoGGUF undoes the converter's work, merges, and has it done again.
func (a *Adapter) mergeIntoGGUF(base *tensor.Container, strength float64) (Result, error) {
	weights, err := family.Weights(base)
	if err != nil {
		return Result{}, fmt.Errorf("PEFT's names cannot be found in this GGUF: %w; "+
			"start from the checkpoint, or use llama.cpp's convert_lora_to_gguf.py", err)
	}
	w := newMerger(weights, transformersFinder, strength)
	w.conv1D = base.Metadata.Text("general.architecture") == "gpt2"
	w.transposedExperts = base.Metadata.Text("general.architecture") == "gpt-oss"
	if w.tieHead(nil, a.peft) {
		return Result{}, errors.New("it gives the model a head apart from its embeddings; start from the checkpoint")
	}
	if err := w.run(a); err != nil {
		return Result{}, err
	}
	changed, err := family.Reconvert(base, w.changedTensors())
	if err != nil {
		return Result{}, err
	}
	return w.result(base, changed)
}

// result puts the changed tensors in the places of their namesakes, or else at the end.
func (w *merger) result(base *tensor.Container, changed []*tensor.Tensor) (Result, error) {
	byName := make(map[string]*tensor.Tensor, len(changed))
	tensors := slices.Clone(base.Tensors)
	for _, t := range changed {
		byName[t.Name] = t
		if _, isOld := base.Tensor(t.Name); !isOld {
			tensors = append(tensors, t)
		}
	}
	for i, old := range base.Tensors {
		if t := byName[old.Name]; t != nil {
			tensors[i] = t.InPlaceOf(cmp.Or(old.Replaces, old.DType))
		}
	}
	merged, err := base.With(base.Metadata, tensors)
	return Result{Container: merged, Changed: changed, Notes: w.notes, originals: w.originals}, err
}

// A merger holds the weights of a base, under the names and in the order of axes that an adapter knows.
type merger struct {
	weights  map[string]*tensor.Tensor
	find     finder
	strength float64
	// changed has the names of the weights that were changed, in that order, and by which module.
	changed   []string
	changedBy map[string]*module
	// originals are the weights that this adapter or an earlier one has changed, as they were before any.
	originals map[string]*tensor.Tensor

	// conv1D is set for GPT-2, whose layers hold the transpose of a linear layer's weight.
	conv1D bool
	// transposedExperts is the same for fused experts.
	transposedExperts bool
	vocabulary
	notes []string
}

func newMerger(weights []*tensor.Tensor, newFinder func([]*tensor.Tensor) finder, strength float64) *merger {
	w := &merger{
		weights: make(map[string]*tensor.Tensor, len(weights)), find: newFinder(weights), strength: strength,
		changedBy: map[string]*module{}, originals: map[string]*tensor.Tensor{},
	}
	for _, t := range weights {
		w.weights[t.Name] = t
	}
	return w
}

func (w *merger) run(a *Adapter) error {
	maps.Copy(w.originals, a.originals)
	for _, t := range a.replacements {
		if err := w.replace(a, t); err != nil {
			return err
		}
	}
	modules, err := w.distinctModules(a)
	if err != nil {
		return err
	}
	for _, m := range modules {
		if err := w.apply(a, m); err != nil {
			return err
		}
	}
	return w.finishVocabulary()
}

func (w *merger) changedTensors() (tensors []*tensor.Tensor) {
	for _, name := range w.changed {
		tensors = append(tensors, w.weights[name])
	}
	return tensors
}

// target returns the weight that an adapter calls name. from is the adapter's tensor that needs it.
func (w *merger) target(name, from string) (*tensor.Tensor, error) {
	t := w.weights[w.resolve(name)]
	if t == nil {
		return nil, fmt.Errorf("its tensor %.100q has no place: the base has no %.100q", from, name)
	}
	if t.MemberOf != nil {
		return nil, fmt.Errorf("tensor %.100q is only a part of a weight, as stored; name the model's file", t.Name)
	}
	_, err := t.Data()
	return t, err
}

// floatType returns the type in which a weight is once it has been changed.
func floatType(t *tensor.Tensor) (*codec.Type, error) {
	data, err := t.Data()
	switch {
	case err != nil:
		return nil, err
	case !data.IsFloat() || data.Type == codec.F64:
		return nil, fmt.Errorf("tensor %.100q is %s, and adapters are merged in float32", t.Name, t.DType)
	case t.DType == data.Type.Name && (data.Type == codec.F16 || data.Type == codec.BF16):
		return data.Type, nil
	}
	return codec.F32, nil
}

// store rounds values to the type of the weight old, and puts them in its place.
func (w *merger) store(old, values *tensor.Tensor) error {
	typ, err := floatType(old)
	if err == nil {
		values, err = values.Cast(typ)
	}
	if err == nil {
		w.put(old.Name, values)
	}
	return err
}

func (w *merger) put(name string, t *tensor.Tensor) {
	if _, isListed := w.changedBy[name]; !isListed {
		w.changed, w.changedBy[name] = append(w.changed, name), nil
	}
	w.originals[name] = cmp.Or(w.originals[name], w.weights[name])
	w.weights[name] = t.Renamed(name)
}

func (w *merger) replace(a *Adapter, t *tensor.Tensor) error {
	old, err := w.target(t.Name, t.Name)
	if err != nil {
		return err
	}
	if original := a.originals[old.Name]; original != nil {
		if isCopy, err := sameValues(original, t); isCopy || err != nil {
			return err
		}
		w.notes = append(w.notes, fmt.Sprintf("its own %.100q replaces what an earlier adapter made of it", t.Name))
	}
	if !slices.Equal(old.Shape, t.Shape) && !w.mayResize(old, t) {
		return fmt.Errorf("its tensor %.100q has shape %v, but the base's has %v", t.Name, t.Shape, old.Shape)
	}
	if data, _ := old.Data(); !data.IsFloat() && t.DType == old.DType { // such as a count of batches
		w.put(old.Name, t)
		return nil
	}
	return w.store(old, t)
}
