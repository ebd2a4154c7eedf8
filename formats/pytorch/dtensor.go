package pytorch

import (
	"errors"
	"fmt"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/mosaic"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/tensor"
	"modelfs/internal/whole"
)

// maxBoxes bounds the separate boxes that one rank has of a tensor.
const maxBoxes = 1 << 12

var errSpec = errors.New("the description of how it is spread over the ranks is damaged, or of an unknown form")

// distributed is a leaf for a DTensor or a ShardedTensor.
type distributed struct {
	class string
	// args are the class, dtype and shape of the whole, and more.
	args  tuple
	state any
}

// distributedOf returns nil for any other object.
func distributedOf(o *pickle.Object) *distributed {
	function, args := callOf(o)
	if function != rebuildFromTypeV2 || args.at(0) != pickle.Global(rebuildWrapper) {
		return nil
	}
	class, _ := args.at(1).(pickle.Global)
	if name := lastName(class); name == "DTensor" || name == "ShardedTensor" {
		return &distributed{name, tupleOf(args.at(2)), args.at(3)}
	}
	return nil
}

// A spread is what one rank has of a tensor.
type spread struct {
	typ    *codec.Type
	shape  []int64
	pieces []mosaic.Piece
	// locals are the values that the pieces are cut from.
	locals []blob.Blob
	// coordinate is the rank's place in a DTensor's mesh.
	coordinate []int64
}

// standIn returns an empty tensor, under which [contents.spreads] has the pieces.
func (c *contents) standIn(d *distributed) (*tensor.Tensor, error) {
	typ, err := pieceType(d.args.at(1))
	if err != nil {
		return nil, err
	}
	shape, ok := dimensions(d.args.at(2))
	if _, err := tensor.CheckShape(shape); !ok || err != nil {
		return nil, errSpec
	}
	s := &spread{typ: typ, shape: shape}
	if d.class == "DTensor" {
		err = c.addDTensor(s, d.state)
	} else {
		err = c.addShards(s, tupleOf(tupleOf(d.state).at(0)))
	}
	t := new(tensor.Tensor)
	if c.spreads == nil {
		c.spreads = map[*tensor.Tensor]*spread{}
	}
	c.spreads[t] = s
	return t, err
}

// addLocal returns the values of a tensor that holds pieces of s, and must have that shape.
func (c *contents) addLocal(s *spread, value any, shape []int64) (blob.Blob, error) {
	if inner, ok := unwrapped(value); ok {
		value = inner
	}
	if !isTensor(value) {
		return nil, errors.New("its piece is no plain tensor")
	}
	t, err := c.tensorOf(value)
	if err != nil {
		return nil, err
	}
	data, err := t.Data()
	if err != nil {
		return nil, err
	}
	s.locals = append(s.locals, data.Blob)
	return data.Blob, checkPiece(t, s.typ, shape)
}

// addShards takes the local shards of a ShardedTensor, each of which says where it belongs.
func (c *contents) addShards(s *spread, shards tuple) error {
	for _, shard := range shards {
		place := attribute(shard, "metadata")
		offsets, hasOffsets := dimensions(attribute(place, "shard_offsets"))
		sizes, hasSizes := dimensions(attribute(place, "shard_sizes"))
		if !hasOffsets || !hasSizes {
			return errSpec
		}
		values, err := c.addLocal(s, attribute(shard, "tensor"), sizes)
		if err != nil {
			return err
		}
		s.pieces = append(s.pieces, mosaic.Piece{Offsets: offsets, Sizes: sizes, Values: values})
	}
	return c.countPieces(len(shards))
}

// countPieces holds a file's pieces to its size, since one list or spec may serve many tensors.
func (c *contents) countPieces(more int) error {
	c.pieces += int64(more)
	if c.pieces > tensor.MaxTensors || c.pieces*bytesPerTensor > c.fileBytes+freeLeafBytes {
		return fmt.Errorf("the file has more pieces than the limit of %d, or of one for every %d bytes",
			tensor.MaxTensors, bytesPerTensor)
	}
	return nil
}

func (c *contents) addDTensor(s *spread, state any) error {
	spec := stateField(state, "_spec")
	mesh, placements := c.meshOf(attribute(spec, "mesh")), tupleOf(attribute(spec, "placements"))
	if len(mesh.shape) == 0 || len(mesh.shape) != len(placements) || !splitsInMeshOrder(spec) {
		return errSpec
	}
	if !mesh.hasRank {
		return nil
	}
	s.coordinate = mesh.coordinate
	held, err := heldIndexes(s.shape, mesh.shape, mesh.coordinate, placements)
	if err != nil {
		return err
	}
	local := mosaic.Piece{Offsets: make([]int64, len(held))}
	for _, along := range held {
		local.Sizes = append(local.Sizes, along.count())
	}
	if slices.Contains(local.Sizes, 0) { // such a tensor may have any empty shape
		return nil
	}
	local.Values, err = c.addLocal(s, stateField(state, "_local_tensor"), local.Sizes)
	if err != nil {
		return err
	}
	s.pieces = []mosaic.Piece{local}
	for axis, along := range held {
		if len(along) == 1 && len(s.pieces) == 1 { // as nearly always, nothing is cut
			s.pieces[0].Offsets[axis] = along[0].start
			continue
		}
		if len(s.pieces)*len(along) > maxBoxes {
			return errBoxes
		}
		s.pieces = along.place(axis, s.pieces)
	}
	return c.countPieces(len(s.pieces))
}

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
