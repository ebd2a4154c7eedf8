package pytorch

import (
	"slices"
	"strings"

	"modelfs/formats/internal/pickle"
	"modelfs/formats/tensor"
)

// A tuple is the items of a list or the arguments of a call. What is absent reads as None.
type tuple []any

// tupleOf returns the items of a list or tuple, and nil for anything else.
func tupleOf(value any) tuple {
	if list, ok := value.(*pickle.List); ok {
		return list.Items
	}
	return nil
}

func (t tuple) at(i int) any {
	if i < len(t) {
		return t[i]
	}
	return nil
}

// natural returns an integer, or -1 for anything else.
func (t tuple) natural(i int) int64 {
	if n, ok := t.at(i).(int64); ok {
		return n
	}
	return -1
}

// dimensions returns a shape or strides, which are not negative. Of a rank above the limit it
// keeps just enough to be refused for that.
func dimensions(value any) (numbers []int64, ok bool) {
	if name, args := callOf(value); name == "torch.Size" {
		value = args.at(0)
	}
	_, ok = value.(*pickle.List)
	items := tupleOf(value)
	numbers = make([]int64, min(len(items), tensor.MaxRank+1))
	for i := range numbers {
		numbers[i] = items.natural(i)
	}
	return numbers, ok && !slices.ContainsFunc(numbers, func(n int64) bool { return n < 0 })
}

// callOf returns the function and arguments that gave an object, and "" for any other value.
func callOf(value any) (function pickle.Global, args tuple) {
	object, ok := value.(*pickle.Object)
	if !ok {
		return "", nil
	}
	// dill spells a built-in type, such as bytes, as a call.
	if class, ok := object.Class.(*pickle.Object); ok && class.Class == pickle.Global("dill._dill._load_type") {
		name, _ := tuple(class.Args).at(0).(string)
		return pickle.Global("builtins." + name), object.Args
	}
	function, _ = object.Class.(pickle.Global)
	return function, object.Args
}

// lastName returns a global without its module.
func lastName(global pickle.Global) string {
	return string(global[strings.LastIndexByte(string(global), '.')+1:])
}

// pairsOf returns the keys and values of a dict or of a subclass, and nil for anything else.
func pairsOf(value any) []any {
	switch value := value.(type) {
	case *pickle.Dict:
		return value.Pairs
	case *pickle.Object:
		return value.Pairs
	}
	return nil
}

// lookup returns the value of a text key among keys and values, or nil.
func lookup(pairs []any, key string) any {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] == key {
			return pairs[i+1]
		}
	}
	return nil
}

// attribute returns an object's attribute, or nil.
func attribute(value any, name string) any {
	if object, ok := value.(*pickle.Object); ok {
		return stateField(object.State, name)
	}
	return nil
}

// stateField is [attribute] for the state alone. No class of interest has many, so a crowd is not searched.
func stateField(state any, name string) any {
	const mostFields = 64
	if slotted := tupleOf(state); isSlotted(slotted) {
		if value := stateField(slotted[1], name); value != nil {
			return value
		}
		state = slotted[0]
	}
	pairs := pairsOf(state)
	return lookup(pairs[:min(len(pairs), 2*mostFields)], name)
}

const (
	rebuildParameterWithState = "torch._utils._rebuild_parameter_with_state"
	rebuildFromType           = "torch._tensor._rebuild_from_type"
	rebuildFromTypeV2         = "torch._tensor._rebuild_from_type_v2"
	rebuildWrapper            = "torch._utils._rebuild_wrapper_subclass"
)

// unwrapped returns what a call stands for if it only dresses up another value, as a Parameter does
// its tensor. It reports false for any other value.
func unwrapped(value any) (any, bool) {
	switch function, args := callOf(value); function {
	case "torch._utils._rebuild_parameter", rebuildParameterWithState, "torch.nn.parameter.Parameter",
		"torch._utils._rebuild_device_tensor_from_cpu_tensor", "torch._utils._rebuild_device_tensor_from_numpy",
		"torch.jit._pickle.restore_type_tag", "torch.jit._pickle.build_tensorlist", "torch.jit._pickle.build_intlist",
		"torch.jit._pickle.build_doublelist", "torch.jit._pickle.build_boollist", "collections.Counter":
		return args.at(0), len(args) > 0
	case rebuildFromType, rebuildFromTypeV2:
		inner := &pickle.Object{Class: args.at(0), Args: tupleOf(args.at(2))}
		if inner.Class == pickle.Global(rebuildWrapper) {
			// Such a tensor has no storage of its own: its data is in its attributes.
			inner.Class, inner.State = args.at(1), args.at(3)
		}
		return inner, true
	case "dill._dill._create_array", "dill.dill._create_array":
		return &pickle.Object{Class: args.at(0), Args: tupleOf(args.at(1)), State: args.at(2)}, true
	case "torch.fx.graph_module.reduce_graph_module":
		return &pickle.Object{Class: pickle.Global("torch.fx.GraphModule"), State: args.at(0)}, true
	}
	return nil, false
}
