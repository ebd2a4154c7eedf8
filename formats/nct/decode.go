package nct

import (
	"encoding/binary"
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/vector"
)

const (
	// tileLen is how many values get their residuals while they are in the first-level cache.
	tileLen = 4096
	// bytesPerCall is about how much can be copied in the time of one more read of a file.
	bytesPerCall = 4096
)

// vectors decodes a tensor. Its flat values are cut into vectors of dim, each stored as the index
// of a centroid; as far as there are residuals, each value is corrected by its own times scale.
type vectors struct {
	name                         string
	indices, residuals, codebook blob.Blob // residuals may be nil
	centroids, dim               int64
	scale                        [1]float32
}

func (v *vectors) fill(dst []byte, first int64, in *blob.Loans) error {
	values := codec.Floats(dst)
	end := first + int64(len(values))
	count := (end-1)/v.dim - first/v.dim + 1
	indices, err := in.Get(v.indices, first/v.dim*2, int(2*count))
	if err != nil {
		return err
	}
	table, err := v.table(in, count)
	if err != nil {
		return err
	}
	var residuals []byte
	if v.residuals != nil && first < v.residuals.Size() {
		residuals, err = in.Get(v.residuals, first, int(min(end, v.residuals.Size())-first))
		if err != nil {
			return err
		}
	}
	for skip := first % v.dim; len(values) > 0; skip = 0 {
		var taken, n int
		whole := min(int64(len(values)), tileLen) / v.dim
		if skip == 0 && table != nil && whole > 0 {
			taken = vector.Gather(values, table, indices[:2*whole], int(v.dim))
			n = taken * int(v.dim)
		}
		if taken == 0 { // part of a vector, no table, or an index to complain about
			taken, n = 1, int(min(v.dim-skip, int64(len(values))))
			if err := v.copyCentroid(values[:n], table, binary.LittleEndian.Uint16(indices), skip); err != nil {
				return err
			}
		}
		corrected := min(n, len(residuals))
		vector.AddScaled(values[:corrected], residuals, v.scale[0])
		values = values[n:]
		indices = indices[2*taken:]
		residuals = residuals[corrected:]
	}
	return nil
}

// table returns all the centroids that an index can name, or nil if they are not mapped and reading
// so many vectors one by one is cheaper than reading them all.
func (v *vectors) table(in *blob.Loans, vectors int64) ([]float32, error) {
	size := 4 * v.dim * min(v.centroids, 1<<16)
	if size > vectors*bytesPerCall {
		return codec.Floats(in.InPlace(v.codebook, 0, int(size))), nil
	}
	table, err := in.Get(v.codebook, 0, int(size))
	return codec.Floats(table), err
}

// copyCentroid copies values of one centroid, after the first skip.
func (v *vectors) copyCentroid(dst, table []float32, index uint16, skip int64) error {
	if int64(index) >= v.centroids {
		return fmt.Errorf("tensor %q is damaged: it has index %d, but its codebook has only %d centroids",
			v.name, index, v.centroids)
	}
	at := int64(index)*v.dim + skip
	if table == nil {
		return blob.Fill(v.codebook, codec.Bytes(dst), 4*at)
	}
	copy(dst, table[at:])
	return nil
}
