package onnx

import (
	"cmp"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
)

// scopesKey is the property in which PyTorch's newer exporter lists the modules around a node.
const scopesKey = "pkg.torch.onnx.name_scopes"

// A Use is what a value is to the PyTorch module that a node came from.
type Use struct {
	// Name is that of the module's parameter.
	Name string
	// Transposed says that the value is the parameter's transpose, as a MatMul wants it.
	Transposed bool
}

// Provenance is what a graph shows of the PyTorch model that it was exported from.
type Provenance struct {
	// Uses has the first use of each value that a node takes for a Linear's or an Embedding's weight.
	Uses map[string]Use
	// Copies has the further names of a value. An exporter stores equal parameters once.
	Copies map[string][]string
}

// ReadProvenance reads the nodes of a model that [Parse] accepts, those of nested graphs too.
func ReadProvenance(file blob.Blob) (*Provenance, error) {
	r := &reader{Cursor: scan.NewCursor(file, 0), file: file}
	var links []*link
	for f := range r.fields(field{wire: protowire.BytesType, end: r.Left()}) {
		if f.number == modelGraph {
			links = r.appendLinks(links, f, 1)
		}
	}
	if err := r.Err(); err != nil {
		return nil, err
	}
	w := newWiring(nil, links)
	p := &Provenance{Uses: map[string]Use{}, Copies: map[string][]string{}}
	for _, l := range links {
		if l.opType == "Identity" {
			p.Copies[l.input(0)] = append(p.Copies[l.input(0)], l.output)
		}
		value, transposed := w.weightOf(l)
		if _, isUsed := p.Uses[value]; value == "" || isUsed {
			continue
		}
		if prefix, ok := w.moduleOf(l); ok {
			p.Uses[value] = Use{prefix + "weight", transposed}
		}
	}
	return p, nil
}

func (r *reader) appendLinks(links []*link, graph field, depth int) []*link {
	for f := range r.fields(graph) {
		if f.number != graphNode || depth > maxDepth {
			continue
		}
		r.record()
		l := r.link(f, func(inner field) { links = r.appendLinks(links, inner, depth+1) })
		links = append(links, l)
	}
	return links
}

// weightOf returns the value that a node takes for a weight, or "", from before any cast or scaling.
func (w wiring) weightOf(l *link) (value string, transposed bool) {
	switch l.opType {
	case "Gather":
		value = l.input(0)
	case "Gemm":
		value, transposed = l.input(1), l.integers["transB"] == 0
	case "MatMul", "MatMulInteger", "MatMulNBits", "DynamicQuantizeMatMul", "MatMulIntegerToFloat":
		value, transposed = l.input(1), true
	case "QLinearMatMul":
		value, transposed = l.input(3), true
	}
	const maxSteps = 2
	for range maxSteps {
		if from := w.producer[value]; from != nil && (from.opType == "Cast" || from.opType == "DequantizeLinear") {
			value = from.input(0)
		}
	}
	return value, transposed
}

// moduleOf returns what the names of a module's parameters start with. The list of scopes is exact,
// and so is the name of a bias; a node's own name leaves out the modules that were never called.
func (w wiring) moduleOf(l *link) (prefix string, ok bool) {
	if scopes := strings.Split(l.scopes, "'"); len(scopes) > 4 { // as in ['', 'layers.0', 'layers.0.up', 'linear']
		module := scopes[len(scopes)-4]
		return strings.TrimPrefix(module+".", "."), true
	}
	for _, added := range w.onlyConsumer(l.output, "Add").inputs {
		prefix, isBias := strings.CutSuffix(added, "bias")
		if isBias && (prefix == "" || strings.HasSuffix(prefix, ".")) {
			return prefix, true
		}
	}
	path, isPath := strings.CutPrefix(cmp.Or(l.name, l.output), "/")
	scopes := strings.Split(path, "/") // as in /layers.0/mlp/mlp.2/MatMul
	for i, scope := range scopes[:len(scopes)-1] {
		if !strings.HasPrefix(scopes[i+1], scope+".") {
			prefix += scope + "."
		}
	}
	return prefix, isPath && prefix != ""
}
