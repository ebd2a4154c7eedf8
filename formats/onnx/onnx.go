// Package onnx reads the initializers and constants of an ONNX model, with their external data.
//
// Opening walks the protobuf and notes where data lies without reading it. Fields may come in any
// order, so a model is first parsed into the few messages that matter, and then named. Tensors are
// returned as they are stored. Codes know, as their [Quantization], how the graph scales them.
package onnx

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/naming"
	"modelfs/formats/internal/scan"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	// Name is the [tensor.Container.Format] of an ONNX model.
	Name = "onnx"
	// Extension is all that tells an ONNX file.
	Extension = ".onnx"
)

// Sniff reports whether a file is named as an ONNX model, which has no magic number, and is nothing else.
func Sniff(in source.Input, head []byte) (bool, error) {
	named := strings.EqualFold(path.Ext(in.Name), Extension)
	return named && diagnose.Foreign(head) == nil && !diagnose.IsText(head), nil
}

// Parse reads the tensors of an ONNX model's graph.
func Parse(in source.Input) (*tensor.Container, error) {
	r := &reader{Cursor: scan.NewCursor(in.Blob, 0), file: in.Blob}
	const versionTag = "\x08" // which writers put first
	startsRight := diagnose.HasAt(r.Peek(1), 0, versionTag)
	c := contents{
		Container: tensor.Container{Format: Name, Siblings: in.Siblings},
		names:     naming.Space{},
		keys:      naming.Space{},
		file:      in.Blob,
	}
	top := r.model(&c)
	switch err := r.Err(); {
	case source.IsTransient(err):
		return nil, err
	case !startsRight && top == nil:
		return nil, errors.New("it is not an ONNX model: it has neither an IR version nor a graph")
	case err != nil:
		return nil, err
	case top == nil:
		return nil, errors.New("it has no graph, so it is truncated or not an ONNX model")
	}
	if version, ok := c.Metadata.Get("ir_version").Int(); ok {
		c.Version = int(version)
	}
	if top.name != "" {
		c.addValue("graph.name", meta.Of(top.name))
	}
	c.addGraph("", top, nil)
	if c.err != nil {
		return nil, c.err
	}
	if diagnose.IsMost(r.unshownBytes, in.Size()+c.externalBytes) {
		return nil, diagnose.ErrMost(r.unshownBytes,
			"are in the attributes of operators, in functions or in training information, which modelfs does not show")
	}
	return tensor.NewContainer(c.Container)
}

// contents is a container under construction. The first failure sticks.
type contents struct {
	tensor.Container
	file          blob.Blob
	names, keys   naming.Space
	nameBytes     int
	externalBytes int64
	err           error
}

// join returns a name under a prefix, which nested graphs can make far longer than the file.
func (c *contents) join(prefix, name string) string {
	c.nameBytes += len(prefix) + len(name)
	if c.nameBytes > maxNamesBytes && c.err == nil {
		c.err = fmt.Errorf("the names are longer together than the limit of %d MiB", maxNamesBytes>>20)
	}
	if c.err != nil {
		return ""
	}
	return prefix + name
}

func (c *contents) addValue(key string, value meta.Value) { c.Metadata.Set(c.keys.Claim(key), value) }

func (c *contents) addGraph(prefix string, g *graph, outer *scope) {
	constants := &scope{outer: outer, tensors: map[string]*tensor.Tensor{}}
	for _, t := range g.initializers {
		constants.tensors[t.name] = c.addTensor(c.join(prefix, t.name), t)
	}
	for _, s := range g.sparse {
		c.addSparse(c.join(prefix, s.values.name), s)
	}
	for _, n := range g.nodes {
		for _, a := range n.attributes {
			if n.isConstant() {
				constants.tensors[n.output] = c.addConstant(c.join(prefix, n.output), a)
			}
			if a.graph != nil {
				c.addGraph(c.join(prefix, n.label()+"."+a.name+"."), a.graph, constants)
			}
			for i := 0; i < len(a.graphs) && c.err == nil; i++ {
				c.addGraph(c.join(prefix, n.label()+"."+a.name+"."+strconv.Itoa(i)+"."), a.graphs[i], constants)
			}
			if c.err != nil {
				return
			}
		}
	}
	if g.isQuantized && c.err == nil {
		c.err = markCodes(c.file, g, constants)
	}
}

// addConstant, like addTensor, returns nil unless the result is one tensor.
func (c *contents) addConstant(name string, a *attribute) *tensor.Tensor {
	switch {
	case a.name == "value" && a.tensor != nil:
		return c.addTensor(name, a.tensor)
	case a.name == "sparse_value" && a.sparse != nil:
		c.addSparse(name, a.sparse)
	case a.name == "value_string":
		c.addValue(name, meta.Of(a.text))
	default:
		if t := a.listedValues(); t != nil {
			return c.addTensor(name, t)
		}
	}
	return nil
}

func (c *contents) addSparse(name string, s *sparseTensor) {
	c.addTensor(name+".values", &s.values)
	c.addTensor(name+".indices", &s.indices)
	c.addValue(name+".dims", meta.SliceOf(s.dims))
}

func (c *contents) addTensor(name string, p *tensorProto) *tensor.Tensor {
	switch {
	case c.err != nil:
	case p.dataType == typeString:
		c.addValue(name, meta.SliceOf(p.strings))
	default:
		t, err := p.tensor(c.names.Claim(name), c.Siblings)
		if err != nil {
			c.err = fmt.Errorf("tensor %.100q: %w", name, err)
			return nil
		}
		if p.external {
			c.externalBytes += t.Raw.Size()
		}
		c.Tensors = append(c.Tensors, t)
		return t
	}
	return nil
}
