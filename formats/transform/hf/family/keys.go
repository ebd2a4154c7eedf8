package family

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// maxSize keeps the product of any two sizes from overflowing.
const maxSize = 1 << 30

// A failure keeps the first error, so that a setting can read on without a check at every step.
type failure struct{ err error }

func (f *failure) failf(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

// keys are the settings of one architecture in GGUF, as they are read or written. It remembers which
// were asked for. A count is at least 1 even after a failure.
type keys struct {
	*failure
	metadata meta.Map
	prefix   string
	asked    map[string]bool

	// vocabularySize is the number of embeddings.
	vocabularySize int64
	// hasLinearConv1D is described at [modelfs/formats/transform/hf/checkpoint.HasLinearConv1D].
	hasLinearConv1D bool

	// stored has the tensors of a GGUF that is read, and madeUp those that stand for settings in a new one.
	stored *pool
	madeUp []*tensor.Tensor
	// sources has the tensors of a checkpoint that is read.
	sources *pool
	// lists are the decoded values of the keys that have one for each layer.
	lists map[*meta.List][]meta.Value
	// notes are what the user should know of a conversion.
	notes []string
	// losses are the settings that llama.cpp will not follow, and that only [Options.Approximate] lets pass.
	losses []string
}

func newKeys(architecture string) *keys {
	return &keys{
		failure: new(failure), prefix: architecture + ".", asked: map[string]bool{},
		lists: map[*meta.List][]meta.Value{},
	}
}

// keysOf returns the keys of a GGUF file.
func keysOf(c *tensor.Container) *keys {
	k := newKeys(c.Metadata.Text(architectureKey))
	k.metadata, k.stored = c.Metadata, ggufPool(c)
	if embedding, ok := c.Tensor(embeddingName); ok && len(embedding.Shape) > 0 {
		k.vocabularySize = embedding.Shape[0]
	}
	return k
}

func (k *keys) whole() at { return at{k, noLayer} }

func (k *keys) set(key string, value meta.Value) { k.metadata.Set(k.prefix+key, value) }
func (k *keys) setCount(key string, n int64)     { k.set(key, meta.Of(uint32(n))) }

func (k *keys) setNumber(key string, x float64) {
	if math.IsNaN(x) || math.IsInf(float64(float32(x)), 0) || x != 0 && float32(x) == 0 {
		k.failf("%s%s would be %g, which a float32 does not hold", k.prefix, key, x)
	}
	k.set(key, meta.Of(float32(x)))
}

func (k *keys) note(format string, args ...any) {
	k.notes = append(k.notes, fmt.Sprintf(format, args...))
}

func (k *keys) lose(loss string) { k.losses = append(k.losses, loss) }

// addTensor makes up a vector of positive numbers in F32.
func (k *keys) addTensor(name string, values []float64) {
	narrow := make([]float32, len(values))
	for i, value := range values {
		narrow[i] = float32(value)
	}
	k.checkPositive(name, narrow)
	shape := []int64{int64(len(values))}
	k.madeUp = append(k.madeUp, tensor.New(name, codec.F32, shape, blob.Bytes(codec.Bytes(narrow))))
}

func (k *keys) hasTensor(name string) bool { return k.stored.has(name) }

// tensor reads back what [keys.addTensor] made. It returns nil after any failure.
func (k *keys) tensor(name string, length int64) []float32 {
	found, missing := k.stored.find([]string{name})
	if missing != "" {
		k.failf("tensor %q is missing", name)
	}
	if k.err == nil {
		k.err = checkWeight(found[0], []int64{length})
	}
	if k.err != nil {
		return nil
	}
	k.stored.take(name)
	var values []float32
	values, k.err = floatsOf(found[0])
	k.checkPositive(name, values)
	return values
}

func (k *keys) checkPositive(name string, values []float32) {
	if slices.ContainsFunc(values, func(x float32) bool { return !(x > 0 && x <= math.MaxFloat32) }) {
		k.failf("the values of %s are not all positive numbers", name)
	}
}

// floatsOf reads a small tensor.
func floatsOf(t *tensor.Tensor) ([]float32, error) {
	values, err := t.As(codec.F32)
	if err != nil {
		return nil, err
	}
	stored, err := blob.ReadAll(values)
	return codec.Floats(stored), err
}

func (k *keys) lookup(key string) (meta.Value, bool) {
	k.asked[key] = true
	return k.metadata.Lookup(k.prefix + key)
}

// refuse fails on the value that a key has.
func (k *keys) refuse(key, why string) {
	value, present := k.lookup(key)
	if !present {
		k.failf("the key %s%s is missing", k.prefix, key)
		return
	}
	shown, err := value.Preview(40)
	if err != nil {
		k.failf("%w", err)
	}
	k.failf("%s%.100s is %s, %s", k.prefix, key, shown, why)
}

// count returns a positive integer. The key is required if the fallback is 0.
func (k *keys) count(key string, fallback int64) int64 {
	value, present := k.lookup(key)
	n, ok := value.Int()
	if !present {
		n, ok = fallback, true
	}
	if !ok || n < 1 || n > maxSize {
		k.refuse(key, "not one whole number from 1 to 2^30")
		return 1
	}
	return n
}

// number returns a positive number. The key is required if the fallback is 0.
func (k *keys) number(key string, fallback float) float {
	value, present := k.lookup(key)
	x, ok := value.Float()
	switch {
	case !present && fallback > 0:
		return fallback
	case !ok || !(x > 0) || math.IsInf(x, 0):
		k.refuse(key, "not a positive number")
		return 1
	case value.Kind() == meta.F32:
		return rounded(x, -1)
	}
	return float(x)
}

// optionalCount is 0 for a key that is absent.
func (k *keys) optionalCount(key string) int64 {
	if !k.isSet(key) {
		return 0
	}
	return k.count(key, 0)
}

// numberOrZero is 0 for a key that is absent.
func (k *keys) numberOrZero(key string) float {
	if !k.isSet(key) {
		return 0
	}
	return k.number(key, 0)
}

func (k *keys) has(key string) bool {
	_, present := k.lookup(key)
	return present
}

// isSet reports whether a key is present and not 0, which llama.cpp takes for absent.
func (k *keys) isSet(key string) bool {
	value, present := k.lookup(key)
	x, isNumber := value.Float()
	return present && (!isNumber || x != 0)
}

// only accepts a key if it has the one value that transformers computes with. true counts as 1.
func (k *keys) only(key string, want float64) {
	value, present := k.lookup(key)
	x, ok := value.Float()
	if value.Kind() == meta.Bool {
		x, ok = float64(min(value.Bits(), 1)), true
	}
	if present && (!ok || float32(x) != float32(want)) {
		k.refuse(key, "which this family's model in transformers cannot follow")
	}
}

// isOfImages reports whether a key describes the projector that goes with a text model.
func isOfImages(key string) bool {
	return strings.HasPrefix(key, "vision.") || strings.HasPrefix(key, "mm.")
}

// describingGroups are the first words of the keys that have no bearing on the logits: GGUF's own,
// then those in which tools and publishers record how a file was made. A fork of llama.cpp may
// keep anything under another, such as a rotation of the activations under "prism".
var describingGroups = []string{
	"general", "tokenizer", "split", "quantize", "imatrix", "training", "mradermacher", "unsloth", "duynt",
}

// finish accepts the keys that leave the logits as they are, and fails on any other that was not
// asked for: it might change them.
func (k *keys) finish() error {
	for _, key := range []string{"vocab_size", "rope.scaling.finetuned", "rope.scaling.original_context_length"} {
		k.asked[key] = true
	}
	k.only("attention.causal", 1)
	for key := range k.metadata.All() {
		group, _, _ := strings.Cut(key, ".")
		switch own, isOwn := strings.CutPrefix(key, k.prefix); {
		case k.err != nil:
			return k.err
		case isOwn && !k.asked[own] && !isOfImages(own):
			k.refuse(own, "a setting that modelfs cannot translate")
		case !isOwn && !slices.Contains(describingGroups, group):
			k.failf("the key %.100q is unknown and may change the results; if it does not, remove it with --unset", key)
		}
	}
	return k.err
}
