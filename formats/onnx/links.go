package onnx

import (
	"cmp"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
)

// maxLinkInputs and maxLinkAttributes are more than any operator in [operators] has.
const maxLinkInputs, maxLinkAttributes = 16, 16

// A link is a node as a step between values. Links are read in a second pass: in a graph that has
// a quantized operator, and for [ReadProvenance].
type link struct {
	opType, output string
	inputs         []string
	// name and scopes, the value of [scopesKey], are read only with the nested graphs.
	name, scopes string
	// integers are its attributes, of which those of any other type are 0.
	integers map[string]int64
}

// input returns "" for an input that is left out.
func (l *link) input(i int) string {
	if i < len(l.inputs) {
		return l.inputs[i]
	}
	return ""
}

// noteLink remembers where a node lies if it reads codes, or may lead to their scale.
func (r *reader) noteLink(g *graph, n node, place field) {
	if n.domain != "" && n.domain != defaultDomain && n.domain != runtimeDomain {
		return
	}
	_, readsCodes := operators[n.opType]
	if readsCodes || keepsValues(n.opType) || n.opType == "Cast" || n.opType == "Mul" {
		r.record()
		g.linkFields = append(g.linkFields, place)
		g.isQuantized = g.isQuantized || readsCodes
	}
}

// readLinks reads the nodes at some places, which are in the order of the file.
func readLinks(file blob.Blob, places []field) ([]*link, error) {
	r := &reader{Cursor: scan.NewCursor(file, 0), file: file}
	links := make([]*link, len(places))
	for i, place := range places {
		r.Skip(place.start - r.Offset())
		links[i] = r.link(place, nil)
	}
	return links, r.Err()
}

// link has nested, unless that is nil, read each graph in the node's attributes.
func (r *reader) link(message field, nested func(graph field)) *link {
	l := new(link)
	name := func(f field) string {
		r.hold(f.end - f.start)
		return r.name(f)
	}
	for f := range r.fields(message) {
		switch {
		case f.number == nodeInput && len(l.inputs) < maxLinkInputs:
			l.inputs = append(l.inputs, name(f))
		case f.number == nodeOutput && l.output == "":
			l.output = name(f)
		case f.number == nodeOpType:
			l.opType = name(f)
		case f.number == nodeAttribute && len(l.integers) < maxLinkAttributes:
			r.linkAttribute(l, f, nested)
		case f.number == nodeName && nested != nil:
			l.name = name(f)
		case f.number == nodeProperty && nested != nil:
			l.scopes = cmp.Or(l.scopes, r.scopes(f))
		}
	}
	return l
}

// scopes returns "" for any other property, such as a long stack trace, without reading it.
func (r *reader) scopes(property field) (scopes string) {
	isScopes := false
	for f := range r.fields(property) {
		if f.number == entryKey {
			isScopes = r.name(f) == scopesKey
		} else if f.number == entryValue && isScopes {
			scopes = r.text(f)
		}
	}
	return scopes
}

func (r *reader) linkAttribute(l *link, message field, nested func(graph field)) {
	var name string
	var value int64
	for f := range r.fields(message) {
		switch f.number {
		case attributeName:
			r.hold(f.end - f.start)
			name = r.name(f)
		case attributeInt:
			value = int64(f.bits)
		case attributeGraph, attributeGraphs:
			if nested != nil {
				nested(f)
			}
		}
	}
	if l.integers == nil {
		l.integers = map[string]int64{}
	}
	l.integers[name] = value
}
