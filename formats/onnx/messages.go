package onnx

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"modelfs/formats/blob"
	"modelfs/formats/meta"
)

const defaultDomain = "ai.onnx"

// model adds the properties of the model to c, and returns its graph, or nil.
func (r *reader) model(c *contents) (g *graph) {
	add := func(key string, value meta.Value) {
		r.record()
		c.addValue(key, value)
	}
	for f := range r.fields(field{wire: protowire.BytesType, end: r.Left()}) {
		switch f.number {
		case modelIRVersion:
			add("ir_version", meta.Of(int64(f.bits)))
		case modelProducerName:
			add("producer_name", meta.Of(r.text(f)))
		case modelProducerVersion:
			add("producer_version", meta.Of(r.text(f)))
		case modelDomain:
			add("domain", meta.Of(r.text(f)))
		case modelVersion:
			add("model_version", meta.Of(int64(f.bits)))
		case modelDocString:
			add("doc_string", meta.Of(r.text(f)))
		case modelOpsetImport:
			domain, _, version := r.entry(f)
			add("opset_import."+cmp.Or(domain, defaultDomain), meta.Of(version))
		case modelMetadataProps:
			key, text, _ := r.entry(f)
			add("metadata_props."+key, meta.Of(text))
		case modelGraph:
			r.graph(existing(&g), f, 1)
		case modelTrainingInfo:
			r.skipData(f)
		case modelFunctions:
			r.skipFunction(f)
		}
	}
	return g
}

// skipData notes a field that is not shown, unless it is as small as an operator's settings are.
func (r *reader) skipData(f field) {
	const maxSettingBytes = 256
	if size := f.end - f.start; size > maxSettingBytes {
		r.unshownBytes += size
	}
}

// skipFunction notes the constants in a function, and the other attributes of its nodes.
func (r *reader) skipFunction(message field) {
	for node := range r.fields(message) {
		if node.number != functionNode {
			continue
		}
		for f := range r.fields(node) {
			if f.number == nodeAttribute {
				r.skipData(f)
			}
		}
	}
}

// existing returns a message to read into. One that occurs again is merged with the first.
func existing[T any](message **T) *T {
	if *message == nil {
		*message = new(T)
	}
	return *message
}

func (r *reader) entry(message field) (key, text string, number int64) {
	for f := range r.fields(message) {
		switch {
		case f.number == entryKey:
			key = r.name(f)
		case f.number == entryValue && f.wire == protowire.BytesType:
			text = r.text(f)
		case f.number == entryValue:
			number = int64(f.bits)
		}
	}
	return key, text, number
}

// A graph keeps only the nodes that hold something to show, and the places of those that may
// belong to a quantized weight.
type graph struct {
	name         string
	initializers []*tensorProto
	sparse       []*sparseTensor
	nodes        []node
	linkFields   []field
	isQuantized  bool
}

func (r *reader) graph(g *graph, message field, depth int) *graph {
	r.record()
	if depth > maxDepth {
		r.Failf("its graphs are nested deeper than the limit of %d", maxDepth)
	}
	for f := range r.fields(message) {
		switch f.number {
		case graphName:
			g.name = r.name(f)
		case graphInitializer:
			g.initializers = append(g.initializers, r.tensor(new(tensorProto), f))
		case graphSparseInitializer:
			g.sparse = append(g.sparse, r.sparse(new(sparseTensor), f))
		case graphNode:
			n := r.node(f, depth)
			if len(n.attributes) > 0 {
				g.nodes = append(g.nodes, n)
			}
			r.noteLink(g, n, f)
		}
	}
	return g
}

type node struct {
	name, output, opType, domain string
	attributes                   []*attribute
}

func (n *node) isConstant() bool {
	return n.opType == "Constant" && (n.domain == "" || n.domain == defaultDomain)
}

func (n *node) label() string { return cmp.Or(n.name, n.output) }

