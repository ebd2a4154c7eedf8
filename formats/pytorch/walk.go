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
	// maxDepth bounds the nesting of values. A level of an nn.Module takes three.
	maxDepth = 512
	// maxExtraValues is how many more values than opcodes there may be.
	maxExtraValues = 1 << 19
	// maxValues bounds the values, which include the entries of lists.
	maxValues = meta.MaxHeldElements
	// maxLeaves bounds the tensors and metadata keys together.
	maxLeaves = tensor.MaxKeys
	// bytesPerTensor and bytesPerKey are what each leaf takes of the file's size plus freeLeafBytes.
	// torch.save needs more than that even for a view of another tensor, or a small number in a dict.
	bytesPerTensor = 32
	bytesPerKey    = 4
	freeLeafBytes  = 1 << 20
	// maxExtraTextBytes is how much longer than the pickle the names and metadata may be together.
	maxExtraTextBytes = 64 << 20
	// maxTextBytes bounds the names and metadata together.
	maxTextBytes = 256 << 20
)

const orderedDict = "collections.OrderedDict"

// A leaf is a tensor or a metadata value, as the pickle has it.
type leaf struct {
	// path has a dot before each step.
	path  string
	value any
}

// A tree is a pickle whose leaves are wanted.
type tree struct {
	*pickle.Pickle
	*contents
	// under is the path of its top.
	under string
}

// A walker lists the leaves of a tree, at little cost for each. The first failure sticks.
type walker struct {
	tree
	leaves []leaf
	path   []byte
	// skipped holds the containers that are being walked, and those already shown in another form.
	skipped map[any]bool
	depth   int
	// module is the attributes of the innermost nn.Module.
	module []any

	// notes stand in for the values that are left out. If survey is set, the walk finds those and lists nothing.
	notes  map[any]string
	survey *survey

	valuesLeft, bytesLeft int64
	// roomLeft is what the leaves so far leave of the file's size.
	roomLeft int64
	err      error
}

// A sizeError is a limit that less metadata might meet.
type sizeError struct{ error }

func (t tree) walker(notes map[any]string) *walker {
	return &walker{
		tree:       t,
		path:       []byte(t.under),
		skipped:    map[any]bool{},
		notes:      notes,
		valuesLeft: int64(min(t.Opcodes+maxExtraValues, maxValues)),
		bytesLeft:  min(t.Bytes+maxExtraTextBytes, maxTextBytes),
		roomLeft:   t.fileBytes + freeLeafBytes,
	}
}

func (t tree) leavesBut(notes map[any]string) ([]leaf, error) {
	w := t.walker(notes)
	w.walk(t.Value)
	return w.leaves, w.err
}

// spend counts work against the limits, and reports whether the walk may go on.
func (w *walker) spend(values int, bytes int64) bool {
	w.valuesLeft -= int64(values)
	w.bytesLeft -= bytes
	switch {
	case w.err != nil:
	case w.valuesLeft < 0:
		w.exceed("the pickle expands to more values than the limit of %d more than its opcodes, or %d in all",
			maxExtraValues, maxValues)
	case w.bytesLeft < 0:
		w.exceed("the names and metadata exceed the limit of %d MiB more than the pickle, or %d MiB in all",
			maxExtraTextBytes>>20, maxTextBytes>>20)
	case len(w.leaves) > maxLeaves:
		w.exceed("the pickle has more than the limit of %d tensors and metadata keys", maxLeaves)
	case w.roomLeft < 0:
		w.exceed("the pickle expands to more names than the limit for the file's size: "+
			"a tensor for every %d bytes, or a key for every %d", bytesPerTensor, bytesPerKey)
	case w.depth > maxDepth:
		w.err = fmt.Errorf("the pickle is nested deeper than the limit of %d", maxDepth)
	case len(w.path) > tensor.MaxNameBytes:
		w.err = fmt.Errorf("the name %.40q... is longer than the limit of %d bytes", w.path[1:], tensor.MaxNameBytes)
	}
	return w.err == nil
}

