package hf

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/meta"
)

// maxSize keeps the product of any two sizes from overflowing.
const maxSize = 1 << 30

// A float is a number that Python must read as one: transformers refuses 50 where it wants 50.0.
type float float64

// MarshalJSON implements json.Marshaler.
func (f float) MarshalJSON() ([]byte, error) {
	notation := byte('f')
	if f < 1e-4 {
		notation = 'e'
	}
	text := strconv.AppendFloat(nil, float64(f), notation, -1, 64)
	if !bytes.ContainsAny(text, ".e") {
		text = append(text, ".0"...)
	}
	return text, nil
}

// rounded returns x with so many significant digits or, for -1, as few as tell it among float32s.
func rounded(x float64, digits int) float {
	short, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 32), 64)
	return float(short)
}

// settings reads the keys of one architecture, and remembers which were asked for. The first
// failure sticks, and a size is at least 1 even then.
type settings struct {
	metadata meta.Map
	prefix   string
	asked    map[string]bool
	err      error
}

func newSettings(metadata meta.Map, architecture string) *settings {
	return &settings{metadata: metadata, prefix: architecture + ".", asked: map[string]bool{}}
}

func (s *settings) failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}

func (s *settings) lookup(key string) (meta.Value, bool) {
	s.asked[key] = true
	return s.metadata.Lookup(s.prefix + key)
}

// refuse fails on the value that a key has.
func (s *settings) refuse(key, why string) {
	value, present := s.lookup(key)
	if !present {
		s.failf("the key %s%s is missing", s.prefix, key)
		return
	}
	shown, err := value.Preview(40)
	if err != nil {
		s.failf("%w", err)
	}
	s.failf("%s%.100s is %s, %s", s.prefix, key, shown, why)
}

// size returns a positive integer. The key is required if the fallback is 0.
func (s *settings) size(key string, fallback int64) int64 {
	value, present := s.lookup(key)
	n, ok := value.Int()
	if !present {
		n, ok = fallback, true
	}
	if !ok || n < 1 || n > maxSize {
		s.refuse(key, "not one whole number from 1 to 2^30")
		return 1
	}
	return n
}

// float returns a positive number. The key is required if the fallback is 0.
func (s *settings) float(key string, fallback float) float {
	value, present := s.lookup(key)
	x, ok := value.Float()
	switch {
	case !present && fallback > 0:
		return fallback
	case !ok || !(x > 0) || math.IsInf(x, 0):
		s.refuse(key, "not a positive number")
		return 1
	case value.Kind() == meta.F32:
		return rounded(x, -1)
	}
	return float(x)
}

// isSet reports whether a key is present and not 0, which llama.cpp takes for absent.
func (s *settings) isSet(key string) bool {
	value, present := s.lookup(key)
	x, isNumber := value.Float()
	return present && (!isNumber || x != 0)
}

// only accepts a key if it has the one value that transformers computes with. true counts as 1.
func (s *settings) only(key string, want float64) {
	value, present := s.lookup(key)
	x, ok := value.Float()
	if value.Kind() == meta.Bool {
		x, ok = float64(min(value.Bits(), 1)), true
	}
	if present && (!ok || float32(x) != float32(want)) {
		s.refuse(key, "which this family's model in transformers cannot follow")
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
func (s *settings) finish() error {
	for _, key := range []string{"vocab_size", "rope.scaling.finetuned", "rope.scaling.original_context_length"} {
		s.asked[key] = true
	}
	s.only("attention.causal", 1)
	for key := range s.metadata.All() {
		group, _, _ := strings.Cut(key, ".")
		switch own, isOwn := strings.CutPrefix(key, s.prefix); {
		case s.err != nil:
			return s.err
		case isOwn && !s.asked[own] && !isOfImages(own):
			s.refuse(own, "a setting that modelfs cannot translate")
		case !isOwn && !slices.Contains(describingGroups, group):
			s.failf("the key %.100q is unknown and may change the results; if it does not, remove it with --unset", key)
		}
	}
	return s.err
}
