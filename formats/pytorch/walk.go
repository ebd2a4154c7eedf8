package pytorch

import (
	"fmt"
	"slices"
	"strconv"

	"modelfs/formats/internal/pickle"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// Limits on the tree that a pickle describes. A value that is referred to twice counts twice, so a
// few bytes can describe a huge tree; what is allowed grows with the pickle.
const (
	// MaxDepth bounds the nesting of values. A level of an nn.Module takes three.
	MaxDepth = 512
	// MaxExtraValues is how many more values than opcodes there may be.
	MaxExtraValues = 1 << 19
	// MaxValues bounds the values, which include the entries of lists.
	MaxValues = meta.MaxHeldElements
	// MaxLeaves bounds the tensors and metadata keys together.
	MaxLeaves = tensor.MaxKeys
	// BytesPerTensor and BytesPerKey are what each leaf takes of the file's size plus FreeLeafBytes.
	// torch.save needs more than that even for a view of another tensor, or a small number in a dict.
	BytesPerTensor = 32
	BytesPerKey    = 4
	FreeLeafBytes  = 1 << 20
	// MaxExtraTextBytes is how much longer than the pickle the names and metadata may be together.
	MaxExtraTextBytes = 64 << 20
	// MaxTextBytes bounds the names and metadata together.
	MaxTextBytes = 256 << 20
)

const orderedDict = "collections.OrderedDict"

// A leaf is a tensor or a metadata value, as the pickle has it.
type leaf struct {
	// path has a dot before each step.
	path  string
	value any
}

// A walker lists the leaves of a pickle, at little cost for each. The first failure sticks.
type walker struct {
	leaves []leaf
	path   []byte
	// inside holds the containers that are being walked.
	inside                map[any]bool
	valuesLeft, bytesLeft int64
	// roomLeft is what the leaves so far leave of the file's size.
	roomLeft int64
	err      error
}

func listLeaves(p *pickle.Pickle, under []byte, fileBytes int64) ([]leaf, error) {
	w := walker{
		path:       under,
		inside:     map[any]bool{},
		valuesLeft: int64(min(p.Opcodes+MaxExtraValues, MaxValues)),
		bytesLeft:  min(p.Bytes+MaxExtraTextBytes, MaxTextBytes),
		roomLeft:   fileBytes + FreeLeafBytes,
	}
	w.walk(p.Value)
	return w.leaves, w.err
}

// spend counts work against the limits, and reports whether the walk may go on.
func (w *walker) spend(values int, bytes int64) bool {
	w.valuesLeft, w.bytesLeft = w.valuesLeft-int64(values), w.bytesLeft-bytes
	switch {
	case w.err != nil:
	case w.valuesLeft < 0:
		w.err = fmt.Errorf("the pickle expands to more values than the limit of %d more than its opcodes, or %d in all", MaxExtraValues, MaxValues)
	case w.bytesLeft < 0:
		w.err = fmt.Errorf("the names and metadata exceed the limit of %d MiB more than the pickle, or %d MiB in all", MaxExtraTextBytes>>20, MaxTextBytes>>20)
	case len(w.leaves) > MaxLeaves:
		w.err = fmt.Errorf("the pickle has more than the limit of %d tensors and metadata keys", MaxLeaves)
	case w.roomLeft < 0:
		w.err = fmt.Errorf("the pickle expands to more names than the limit for the file's size: a tensor for every %d bytes, or a key for every %d", BytesPerTensor, BytesPerKey)
	case len(w.inside) > MaxDepth:
		w.err = fmt.Errorf("the pickle is nested deeper than the limit of %d", MaxDepth)
	case len(w.path) > tensor.MaxNameBytes:
		w.err = fmt.Errorf("the name %.40q... is longer than the limit of %d bytes", w.path[1:], tensor.MaxNameBytes)
	}
	return w.err == nil
}

func (w *walker) emit(value any) {
	if isTensor(value) {
		w.roomLeft -= BytesPerTensor
	} else {
		w.roomLeft -= BytesPerKey
	}
	w.leaves = append(w.leaves, leaf{string(w.path), value})
	w.spend(0, int64(len(w.path))+textBytes(value))
}

func (w *walker) step(name string, value any) {
	length := len(w.path)
	w.path = append(append(w.path, '.'), name...)
	w.walk(value)
	w.path = w.path[:length]
}

func (w *walker) walk(value any) {
	if !w.spend(1, 0) {
		return
	}
	if isTensor(value) || isScalar(value) {
		w.emit(value)
		return
	}
	if w.inside[value] {
		return
	}
	w.inside[value] = true
	switch value := value.(type) {
	case *pickle.List:
		w.walkList(value)
	case *pickle.Dict:
		w.walkPairs(value.Pairs, false)
	case *pickle.Set: // as protocol 2 has it
		w.walkObject(&pickle.Object{Class: pickle.Global("builtins.set"), Args: []any{(*pickle.List)(value)}})
	case *pickle.Object:
		w.walkObject(value)
	case *pickle.Reference:
		w.walk(referent(value))
	}
	delete(w.inside, value)
}

// referent returns what to show for a persistent id that is no storage. The legacy form saves the
// class of each module as ("module", class, file, source code).
func referent(reference *pickle.Reference) any {
	if fields := tupleOf(reference.ID); fields.at(0) == "module" {
		return fields.at(1)
	}
	return reference.ID
}

func (w *walker) walkList(list *pickle.List) {
	if int64(len(list.Items)) > w.valuesLeft || !slices.ContainsFunc(list.Items, func(item any) bool { return !isListable(item) }) {
		if w.spend(len(list.Items), 0) {
			w.emit(list)
		}
		return
	}
	for i := 0; i < len(list.Items) && w.err == nil; i++ {
		w.step(strconv.Itoa(i), list.Items[i])
	}
}

// moduleParts are the attributes of an nn.Module that state_dict leaves out of its names.
var moduleParts = []any{"_parameters", "_buffers", "_modules"}

func (w *walker) walkPairs(pairs []any, ofModule bool) {
	for i := 0; i < len(pairs) && w.err == nil; i += 2 {
		if key, value := pairs[i], pairs[i+1]; ofModule && slices.Contains(moduleParts, key) {
			w.walk(value)
		} else {
			w.step(w.keyName(key, i/2), value)
		}
	}
}

func (w *walker) keyName(key any, position int) string {
	if name, ok := key.(string); ok {
		return name
	}
	if isListable(key) && w.spend(0, textBytes(key)) {
		value, err := scalarOf(key)
		if name, isText := value.Text(); isText || err != nil {
			w.err = err
			return name
		}
		if _, isBig := key.(pickle.BigInt); isBig || value.Kind().IsSigned() || value.Kind().IsUnsigned() {
			digits, _ := value.AppendJSON(nil)
			return string(digits)
		}
	}
	return "#" + strconv.Itoa(position)
}

func (w *walker) walkObject(o *pickle.Object) {
	if inner, ok := unwrapped(o); ok {
		w.walk(inner)
		return
	}
	if len(o.Pairs) > 0 { // a subclass of dict, whose attributes often repeat its items
		w.walkPairs(o.Pairs, false)
		return
	}
	if o.Class == pickle.Global(orderedDict) { // Python 2 passes it a list of pairs
		pairs := tupleOf(tuple(o.Args).at(0))
		for i := 0; i < len(pairs) && w.err == nil; i++ {
			w.step(w.keyName(tupleOf(pairs[i]).at(0), i), tupleOf(pairs[i]).at(1))
		}
		return
	}
	w.step("__class__", o.Class)
	if len(o.Items) > 0 {
		w.walkList(&o.List)
	}
	if len(o.Args) > 0 {
		w.step("__args__", &pickle.List{Items: o.Args})
	}
	if o.Keywords != nil {
		w.step("__args__", o.Keywords)
	}
	w.walkState(o.State)
}

func (w *walker) walkState(state any) {
	isDict := func(value any) bool {
		_, ok := value.(*pickle.Dict)
		function, _ := callOf(value)
		return ok || function == orderedDict
	}
	switch both := tupleOf(state); {
	case state == nil, w.inside[state]:
	case isDict(state) && isModule(pairsOf(state)):
		w.walkPairs(pairsOf(state), true)
	case isDict(state):
		w.walk(state)
	case len(both) == 2 && (both[0] == nil || isDict(both[0])) && isDict(both[1]): // from __slots__
		w.walkState(both[0])
		w.walkState(both[1])
	default:
		w.step("__state__", state)
	}
}

func isModule(attributes []any) bool {
	return !slices.ContainsFunc(moduleParts, func(part any) bool { return lookup(attributes, part.(string)) == nil })
}
