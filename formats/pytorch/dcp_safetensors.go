package pytorch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"

	"modelfs/formats/internal/mosaic"
	"modelfs/formats/safetensors"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/parallel"
)

// DCP's HuggingFaceStorageWriter leaves safetensors files for each rank, and no index. A piece
// has its offsets, but a tensor's shape is only how far its pieces reach.

const (
	offsetsKey    = "DCP_SHARDING_INFO"
	dcpVersionKey = "DCP_VERSION"
)

// A pieceFile is a safetensors file of pieces.
type pieceFile struct {
	*tensor.Container
	places map[string]struct {
		Offsets []int64 `json:"saved_offsets"`
	}
}

func readPieceFile(in source.Input) (*pieceFile, error) {
	c, err := safetensors.Parse(in)
	if err != nil {
		return nil, err
	}
	file := &pieceFile{Container: c}
	if err := json.Unmarshal([]byte(c.Metadata.Text(offsetsKey)), &file.places); err != nil {
		return nil, fmt.Errorf("its metadata has no sound %s to say where its pieces belong", offsetsKey)
	}
	for _, t := range c.Tensors {
		offsets := file.offsetsOf(t)
		if _, err := tensor.CheckShape(offsets); err != nil || len(offsets) != len(t.Shape) {
			return nil, fmt.Errorf("%s does not say where tensor %.100q belongs", offsetsKey, t.Name)
		}
	}
	return file, nil
}

func (f *pieceFile) offsetsOf(t *tensor.Tensor) []int64 { return f.places[t.Name].Offsets }

func readDCPSafetensors(f folder, evidence Evidence) (*tensor.Container, error) {
	names, err := source.Names(f.named.Siblings)
	if err != nil {
		return nil, err
	}
	names = RankFiles(f.named.Name, names)
	ranks, absent, err := checkSafetensorsNames(names, evidence.Ranks)
	if err != nil {
		return nil, err
	}
	f.count = len(names)
	files := make([]*pieceFile, len(names))
	err = parallel.Each(len(names), parallelFiles, func(i int) error {
		return f.parse(names[i], func(in source.Input) (err error) {
			files[i], err = readPieceFile(in)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: safetensors.Name, Metadata: files[0].Metadata.Clone()}
	c.Metadata.Delete(offsetsKey)
	c.Metadata.Delete(dcpVersionKey)
	var all byName[placed]
	for i, file := range files {
		for _, t := range file.Tensors {
			all.add(t.Name, placed{t, file.offsetsOf(t), names[i]})
		}
		for _, oddity := range file.Oddities {
			c.Oddities = append(c.Oddities, names[i]+": "+oddity)
		}
	}
	for _, name := range all.names {
		t, err := joinByReach(name, all.of[name])
		if errors.As(err, new(mosaic.GapError)) && absent != "" {
			err = fmt.Errorf("%w: %w", err, missingError(absent))
		}
		if err != nil {
			return nil, inTensor(name, err)
		}
		c.Tensors = append(c.Tensors, t)
	}
	if evidence.Ranks == 0 {
		err = checkAgainstConfig(c.Tensors, cmp.Or(evidence.Config, f.named.Siblings))
	}
	if err != nil && !source.IsTransient(err) {
		err = fmt.Errorf("the files do not say whether shard-%05d-* and later ones are lost, and %w; "+
			"if %d ranks wrote them, add --ranks %[3]d", ranks+1, err, ranks)
	}
	if err != nil {
		return nil, err
	}
	return tensor.NewContainer(c)
}

// checkSafetensorsNames looks for the missing files that names alone can show. A rank writes only
// the files for which it has pieces, so it also returns the first that may or may not be missed.
// stated is the number of ranks, or 0 if that is unknown.
func checkSafetensorsNames(names []string, stated int) (ranks int, absent string, err error) {
	name := func(rank, part, parts int) string {
		return fmt.Sprintf("shard-%05d-model-%05d-of-%05d.safetensors", rank, part, parts)
	}
	var parts int
	hasRank, hasPart := map[int]bool{}, map[int]bool{}
	for _, file := range names {
		numbers := safetensorsName().FindStringSubmatch(file)
		rank, _ := strconv.Atoi(numbers[1])
		part, _ := strconv.Atoi(numbers[2])
		count, _ := strconv.Atoi(numbers[3])
		if parts != 0 && count != parts {
			return 0, "", fmt.Errorf("%s and %s are of different saves", names[0], file)
		}
		if stated != 0 && rank > stated {
			return 0, "", fmt.Errorf("%s is no part of a save by %d ranks; move it away", file, stated)
		}
		ranks, parts = max(ranks, rank), count
		hasRank[rank], hasPart[part] = true, true
	}
	if parts == 0 { // the folder cannot be listed, or the names count no parts
		return 0, "", errors.New("the files of its ranks cannot be found")
	}
	ranks = max(ranks, stated)
	for rank := 1; rank <= ranks; rank++ {
		for part := 1; part <= parts && (absent == "" || rank == 1 || part == 1); part++ {
			file := name(rank, part, parts)
			if !hasRank[rank] || !hasPart[part] {
				return 0, "", missingError(file)
			}
			if _, found := slices.BinarySearch(names, file); !found && absent == "" {
				absent = file
			}
		}
	}
	return ranks, absent, nil
}

// A placed tensor is a piece of another.
type placed struct {
	*tensor.Tensor
	offsets []int64
	file    string
}

// joinByReach joins pieces into the smallest tensor that holds them.
func joinByReach(name string, all []placed) (*tensor.Tensor, error) {
	first := all[0]
	shape := make([]int64, len(first.Shape))
	var pieces []mosaic.Piece
	for _, t := range all {
		data, err := t.Data()
		if err != nil || data.Type.BlockLen > 1 {
			return nil, fmt.Errorf("modelfs cannot join pieces of the type %.40q", t.DType)
		}
		if t.DType != first.DType || len(t.Shape) != len(shape) {
			return nil, errDifferent(first.file, t.file)
		}
		for axis := range shape {
			shape[axis] = max(shape[axis], t.offsets[axis]+t.Shape[axis])
		}
		pieces = append(pieces, mosaic.Piece{Offsets: t.offsets, Sizes: t.Shape, Values: data.Blob, File: t.file})
	}
	data, _ := first.Data()
	return joined(name, data.Type, shape, pieces)
}
