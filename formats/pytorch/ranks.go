package pytorch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"modelfs/formats/blob"
	"modelfs/formats/internal/mosaic"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/parallel"
)

// FSDP trainers call torch.save on each rank. A DTensor or ShardedTensor in such a file says which
// pieces it holds. Anything else may be the same on all ranks or each one's own; only comparing tells.

// byName collects values under names, which stay in the order of their first use.
type byName[T any] struct {
	names []string
	of    map[string][]T
}

func (b *byName[T]) add(name string, value T) {
	if b.of == nil {
		b.of = map[string][]T{}
	}
	earlier := b.of[name]
	if earlier == nil {
		b.names = append(b.names, name)
	}
	b.of[name] = append(earlier, value)
}

// A share is what one rank's file has under a name: a spread, or else a plain tensor.
type share struct {
	rank int
	file string
	*spread
	plain *tensor.Tensor
}

func rankSuffix(rank int) string { return ".rank_" + strconv.Itoa(rank) }

func readRankFiles(f folder, s series) (*tensor.Container, error) {
	f.count = s.ranks
	files := make([]*contents, s.ranks)
	err := parallel.Each(s.ranks, parallelFiles, func(rank int) error {
		return f.parse(s.name(rank), func(in source.Input) error {
			c, err := options{file: in.Name, keepsPieces: true}.read(in.Blob)
			if err == nil { // the rest refers to the pickle
				files[rank] = &contents{Container: c.Container, spreads: c.spreads}
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	var all byName[share]
	var rest tensor.Container
	for rank, file := range files {
		name := s.name(rank)
		for _, t := range file.Tensors {
			all.add(t.Name, share{rank, name, file.spreads[t], t})
		}
		for _, oddity := range file.Oddities {
			rest.Oddities = append(rest.Oddities, name+": "+oddity)
		}
		if err := addRankMetadata(&rest.Metadata, file.Metadata, rank); err != nil {
			return nil, inFile(name, err)
		}
	}
	parts := make([]tensor.Container, len(all.names))
	err = parallel.Each(len(parts), parallelFiles, func(i int) (err error) {
		name := all.names[i]
		parts[i], err = joinShares(name, all.of[name])
		return inTensor(name, err)
	})
	if err != nil {
		return nil, err
	}
	return merged(append(parts, rest))
}

// addRankMetadata gives a key the first rank's value, and puts each that differs under its rank.
func addRankMetadata(to *meta.Map, own meta.Map, rank int) error {
	for key, value := range own.All() {
		first, isKnown := to.Lookup(key)
		if !isKnown {
			to.Set(key, value)
			continue
		}
		same, err := meta.Equal(first, value)
		if err != nil {
			return err
		}
		if !same {
			to.Set(key+rankSuffix(rank), value)
		}
	}
	if to.Len() > tensor.MaxKeys {
		return fmt.Errorf("the ranks have more metadata keys than the limit of %d", tensor.MaxKeys)
	}
	return nil
}

func errDifferent(file, other string) error {
	return fmt.Errorf("it has one type or shape in %s and another in %s; the files are of different saves", file, other)
}

func joinShares(name string, shares []share) (c tensor.Container, err error) {
	first := shares[0]
	for _, s := range shares[1:] {
		if (s.spread == nil) != (first.spread == nil) ||
			s.spread != nil && (s.typ != first.typ || !slices.Equal(s.shape, first.shape)) {
			return c, errDifferent(first.file, s.file)
		}
	}
	if first.spread == nil {
		c.Tensors, err = plainShares(name, shares)
		return c, err
	}
	var pieces []mosaic.Piece
	var twins error
	holders := make(map[string]share, len(shares))
	for _, s := range shares {
		boxes := s.boxes()
		holder, isReplica := holders[boxes]
		if !isReplica || len(s.pieces) == 0 {
			holders[boxes] = s
			for _, piece := range s.pieces {
				piece.File = s.file
				pieces = append(pieces, piece)
			}
			continue
		}
		same, err := sameTensors(holder.locals, s.locals)
		switch inOnePlace := slices.Equal(holder.coordinate, s.coordinate); {
		case err != nil:
			return c, err
		case same && inOnePlace:
			twins = cmp.Or(twins, fmt.Errorf("%s has the same piece as %s", s.file, holder.file))
		case inOnePlace:
			return c, fmt.Errorf("its pieces in %s and %s overlap, with different values", holder.file, s.file)
		case !same && c.Oddities == nil:
			c.Oddities = []string{fmt.Sprintf("the replicas of tensor %.100q in %s and %s differ; the first is shown",
				name, holder.file, s.file)}
		}
	}
	t, err := joined(name, first.typ, first.shape, pieces)
	if errors.As(err, new(mosaic.GapError)) && twins != nil {
		err = fmt.Errorf("%w, and %w", err, twins)
	}
	c.Tensors = []*tensor.Tensor{t}
	return c, err
}

// boxes is equal for two ranks that hold the same part of a tensor.
func (s *spread) boxes() string {
	var key []byte
	for _, piece := range s.pieces {
		for _, number := range slices.Concat(piece.Offsets, piece.Sizes) {
			key = binary.AppendUvarint(key, uint64(number))
		}
	}
	return string(key)
}

// plainShares returns one tensor if all ranks agree on it, and otherwise each rank's under a name of its own.
func plainShares(name string, shares []share) (tensors []*tensor.Tensor, _ error) {
	first := []*tensor.Tensor{shares[0].plain}
	for _, other := range shares[1:] {
		same, err := sameTensors(first, []*tensor.Tensor{other.plain})
		if err != nil {
			return nil, err
		}
		if !same {
			for _, s := range shares {
				tensors = append(tensors, s.plain.Renamed(name+rankSuffix(s.rank)))
			}
			return tensors, nil
		}
	}
	return first, nil
}

// sameTensors reads only where the files' CRCs do not settle it, and only up to the first difference.
func sameTensors(these, those []*tensor.Tensor) (bool, error) {
	if len(these) != len(those) {
		return false, nil
	}
	for i, a := range these {
		b := those[i]
		if a.DType != b.DType || a.Layout != b.Layout || !slices.Equal(a.Shape, b.Shape) {
			return false, nil
		}
		if blob.SameCRC(a.Raw, b.Raw) {
			continue
		}
		if same, err := blob.Equal(a.Raw, b.Raw); !same {
			return false, err
		}
	}
	return true, nil
}