func (w *walker) exceed(format string, args ...any) { w.err = sizeError{fmt.Errorf(format, args...)} }

func (w *walker) emit(value any) {
	if w.survey != nil {
		w.weigh(value)
		return
	}
	if isTensor(value) {
		w.roomLeft -= bytesPerTensor
	} else {
		w.roomLeft -= bytesPerKey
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
	if note, isLeftOut := w.notes[value]; isLeftOut {
		w.emit(note)
		return
	}
	if w.survey != nil {
		defer w.leaveOutIfBulky(value, w.survey.tally)
	}
	if isTensor(value) || isScalar(value) {
		w.emit(value)
	} else if !w.skipped[value] {
		w.walkContainer(value)
	}
}

func (w *walker) walkContainer(container any) {
	w.skipped[container] = true
	w.depth++
	switch value := container.(type) {
	case *pickle.List:
		w.walkList(value)
	case *pickle.Dict:
		w.walkPairs(value.Pairs)
	case *pickle.Set: // as protocol 2 has it
		w.walkObject(&pickle.Object{Class: pickle.Global("builtins.set"), Args: []any{(*pickle.List)(value)}})
	case *pickle.Object:
		w.walkObject(value)
	case *pickle.Reference:
		w.walk(referent(value))
	}
	w.depth--
	delete(w.skipped, container)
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
	tooLong := int64(len(list.Items)) > w.valuesLeft
	if tooLong || !slices.ContainsFunc(list.Items, func(item any) bool { return !isListable(item) }) {
		if w.spend(len(list.Items), 0) {
			w.emit(list)
		}
		return
	}
	for i := 0; i < len(list.Items) && w.err == nil; i++ {
		w.step(strconv.Itoa(i), list.Items[i])
	}
}

func (w *walker) walkPairs(pairs []any) {
	for i := 0; i < len(pairs) && w.err == nil; i += 2 {
		w.step(w.keyName(pairs[i], i/2), pairs[i+1])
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
	if d := distributedOf(o); d != nil && w.keepsPieces {
		w.emit(d)
		return
	}
	if data, ok := earlyVariable(o); ok && w.isEarly {
		w.walk(data)
		return
	}
	if inner, ok := unwrapped(o); ok {
		w.walkTensor(inner, tensorAttributes(o))
		return
	}
	if len(o.Pairs) > 0 { // a subclass of dict, whose attributes often repeat its items
		w.walkPairs(o.Pairs)
		if w.withAttributes {
			w.walkState(o.State)
		}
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

func isDict(value any) bool {
	_, ok := value.(*pickle.Dict)
	function, _ := callOf(value)
	return ok || function == orderedDict
}

// isSlotted reports whether a state is that of a class with __slots__: its dict, if any, and its slots.
func isSlotted(state tuple) bool {
	return len(state) == 2 && (state[0] == nil || isDict(state[0])) && isDict(state[1])
}

func (w *walker) walkState(state any) {
	switch {
	case state == nil, w.skipped[state]:
	case isDict(state) && isModule(pairsOf(state)):
		w.walkModule(pairsOf(state))
	case isDict(state):
		w.walk(state)
	case isSlotted(tupleOf(state)):
		w.walkState(tupleOf(state)[0])
		w.walkState(tupleOf(state)[1])
	default:
		w.step("__state__", state)
	}
}

// moduleParts are the attributes of an nn.Module that state_dict leaves out of its names.
var moduleParts = []any{"_parameters", "_buffers", "_modules"}

func isModule(attributes []any) bool {
	return !slices.ContainsFunc(moduleParts, func(part any) bool { return lookup(attributes, part.(string)) == nil })
}

func (w *walker) walkModule(attributes []any) {
	outer := w.module
	w.module = attributes
	for i := 0; i < len(attributes) && w.err == nil; i += 2 {
		key, value := attributes[i], attributes[i+1]
		if slices.Contains(moduleParts, key) {
			w.walk(value)
		} else {
			w.step(w.keyName(key, i/2), value)
		}
	}
	w.module = outer
}
