package heatmap

import (
	"strconv"
	"strings"
)

// noLayer is the layer of a tensor whose name has no number.
const noLayer = -1

// A Place is where a name puts its tensor: blk.3.ffn_up.weight is in stack blk, layer 3, role ffn_up.
type Place struct {
	Stack, Role string
	Layer       int
}

// Places returns the places of a model's tensors. If it has several stacks, a role includes its stack.
func Places(names []string) []Place {
	places, stacks := make([]Place, len(names)), map[string]bool{}
	for i, name := range names {
		places[i] = placeOf(name)
		if places[i].Layer != noLayer {
			stacks[places[i].Stack] = true
		}
	}
	for i, p := range places {
		if len(stacks) > 1 || p.Role == "" {
			places[i].Role = strings.Trim(p.Stack+"."+p.Role, ".")
		}
	}
	return places
}

// LayerName returns a name such as blk.3, or - outside the layers.
func (p Place) LayerName() string {
	if p.Layer == noLayer {
		return "-"
	}
	return strings.TrimPrefix(p.Stack+"."+strconv.Itoa(p.Layer), ".")
}

// placeOf takes the first number in a name for the layer. Later ones, such as an expert's, become *.
func placeOf(name string) Place {
	parts := strings.FieldsFunc(strings.TrimSuffix(name, ".weight"), func(r rune) bool { return r == '.' || r == '/' })
	p, roleStart := Place{Layer: noLayer}, 0
	for i, part := range parts {
		if strings.Trim(part, "0123456789") != "" {
			continue
		}
		if n, err := strconv.Atoi(part); err == nil && p.Layer == noLayer {
			p.Stack, p.Layer, roleStart = strings.Join(parts[:i], "."), n, i+1
		}
		parts[i] = "*"
	}
	p.Role = strings.Join(parts[roleStart:], ".")
	return p
}
