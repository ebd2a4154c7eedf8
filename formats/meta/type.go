package meta

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A Type is what [Value.Type] names. With it, a value can be read back from its text.
type Type struct {
	kind Kind
	// inner is an array's element type or, if positional, the type of each element in turn.
	inner      []Type
	positional bool
}

func arrayType(elem Type) Type { return Type{kind: Array, inner: []Type{elem}} }

// ParseType is the inverse of [Value.Type].
func ParseType(name string) (Type, error) {
	if t, rest, ok := cutType(name, 0); ok && rest == "" {
		return t, nil
	}
	return Type{}, fmt.Errorf("there is no type %.40q: choose from %s, with [] in front for an array",
		name, strings.Join(kindNames[:Array], " "))
}

// cutType parses the type that name starts with, and returns what follows it.
func cutType(name string, depth int) (t Type, rest string, ok bool) {
	if depth > MaxDepth {
		return t, "", false
	}
	if rest, ok := strings.CutPrefix(name, "[]array"); ok {
		return Type{kind: Array, positional: true}, rest, true
	}
	if elem, ok := strings.CutPrefix(name, "[]"); ok {
		t, rest, ok = cutType(elem, depth+1)
		return arrayType(t), rest, ok
	}
	if rest, ok := strings.CutPrefix(name, "["); ok {
		return cutPositional(rest, depth+1)
	}
	end := strings.IndexAny(name, ",]")
	if end < 0 {
		end = len(name)
	}
	t.kind, ok = KindByName(name[:end])
	return t, name[end:], ok && t.kind != Array
}

func cutPositional(names string, depth int) (t Type, rest string, ok bool) {
	t, rest = Type{kind: Array, positional: true}, names
	for more := true; more; rest, more = strings.CutPrefix(rest, ",") {
		var inner Type
		inner, rest, ok = cutType(rest, depth)
		if !ok || inner.kind != Array || len(t.inner) == MaxHeldElements {
			return t, "", false
		}
		t.inner = append(t.inner, inner)
	}
	rest, ok = strings.CutPrefix(rest, "]")
	return t, rest, ok
}

// Kind returns the kind of the type's values.
func (t Type) Kind() Kind { return t.kind }

// GuessType returns the type for a JSON text that comes without one. Numbers get the types that
// llama.cpp expects wherever these hold them: u32, i32 in arrays, and f32.
func GuessType(json []byte) (Type, error) {
	v, err := FromJSON(json)
	if err != nil {
		return Type{}, err
	}
	if _, err := decodeBase64(json); err == nil {
		return Type{kind: String}, nil
	}
	return guess(v), nil
}

func guess(v Value) Type {
	if v.kind != Array {
		return Type{kind: firstFitting([]Value{v}, U32, I32, I64, U64, F32, F64, Bool, String)}
	}
	elements := v.list.held
	switch {
	case len(elements) == 0:
		return arrayType(Type{kind: String})
	case v.list.elem != Array:
		return arrayType(Type{kind: firstFitting(elements, I32, I64, U64, F32, F64, Bool, String)})
	}
	t := Type{kind: Array, positional: true}
	for _, element := range elements {
		t.inner = append(t.inner, guess(element))
	}
	return t
}

func firstFitting(values []Value, kinds ...Kind) Kind {
	for _, kind := range kinds {
		if !slices.ContainsFunc(values, func(v Value) bool { return !fits(v, kind) }) {
			return kind
		}
	}
	return JSON
}

// fits reports whether a value from [FromJSON] would read the same in another kind.
func fits(v Value, kind Kind) bool {
	n, isInt := v.Int()
	f, isNumber := v.Float()
	switch {
	case v.kind == kind:
		return true
	case isInt && kind.IsSigned():
		return math.MinInt32 <= n && n <= math.MaxInt32
	case isInt && kind.IsUnsigned():
		return n >= 0 && (kind == U64 || n <= math.MaxUint32)
	case isNumber && kind == F32:
		shown, _ := strconv.ParseFloat(strconv.FormatFloat(float64(float32(f)), 'g', -1, 32), 64)
		return shown == f && (v.kind == F64 || math.Abs(f) <= 1<<24)
	}
	return isInt && kind == F64 && math.Abs(f) < maxExactInteger
}
