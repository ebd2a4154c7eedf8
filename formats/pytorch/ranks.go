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
	"modelfs/formats/internal/pickle"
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
	name, file string
	rank       int
	*spread
	plain *tensor.Tensor
}

func rankSuffix(rank int) string { return ".rank_" + strconv.Itoa(rank) }

// A rankFile is what is kept of one: its shares, and a container with all but its tensors.
type rankFile struct {
	tensor.Container
	shares []share
}

func readRankFile(in source.Input, rank int, arena *pickle.Arena) (*rankFile, error) {
	defer arena.Reset()
	c, err := options{file: in.Name, keepsPieces: true, arena: arena}.read(in.Blob)
	if err != nil {
		return nil, err
	}
	file := &rankFile{c.Container, make([]share, len(c.Tensors))}
	for i, t := range c.Tensors {
		file.shares[i] = share{name: t.Name, rank: rank, file: in.Name, spread: c.spreads[t]}
		if file.shares[i].spread == nil {
			file.shares[i].plain = t
		}
	}
	file.Tensors = nil
	return file, nil
}

func readRankFiles(f folder, s series) (*tensor.Container, error) {
	f.count = s.ranks
	files := make([]*rankFile, s.ranks)
	arenas := make(chan *pickle.Arena, parallelFiles)
	for range parallelFiles {
		arenas <- new(pickle.Arena)
	}
	err := parallel.Each(s.ranks, parallelFiles, func(rank int) error {
		arena := <-arenas
		defer func() { arenas <- arena }()
		return f.parse(s.name(rank), func(in source.Input) (err error) {
			files[rank], err = readRankFile(in, rank, arena)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	var all byName[*share]
	var rest tensor.Container
	for rank, file := range files {
		name := s.name(rank)
		for i := range file.shares {
			all.add(file.shares[i].name, &file.shares[i])
		}
		for _, oddity := range file.Oddities {
			rest.Oddities = append(rest.Oddities, name+": "+oddity)
		}
		if err := checkSameStep(files[0].Metadata, file.Metadata); err != nil {
			return nil, fmt.Errorf("%s and %s are of different saves: %w", s.name(0), name, err)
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

// checkSameStep compares how far two ranks had come, where they saved that at the top.
func checkSameStep(first, other meta.Map) error {
	for _, key := range []string{"step", "steps", "global_step", "global_steps", "iteration", "iter_num"} {
		want, hasWant := first.Get(key).Int()
		if got, hasGot := other.Get(key).Int(); hasWant && hasGot && got != want {
			return fmt.Errorf("%s is %d in one and %d in the other", key, want, got)
		}
	}
	return nil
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

func joinShares(name string, shares []*share) (c tensor.Container, err error) {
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
	pieces := make([]mosaic.Piece, 0, len(shares))
	var twins, conflict error
	holders := make(map[string]*share, len(shares))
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
		same, err := sameValues(holder.locals, s.locals)
		switch inOnePlace := slices.Equal(holder.coordinate, s.coordinate); {
		case err != nil:
			return c, err
		case same && inOnePlace:
			twins = cmp.Or(twins, fmt.Errorf("%s has the same piece as %s", s.file, holder.file))
		case inOnePlace:
			return c, fmt.Errorf("its pieces in %s and %s overlap, with different values", holder.file, s.file)
		case !same && conflict == nil:
			conflict = fmt.Errorf("its replicas in %s and %s differ, so the files are of different saves or the "+
				"ranks had drifted apart; --one-shard shows each, and --drop leaves it out", holder.file, s.file)
		}
	}
	t, err := joined(name, first.typ, first.shape, pieces)
	if errors.As(err, new(mosaic.GapError)) && twins != nil {
		err = fmt.Errorf("%w, and %w", err, twins)
	}
	if err == nil && conflict != nil { // the other tensors stay readable
		unreadable := blob.Deferred(t.Raw.Size(), func() (blob.Blob, error) { return nil, conflict })
		t = wholeTensor(name, first.typ, first.shape, unreadable)
	}
	c.Tensors = []*tensor.Tensor{t}
	return c, err
}

// boxes is equal for two ranks that hold the same part of a tensor.
func (s *spread) boxes() string {
	var key []byte
	for _, piece := range s.pieces {
		for _, numbers := range [][]int64{piece.Offsets, piece.Sizes} {
			for _, number := range numbers {
				key = binary.AppendUvarint(key, uint64(number))
			}
		}
	}
	return string(key)
}

// plainShares returns one tensor if all ranks agree on it, and otherwise each rank's under a name of its own.
func plainShares(name string, shares []*share) (tensors []*tensor.Tensor, _ error) {
	first := shares[0].plain
	for _, other := range shares[1:] {
		same, err := sameTensor(first, other.plain)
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
	return []*tensor.Tensor{first}, nil
}

func sameTensor(a, b *tensor.Tensor) (bool, error) {
	if a.DType != b.DType || a.Layout != b.Layout || !slices.Equal(a.Shape, b.Shape) {
		return false, nil
	}
	return sameValues([]blob.Blob{a.Raw}, []blob.Blob{b.Raw})
}

// sameValues reads only where the files' CRCs do not settle it, and only up to the first difference.
func sameValues(these, those []blob.Blob) (bool, error) {
	if len(these) != len(those) {
		return false, nil
	}
	for i, a := range these {
		if blob.SameCRC(a, those[i]) {
			continue
		}
		if same, err := blob.Equal(a, those[i]); !same {
			return false, err
		}
	}
	return true, nil
}
