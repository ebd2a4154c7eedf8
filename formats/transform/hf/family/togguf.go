package family

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"modelfs/formats/codec"
	"modelfs/formats/gguf"
	"modelfs/formats/internal/llamacpp"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/formats/transform/hf/tokenizer"
)

// Options adjust [ToGGUF].
type Options struct {
	// Floats is the type of the matrices: F32, F16 or BF16. If nil it is, as in the converter, that of
	// the first matrix of 16 bits, or else F16.
	Floats *codec.Type
	// KeepsTypes, if set, picks among GGUF's names the tensors that the caller will give a type itself.
	KeepsTypes func(names []string, origins Origins) []bool
	// Approximate reports, instead of refusing, the settings that llama.cpp will not follow.
	Approximate bool
	// Report, if set, is told in a line what the user might not expect.
	Report func(line string)
}

// Origins leads from the name of a GGUF's tensor to those of the checkpoint's that it is made of.
type Origins map[string][]string

// ToGGUF returns what llama.cpp's converter makes of a checkpoint. It reads the files beside the
// weights, such as config.json and the tokenizer, but no whole matrix.
func ToGGUF(c *tensor.Container, options Options) (*tensor.Container, error) {
	v, err := newConversion(c)
	if err != nil {
		return nil, err
	}
	floats := cmp.Or(options.Floats, usualFloats(c))
	tensors, err := v.tensors()
	if err != nil {
		return nil, err
	}
	metadata, err := v.metadata(c, floats)
	if err != nil {
		return nil, err
	}
	if len(v.keys.losses) > 0 && !options.Approximate {
		return nil, errors.New(needsConsent(v.keys.losses))
	}
	if slices.ContainsFunc(tensors, isMXFP4) {
		metadata.Set("general.file_type", meta.Of(uint32(mxfp4FileType)))
	}
	if err := options.cast(tensors, v.origins, metadata, floats); err != nil {
		return nil, err
	}
	if options.Report != nil {
		for _, note := range slices.Concat(v.keys.notes, v.keys.losses) {
			options.Report(note)
		}
	}
	return tensor.NewContainer(tensor.Container{
		Format: gguf.Name, Version: 3, Metadata: metadata, Tensors: tensors, Oddities: c.Oddities,
	})
}

func needsConsent(losses []string) string {
	return strings.Join(losses, "; ") + "; only --approximate converts such a model"
}

// Notes returns what [ToGGUF] would report of a model's settings and tensors, or nothing if no option
// converts them. It is quick, since it does not read the tokenizer.
func Notes(c *tensor.Container) []string {
	if is, _ := checkpoint.IsOfTransformers(c); !is {
		return nil
	}
	v, err := newConversion(c)
	if err == nil {
		_, err = v.tensors()
	}
	if err != nil {
		return nil
	}
	if len(v.keys.losses) > 0 {
		return append(v.keys.notes, needsConsent(v.keys.losses))
	}
	return v.keys.notes
}

// cast gives the tensors their types in place. One that an operation has left in blocks stays so.
func (o Options) cast(tensors []*tensor.Tensor, origins Origins, metadata meta.Map, floats *codec.Type) (err error) {
	keeps := make([]bool, len(tensors))
	if o.KeepsTypes != nil {
		keeps = o.KeepsTypes(tensor.Names(tensors), origins)
	}
	for i, t := range tensors {
		typ := llamacpp.CastType(metadata, t, floats)
		if data, _ := t.Data(); data.Type.Class == codec.Quantized || keeps[i] && typ == floats {
			continue
		}
		tensors[i], err = t.Cast(typ)
		if err != nil {
			return err
		}
	}
	return nil
}

func usualFloats(c *tensor.Container) *codec.Type {
	for _, t := range c.Tensors {
		if typ, _ := codec.ByName(t.DType); len(t.Shape) > 1 && (typ == codec.F16 || typ == codec.BF16) {
			return typ
		}
	}
	return codec.F16
}

