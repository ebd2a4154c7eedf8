package mosaic_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/internal/mosaic"
	"modelfs/internal/modeltest"
)

const elemBytes = 2

// elementsOf copies a box out of an array, one element at a time.
func elementsOf(array []byte, shape, offsets, sizes []int64) (box []byte) {
	if len(shape) == 0 {
		return array
	}
	entry := int64(len(array)) / shape[0]
	for i := offsets[0]; i < offsets[0]+sizes[0]; i++ {
		box = append(box, elementsOf(array[i*entry:][:entry], shape[1:], offsets[1:], sizes[1:])...)
	}
	return box
}

// randomPieces splits an array again and again, so that the edges of its pieces need not line up.
func randomPieces(random *rand.Rand) (array []byte, shape []int64, pieces []mosaic.Piece) {
	size := int64(elemBytes)
	for range 1 + random.IntN(4) {
		shape = append(shape, 1+random.Int64N(9))
		size *= shape[len(shape)-1]
	}
	for range size {
		array = append(array, byte(random.Uint32()))
	}
	pieces = []mosaic.Piece{{Offsets: make([]int64, len(shape)), Sizes: slices.Clone(shape)}}
	for range random.IntN(10) {
		first, axis := pieces[random.IntN(len(pieces))], random.IntN(len(shape))
		second := mosaic.Piece{Offsets: slices.Clone(first.Offsets), Sizes: slices.Clone(first.Sizes)}
		first.Sizes[axis] = random.Int64N(first.Sizes[axis] + 1)
		second.Offsets[axis] += first.Sizes[axis]
		second.Sizes[axis] -= first.Sizes[axis]
		pieces = append(pieces, second)
	}
	for i, p := range pieces {
		pieces[i].Values = blob.Bytes(elementsOf(array, shape, p.Offsets, p.Sizes))
	}
	return array, shape, pieces
}

func TestAnyDivisionJoinsAgain(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		array, shape, pieces := randomPieces(random)
		joined, err := mosaic.Join(shape, elemBytes, slices.Clone(pieces))
		if err != nil || !bytes.Equal(modeltest.Contents(t, joined), array) {
			t.Fatalf("shape %v in %v: wrong values (error: %v)", shape, pieces, err)
		}
		at := random.IntN(len(pieces))
		if pieces[at].Values.Size() == 0 {
			continue
		}
		for want, damaged := range map[string][]mosaic.Piece{
			"no piece holds": slices.Delete(slices.Clone(pieces), at, at+1),
			"overlap":        append(slices.Clone(pieces), pieces[at]),
		} {
			if _, err := mosaic.Join(shape, elemBytes, damaged); err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("shape %v: got %v, want %q", shape, err, want)
			}
		}
	}
}
