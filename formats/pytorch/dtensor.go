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