// A conversion holds a checkpoint with its settings as GGUF has them.
type conversion struct {
	*family
	config  *config
	keys    *keys
	places  []place
	sources *pool
	// origins is filled by [conversion.tensors].
	origins Origins
	// isQuantized is set if some weights are decoded from codes.
	isQuantized bool
}

// translate runs the family's settings, and leaves the first failure in the keys.
func (f *family) translate(opened *checkpoint.Checkpoint, weights []*tensor.Tensor) (*conversion, error) {
	k := newKeys(f.architecture)
	v := &conversion{family: f, keys: k, sources: newPool(weights, f.bare), origins: Origins{}}
	k.sources = v.sources
	v.config = newConfig(opened.Settings(), f.defaults, k.failure)
	k.vocabularySize = v.config.count("vocab_size")
	f.settings.toGGUF(v.config, k)
	places, err := f.places(k)
	v.places = slices.DeleteFunc(places, func(p place) bool { return !v.mayHave(p) })
	return v, err
}

func newConversion(c *tensor.Container) (*conversion, error) {
	if c.Partial {
		return nil, errors.New("one shard was opened alone, so tensors may be missing")
	}
	opened, err := checkpoint.Open(c)
	if err != nil {
		return nil, err
	}
	f, err := ofConfig(opened.Settings())
	if err != nil {
		return nil, err
	}
	weights, decoded, err := opened.Weights()
	if err != nil {
		return nil, err
	}
	stored := make([]*tensor.Tensor, len(weights)) // operations know the order of a quantizer's axes themselves
	for i, t := range weights {
		stored[i], _ = c.Tensor(t.Name)
	}
	v, err := f.translate(opened, stored)
	if err == nil {
		err = v.config.finish()
	}
	v.isQuantized, v.keys.hasLinearConv1D = decoded, checkpoint.HasLinearConv1D(c)
	return v, err
}

func (v *conversion) isTied() bool {
	outer, isGiven := v.config.whole[tieField]
	return v.config.flag(tieField) || outer == true || !isGiven && v.tiedInWrapper && v.config.whole.Has(textConfig)
}

// mayHave reports whether the settings allow for a place.
func (v *conversion) mayHave(p place) bool {
	if p.option != untied {
		return p.option == "" || v.config.flag(p.option)
	}
	// An embedding model may name the class of a language model, but its tensors are named as the base model's.
	holdsBase := slices.ContainsFunc(v.sources.tensors, func(t *tensor.Tensor) bool { return t.Name != v.bare(t.Name) })
	class := classOf(v.config.whole)
	isLanguageModel := slices.Contains(v.classes, class) && !strings.HasSuffix(class, "Model") || class == v.classes[0]
	return !v.isTied() && holdsBase && isLanguageModel || v.sources.has(hfHeadName)
}

// choose returns the places whose tensors the checkpoint has, and the names of the tensors that it lacks.
func (v *conversion) choose() (chosen []place, missing []string) {
	made := map[string]bool{}
	isMade := func(name string) bool { return made[name] }
	for i, p := range v.places {
		if p.gguf[0] == embeddingName && !v.sources.has(p.hf[0]) && v.sources.has(hfHeadName) && v.isTied() {
			p.hf = []string{hfHeadName} // either may stand for both
			v.places[i], made[headName] = p, true
		}
		if _, lacking := v.sources.find(p.hf); lacking == "" && !slices.ContainsFunc(p.gguf, isMade) {
			chosen = append(chosen, p)
			for _, name := range p.gguf {
				made[name] = true
			}
		}
	}
	for _, p := range v.places {
		if _, lacking := v.sources.find(p.hf); lacking != "" && !p.isAlternative && !made[p.gguf[0]] {
			missing = append(missing, v.withBase(lacking))
		}
	}
	return chosen, missing
}

