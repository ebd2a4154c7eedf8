package edit

import (
	"fmt"
	"slices"

	"modelfs/formats"
	"modelfs/formats/codec"
	"modelfs/formats/imatrix"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/quantize"
	"modelfs/internal/glob"
)

// An Override gives a type to the tensors that match a shell-style pattern. It passes over those
// that could not run in that type, such as norms and biases.
type Override struct {
	Pattern string
	// Type is F32, F16, BF16, or one that [codec.Type.CanEncode].
	Type *codec.Type
}

// An Imatrix weights the error of each column when tensors are encoded.
type Imatrix struct {
	Matrix *imatrix.Matrix `json:"-"`
	// Path is opened by a catalog, which sets Matrix itself.
	Path string
	// Name is what a mix records as quantize.imatrix.file.
	Name string
}

// WithMix returns the edits of the view model.MIX.gguf, in which the mix takes the place of their own
// Type or Mix, or for "" those of model.gguf.
func (e Edits) WithMix(mix string) Edits {
	if mix != "" {
		e.Type, e.Mix = nil, mix
	}
	e.asGGUF, e.Report = true, nil
	return e
}

// plan resolves the overrides against a model.
func (e Edits) plan(c *tensor.Container) (quantize.Plan, error) {
	plan := quantize.Plan{
		Mix: e.Mix, Types: map[string]*codec.Type{}, Requantize: e.Requantize, Report: e.report,
		Imatrix: e.Imatrix.Matrix, ImatrixName: e.Imatrix.Name,
	}
	for _, override := range e.Overrides {
		if err := e.override(plan.Types, c, override); err != nil {
			return plan, fmt.Errorf("cannot give %.100q the type %s: %w",
				glob.Label(override.Pattern), override.Type.Name, err)
		}
	}
	if plan.Encodes() && e.For != "" && formats.Named(e.For).Runtime != formats.LlamaCpp {
		return plan, fmt.Errorf("%s has no block types; write a .gguf file, or choose f16, bf16 or f32", e.For)
	}
	if plan.Imatrix == nil {
		return plan, nil
	}
	return plan, plan.Imatrix.Check(c)
}

func (e Edits) override(types map[string]*codec.Type, c *tensor.Container, o Override) error {
	if _, err := quantize.TypeNamed(o.Type.Name); err != nil {
		return err
	}
	matched, err := e.matchingOverride(c, o.Pattern)
	if err != nil {
		return err
	}
	first := matched[0]
	matched = slices.DeleteFunc(matched, func(t *tensor.Tensor) bool { return !quantize.Accept(c, t, o.Type) })
	if len(matched) == 0 {
		return fmt.Errorf("it matches only tensors that must keep their type, such as %.100q", first.Name)
	}
	for _, t := range matched {
		types[t.Name] = o.Type
	}
	e.report("--type %.100q: %s for %s", glob.Label(o.Pattern), o.Type.Name, describe(matched))
	return nil
}

// cast applies Type to the tensors that the plan leaves alone, so that no value is rounded twice.
func (e Edits) cast(c *tensor.Container, output formats.Format, plan quantize.Plan) (*tensor.Container, error) {
	if e.Type == nil || e.Mix != "" {
		return c, nil
	}
	cast, err := output.Cast(c, e.Type)
	if err != nil || len(plan.Types) == 0 {
		return cast, err
	}
	tensors := slices.Clone(cast.Tensors)
	for i, t := range c.Tensors {
		if plan.Types[t.Name] != nil {
			tensors[i] = t
		}
	}
	return cast.With(cast.Metadata, tensors)
}

// splitKeys parts the edits of keys into those that a mix must see, and those of the keys that it writes.
func (e Edits) splitKeys() (before, after Edits) {
	after, before = e.partKeys(func(key string) bool { return e.Mix != "" && llamacpp.WrittenByMix(key) })
	return before, after
}

// partKeys returns e twice: with the edits of the chosen keys, and with those of all others.
func (e Edits) partKeys(isChosen func(key string) bool) (chosen, others Edits) {
	chosen, others = e, e
	chosen.Unset, chosen.Set, others.Unset, others.Set = nil, nil, nil, nil
	stage := func(key string) *Edits {
		if isChosen(key) {
			return &chosen
		}
		return &others
	}
	for _, key := range e.Unset {
		stage(key).Unset = append(stage(key).Unset, key)
	}
	for _, setting := range e.Set {
		stage(setting.Key).Set = append(stage(setting.Key).Set, setting)
	}
	return chosen, others
}