func (r *reader) node(message field, depth int) (n node) {
	hasOutput := false
	for f := range r.fields(message) {
		switch f.number {
		case nodeOutput:
			if !hasOutput {
				n.output, hasOutput = r.name(f), true
			}
		case nodeName:
			n.name = r.name(f)
		case nodeOpType:
			n.opType = r.name(f)
		case nodeDomain:
			n.domain = r.name(f)
		case nodeAttribute:
			// Other nodes can have millions of numbers and strings, as tree ensembles do.
			mayBeConstant := n.opType == "" || n.opType == "Constant"
			if a := r.attribute(f, depth, mayBeConstant); a != nil {
				n.attributes = append(n.attributes, a)
			} else {
				r.skipData(f)
			}
		}
	}
	return n
}

type attribute struct {
	name   string
	graph  *graph
	graphs []*graph

	tensor       *tensorProto
	sparse       *sparseTensor
	float, int   uint64
	text         string
	floats, ints numbers
	strings      []string
}

// attribute returns nil for one that holds neither a graph nor, if that is wanted, a constant.
func (r *reader) attribute(message field, depth int, wantConstant bool) *attribute {
	var a attribute
	for f := range r.fields(message) {
		switch f.number {
		case attributeName:
			a.name = r.name(f)
			wantConstant = wantConstant && strings.Contains(a.name, "value")
		case attributeGraph:
			r.graph(existing(&a.graph), f, depth+1)
		case attributeGraphs:
			a.graphs = append(a.graphs, r.graph(new(graph), f, depth+1))
		default:
			if wantConstant {
				r.constantField(&a, f)
			}
		}
	}
	if a.graph == nil && a.graphs == nil && (!wantConstant || a.name == "") {
		return nil
	}
	if a.tensor == nil {
		r.record()
	}
	return new(a)
}

func (r *reader) constantField(a *attribute, f field) {
	switch f.number {
	case attributeTensor:
		r.tensor(existing(&a.tensor), f)
	case attributeSparse:
		r.sparse(existing(&a.sparse), f)
	case attributeFloat:
		a.float = f.bits
	case attributeInt:
		a.int = f.bits
	case attributeString:
		a.text = r.text(f)
	case attributeFloats:
		r.addNumbers(&a.floats, f, protowire.Fixed32Type)
	case attributeInts:
		r.addNumbers(&a.ints, f, protowire.VarintType)
	case attributeStrings:
		r.record()
		a.strings = append(a.strings, r.text(f))
	}
}

type tensorProto struct {
	name     string
	dims     []int64
	dataType uint64
	// isList says that the tensor has one dimension, which is as long as its data.
	isList bool

	raw      blob.Blob
	typed    [tensorUint64Data + 1]*numbers // by the number of the field
	strings  []string
	external bool
	// location, offset and length are the entries of external_data.
	location, offset, length string
}

func (r *reader) tensor(t *tensorProto, message field) *tensorProto {
	r.record()
	for f := range r.fields(message) {
		switch f.number {
		case tensorName:
			t.name = r.name(f)
		case tensorDims:
			t.dims = r.appendDims(t.dims, f)
		case tensorDataType:
			t.dataType = f.bits
		case tensorRawData:
			t.raw = r.payload(f)
		case tensorFloatData, tensorDoubleData, tensorInt32Data, tensorInt64Data, tensorUint64Data:
			r.addNumbers(existing(&t.typed[f.number]), f, wireOf(f.number))
		case tensorStringData:
			r.record()
			t.strings = append(t.strings, r.text(f))
		case tensorDataLocation:
			t.external = f.bits == 1
		case tensorExternalData:
			switch key, text, _ := r.entry(f); key {
			case "location":
				t.location = text
			case "offset":
				t.offset = text
			case "length":
				t.length = text
			}
		}
	}
	return t
}

type sparseTensor struct {
	values, indices tensorProto
	dims            []int64
}

func (r *reader) sparse(s *sparseTensor, message field) *sparseTensor {
	r.record()
	for f := range r.fields(message) {
		switch f.number {
		case sparseValues:
			r.tensor(&s.values, f)
		case sparseIndices:
			r.tensor(&s.indices, f)
		case sparseDims:
			s.dims = r.appendDims(s.dims, f)
		}
	}
	return s
}
