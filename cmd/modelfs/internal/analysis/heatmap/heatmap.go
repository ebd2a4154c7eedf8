// Package heatmap lays out a figure for each tensor by layer and role, and draws that on a terminal
// or as a picture.
package heatmap

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"modelfs/internal/text"
)

// An Entry is a tensor's error: 0 if it is the same, and +Inf if it differs beyond measure.
type Entry struct {
	Name  string
	Error float64
	// Model tells apart the tensors of several models. It is empty if there is one.
	Model string
}

// A Measure names the figure, for a terminal and for a picture.
type Measure struct{ Short, Long string }

const (
	// absent marks a cell that no tensor falls in. Any error is greater.
	absent = -1.0

	maxRoleLen = 40
)

// A grid has a row for each role and a column for each layer, or for each run of layers if they
// are too many. A cell holds the largest error that falls in it.
type grid struct {
	roles   []string
	columns []string
	cells   [][]float64
	// omitted counts the roles that did not fit, which are those with the least error.
	omitted int
	// least and most bound the errors that are neither 0 nor infinite. most is 0 if there are none.
	least, most float64
}

// HasLayers reports whether the names tell of several layers, without which a map says little.
func HasLayers(entries []Entry) bool {
	first := noLayer
	return slices.ContainsFunc(entries, func(e Entry) bool {
		layer := placeOf(e.Name).Layer
		if first == noLayer {
			first = layer
		}
		return layer != noLayer && layer != first
	})
}

// A role is a row in the making.
type role struct {
	model, label string
	// outside is 1 if its first tensor is in no layer, and else 0.
	outside int
	worst   float64
	byLayer map[int]float64
}

// rolesOf returns the roles by model and name, with those outside the layers last.
func rolesOf(entries []Entry) []*role {
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name
	}
	var roles []*role
	byLabel := map[[2]string]*role{}
	for i, p := range Places(names) {
		label := p.Role
		key := [2]string{entries[i].Model, label}
		r := byLabel[key]
		if r == nil {
			r = &role{model: entries[i].Model, label: label, byLayer: map[int]float64{}}
			byLabel[key] = r
			if p.Layer == noLayer {
				r.outside = 1
			}
			roles = append(roles, r)
		}
		r.worst = max(r.worst, entries[i].Error)
		r.byLayer[p.Layer] = max(r.byLayer[p.Layer], entries[i].Error)
	}
	slices.SortFunc(roles, func(a, b *role) int {
		return cmp.Or(text.CompareNatural(a.model, b.model), a.outside-b.outside, text.CompareNatural(a.label, b.label))
	})
	return roles
}

// worstRoles returns the limit roles with the largest errors, in their order.
func worstRoles(roles []*role, limit int) []*role {
	ranked := slices.Clone(roles)
	slices.SortStableFunc(ranked, func(a, b *role) int { return cmp.Compare(b.worst, a.worst) })
	ranked = ranked[:min(limit, len(ranked))]
	return slices.DeleteFunc(roles, func(r *role) bool { return !slices.Contains(ranked, r) })
}

// columnsOf gives the layers at most limit columns, each labelled by its first layer.
// What is in no layer has the last column.
func columnsOf(roles []*role, limit int) (labels []string, columnOf map[int]int) {
	columnOf = map[int]int{}
	for _, r := range roles {
		for layer := range r.byLayer {
			columnOf[layer] = 0
		}
	}
	layers := slices.DeleteFunc(slices.Sorted(maps.Keys(columnOf)), func(layer int) bool { return layer == noLayer })
	perColumn := 1 + max(len(layers)-1, 0)/max(limit-1, 1)
	for run := range slices.Chunk(layers, perColumn) {
		for _, layer := range run {
			columnOf[layer] = len(labels)
		}
		labels = append(labels, strconv.Itoa(run[0]))
	}
	if len(layers) < len(columnOf) {
		columnOf[noLayer] = len(labels)
		labels = append(labels, "-")
	}
	return labels, columnOf
}

func newGrid(entries []Entry, maxRows, maxColumns int) *grid {
	roles := rolesOf(entries)
	g := &grid{omitted: max(len(roles)-maxRows, 0), least: math.Inf(1)}
	roles = worstRoles(roles, maxRows)
	var columnOf map[int]int
	g.columns, columnOf = columnsOf(roles, maxColumns)
	for _, r := range roles {
		row := slices.Repeat([]float64{absent}, len(g.columns))
		for layer, e := range r.byLayer {
			row[columnOf[layer]] = max(row[columnOf[layer]], e)
		}
		for _, e := range row {
			if e > 0 && !math.IsInf(e, 1) {
				g.least, g.most = min(g.least, e), max(g.most, e)
			}
		}
		label := shortenFront(text.Printable(r.label))
		if r.model != "" {
			label = text.Shorten(text.Printable(r.model), maxRoleLen) + ": " + label
		}
		g.roles = append(g.roles, label)
		g.cells = append(g.cells, row)
	}
	return g
}

// shortenFront keeps the end of a label, where roles differ.
func shortenFront(label string) string {
	if runes := []rune(label); len(runes) > maxRoleLen {
		return "…" + string(runes[len(runes)-maxRoleLen+1:])
	}
	return label
}

// heat places an error between 0 and 1, on a logarithmic scale.
func (g *grid) heat(e float64) float64 {
	span := math.Log(g.most) - math.Log(g.least)
	if span == 0 {
		return 1
	}
	return (math.Log(e) - math.Log(g.least)) / span
}

// errorAt is the inverse of heat, as a label.
func (g *grid) errorAt(heat float64) string {
	return strconv.FormatFloat(math.Pow(g.least, 1-heat)*math.Pow(g.most, heat), 'g', 3, 64)
}

func (g *grid) has(e float64) bool {
	return slices.ContainsFunc(g.cells, func(row []float64) bool { return slices.Contains(row, e) })
}

// beyondMeasure explains the mark of an infinite error.
const beyondMeasure = "no figure: NaN, zeros in A, unpaired or undecodable"
