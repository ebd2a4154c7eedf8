package pytorch

import (
	"fmt"
	"slices"

	"modelfs/formats/internal/mosaic"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// This file works out which indexes of a tensor one rank of a device mesh holds.

// A deviceMesh is a grid of ranks, as one of them sees it.
type deviceMesh struct {
	pickled           any
	shape, coordinate []int64
	hasRank           bool
}

// meshOf remembers the last, which most tensors share.
func (c *contents) meshOf(pickled any) deviceMesh {
	if pickled != c.mesh.pickled {
		c.mesh = deviceMesh{pickled: pickled, shape: meshShapeOf(pickled)}
		c.mesh.coordinate, c.mesh.hasRank = dimensions(attribute(pickled, "_coordinate_on_dim"))
	}
	return c.mesh
}

// meshShapeOf returns nothing for what is no DeviceMesh.
func meshShapeOf(mesh any) (shape []int64) {
	if ranks, ok := viewOf(attribute(mesh, "mesh")); ok { // before PyTorch 2.10
		return ranks.shape
	}
	layout := attribute(mesh, "_layout")
	axes := tupleOf(attribute(layout, "axes"))
	if axes == nil {
		axes = tupleOf(attribute(layout, "shape"))
	}
	for _, axis := range axes[:min(len(axes), tensor.MaxRank)] {
		if flat := attribute(axis, "shape"); flat != nil {
			axis = flat
		}
		if _, isNumber := axis.(int64); isNumber {
			axis = &pickle.List{Items: []any{axis}}
		}
		factors, ok := dimensions(axis)
		size, err := tensor.CheckShape(factors)
		if !ok || err != nil {
			return nil
		}
		shape = append(shape, size)
	}
	return shape
}

// splitsInMeshOrder reports whether the placements alone tell the pieces, as they do unless a
// private option of PyTorch has set another order.
func splitsInMeshOrder(spec any) bool {
	if attribute(spec, "use_strided_shard_as_shard_order") == true {
		return true
	}
	entries := tupleOf(attribute(spec, "shard_order"))
	return len(entries) <= tensor.MaxRank && !slices.ContainsFunc(entries, func(entry any) bool {
		_, fields := callOf(entry)
		order, ok := dimensions(fields.at(1))
		return !ok || !slices.IsSorted(order)
	})
}

var errBoxes = fmt.Errorf("one rank has more than the limit of %d separate pieces of it", maxBoxes)

// heldIndexes returns, for each axis of a tensor, the indexes that a rank has. Each axis of the
// mesh in turn divides what the earlier ones have left.
func heldIndexes(shape, meshShape, coordinate []int64, placements tuple) ([]indexes, error) {
	held := make([]indexes, len(shape))
	for axis, length := range shape {
		held[axis] = indexes{{0, length}}
	}
	if len(coordinate) != len(meshShape) {
		return nil, errSpec
	}
	for i, placement := range placements {
		fields := tuple{attribute(placement, "dim"), attribute(placement, "split_factor")}
		axis, groups := fields.natural(0), fields.natural(1)
		switch class, _ := callOf(placement); lastName(class) {
		case "Replicate":
			continue
		case "Shard":
			groups = 1
		case "_StridedShard": // it takes its share of each of several groups
		default:
			return nil, fmt.Errorf("its placement is %.40q, so the ranks do not simply hold pieces of it; "+
				"redistribute it before saving", lastName(class))
		}
		if axis < 0 || axis >= int64(len(shape)) || groups < 1 || coordinate[i] >= meshShape[i] {
			return nil, errSpec
		}
		if groups*int64(len(held[axis])) > maxBoxes || groups > maxBoxes {
			return nil, errBoxes
		}
		if groups == 1 {
			held[axis] = held[axis].chunk(meshShape[i], coordinate[i])
			continue
		}
		var kept indexes
		for group := range groups {
			kept = append(kept, held[axis].chunk(groups, group).chunk(meshShape[i], coordinate[i])...)
		}
		held[axis] = kept
	}
	return held, nil
}

// indexes are some of those along an axis, in runs.
type indexes []stretch

func (x indexes) count() (total int64) {
	for _, run := range x {
		total += run.end - run.start
	}
	return total
}

// chunk returns one of n parts, as torch.chunk divides: the last ones may be shorter, or empty.
func (x indexes) chunk(n, i int64) (kept indexes) {
	size := whole.DivideUp(x.count(), n)
	from, to := i*size, (i+1)*size
	for _, run := range x {
		length := run.end - run.start
		if start, end := max(from, 0), min(to, length); start < end {
			kept = append(kept, stretch{run.start + start, run.start + end})
		}
		from, to = from-length, to-length
	}
	return kept
}

// place cuts pieces, whose entries along an axis are those of x, into one for each run.
func (x indexes) place(axis int, pieces []mosaic.Piece) (placed []mosaic.Piece) {
	for _, piece := range pieces {
		var at int64
		for _, run := range x {
			part := piece.Cut(axis, at, at+run.end-run.start)
			part.Offsets = slices.Clone(part.Offsets)
			part.Offsets[axis] = run.start
			placed = append(placed, part)
			at += part.Sizes[axis]
		}
	}
	return placed
}
