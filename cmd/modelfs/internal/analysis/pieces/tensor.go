package pieces

import (
	"encoding/binary"

	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

// Values borrows one piece of a tensor's values. first is a multiple of the block length.
func Values(in *blob.Loans, data tensor.Data, first int64, n int) (reduce.Values, error) {
	stored, err := in.Get(data.Blob, data.Type.Size(first), int(data.Type.Size(int64(n))))
	return reduce.Values{Type: data.Type, Stored: stored, Len: n}, err
}

// Stored returns all the stored bytes that a tensor's values depend on: Raw, then each Extra.
func Stored(t *tensor.Tensor) blob.Blob {
	if len(t.Extra) == 0 {
		return t.Raw
	}
	return blob.Concat(append([]blob.Blob{t.Raw}, t.Extra...)...)
}

// TotalBytes returns the progress that jobs over these tensors add up to.
func TotalBytes(tensors []*tensor.Tensor) (total int64) {
	for _, t := range tensors {
		total += t.Raw.Size()
	}
	return total
}

// AppendDescription appends all that determines a tensor's values besides its [Stored] bytes.
// Tensors that differ in any of it get different bytes. The hash is defined by this encoding.
func AppendDescription(dst []byte, t *tensor.Tensor) []byte {
	dst = AppendText(AppendNumbers(AppendText(dst, t.DType), t.Shape), t.Layout)
	sizes := []int64{t.Raw.Size()}
	for _, extra := range t.Extra {
		sizes = append(sizes, extra.Size())
	}
	dst = AppendNumbers(dst, sizes)
	if t.DType == "" { // a type without a name is known by its attributes alone
		for key, value := range t.Attrs.All() {
			encoded, _ := value.AppendJSON(nil) // attributes are held in memory
			dst = AppendText(AppendText(dst, key), string(encoded))
		}
	}
	return dst
}

// AppendText appends s behind its length.
func AppendText(dst []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint64(dst, uint64(len(s))), s...)
}

// AppendNumbers appends numbers behind their count.
func AppendNumbers(dst []byte, numbers []int64) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(len(numbers)))
	for _, n := range numbers {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(n))
	}
	return dst
}
