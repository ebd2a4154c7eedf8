package family

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
)

// Settled returns what tells the keys of [checkpoint.Description.Metadata] that make no difference to two
// checkpoints, however they are written: those that a known family reads, if it makes one model of both.
func Settled(a, b *tensor.Container) func(key string) bool {
	x, y := understood(a), understood(b)
	if x == nil || y == nil || !x.isLike(y) {
		return func(string) bool { return false }
	}
	return func(key string) bool {
		path, isOfText := strings.CutPrefix(key, "config."+x.config.path)
		field, _, _ := strings.Cut(path, ".")
		return isOfText && field != "auto_map" && (x.config.asked[field] || y.config.asked[field])
	}
}

// understood returns nil unless every setting of a checkpoint is accounted for.
func understood(c *tensor.Container) *conversion {
	opened, err := checkpoint.Open(c)
	if err != nil {
		return nil
	}
	f, err := ofConfig(opened.Settings())
	if err != nil {
		return nil
	}
	v, err := f.translate(opened, c.Tensors)
	if cmp.Or(err, v.config.finish()) != nil {
		return nil
	}
	return v
}

func (v *conversion) isLike(other *conversion) bool {
	haveOneValue := func(a, b *tensor.Tensor) bool {
		same, _ := sameValues(a, b) // they are in memory
		return same
	}
	// Where one has a key and the other does not, llama.cpp's default decides.
	meaningOf := func(v *conversion) fields { return v.meaning(v.keys.prefix, v.keys.metadata, v.keys.madeUp) }
	for key, value := range v.keys.metadata.All() {
		if rival, ok := other.keys.metadata.Lookup(key); ok && !isNearValue(value, rival) {
			return false
		}
	}
	return v.classes[0] == other.classes[0] && v.config.path == other.config.path &&
		v.isTied() == other.isTied() && len(v.places) == len(other.places) &&
		slices.Equal(v.keys.notes, other.keys.notes) && slices.Equal(v.keys.losses, other.keys.losses) &&
		slices.EqualFunc(v.keys.madeUp, other.keys.madeUp, haveOneValue) &&
		reflect.DeepEqual(meaningOf(v), meaningOf(other))
}