// tensors returns the GGUF's tensors in the checkpoint's order, and in the types that they come in.
func (v *conversion) tensors() ([]*tensor.Tensor, error) {
	chosen, missing := v.choose()
	if len(missing) > 0 {
		return nil, fmt.Errorf("tensor %q is missing, and %s needs it", missing[0], v.classes[0])
	}
	inOrder := make([][]*tensor.Tensor, len(v.sources.tensors))
	for _, p := range chosen {
		position := v.sources.take(p.hf...)
		if p.option == untied && v.alwaysTied {
			v.config.only(tieField, true)
			continue
		}
		sources, _ := v.sources.find(p.hf)
		if head, _ := v.sources.find([]string{hfHeadName}); p.gguf[0] == embeddingName && v.alwaysTied && head != nil {
			both, err := tiedTo(sources[0], head[0])
			if err != nil {
				return nil, err
			}
			sources[0] = both
		}
		converted, err := p.convert(sources)
		if err != nil {
			return nil, err
		}
		inOrder[position] = converted
		for _, name := range p.gguf {
			v.origins[name] = tensor.Names(sources)
		}
	}
	if err := v.leaveOut(v.sources.rest()); err != nil {
		return nil, err
	}
	return slices.Concat(v.keys.madeUp, slices.Concat(inOrder...)), v.keys.err
}

// convert is toGGUF with a check of the results, whose failure names the checkpoint's tensor.
func (p place) convert(sources []*tensor.Tensor) ([]*tensor.Tensor, error) {
	converted, err := p.toGGUF(sources)
	if err != nil {
		return nil, err
	}
	for i, t := range converted {
		if err := checkWeight(t.Renamed(sources[0].Name), p.shape(i)); err != nil {
			return nil, err
		}
	}
	return converted, nil
}

// leaveOut accounts for the tensors that have no place.
func (v *conversion) leaveOut(rest []*tensor.Tensor) error {
	parts := map[string]int{}
	for _, t := range rest {
		if part := v.partOf(v.keys, t.Name); part != "" {
			parts[part]++
			continue
		}
		isEmpty, err := v.isQuantizersBias(t)
		if err != nil {
			return err
		}
		if !isEmpty && !checkpoint.IsBuffer(t.Name) {
			return v.errNoPlace(v.keys, t)
		}
	}
	for _, part := range slices.Sorted(maps.Keys(parts)) {
		v.keys.note("the GGUF is the text model alone, and leaves out %s (%d of the tensors)", part, parts[part])
	}
	return nil
}

// isQuantizersBias reports whether t is the bias of zeros that AutoGPTQ gives every matrix.
func (v *conversion) isQuantizersBias(t *tensor.Tensor) (bool, error) {
	layer, isBias := strings.CutSuffix(v.bare(t.Name), ".bias")
	weight, missing := v.sources.find([]string{layer + ".weight"})
	if !v.isQuantized || !isBias || missing != "" || len(weight[0].Shape) != 2 || t.Elements() > weight[0].Shape[0] {
		return false, nil
	}
	values, err := floatsOf(t)
	return !slices.ContainsFunc(values, func(x float32) bool { return x != 0 }), err
}

// metadata returns all keys, in the converter's groups.
func (v *conversion) metadata(c *tensor.Container, floats *codec.Type) (meta.Map, error) {
	metadata, err := generalKeys(c, v.architecture, v.config.whole)
	if err == nil {
		err = writePooling(c.Siblings, v.keys)
	}
	if err != nil {
		return metadata, err
	}
	for key, value := range v.keys.metadata.All() {
		metadata.Set(key, value)
	}
	metadata.Set("general.file_type", meta.Of(uint32(0)))
	metadata.Set("general.quantization_version", meta.Of(uint32(2)))
	words, err := tokenizer.ToGGUF(c.Siblings, tokenizer.Model{
		Size: v.keys.vocabularySize, Style: v.tokenizer, Name: metadata.Text("general.name"), Lose: v.keys.lose,
	})
	for key, value := range words.All() {
		metadata.Set(key, value)
	}
	return llamacpp.WithFileType(metadata, floats), err
}
