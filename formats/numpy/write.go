package numpy

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/tensor"
)

// Encode returns a tensor's values as the .npy file that np.save writes for them.
func Encode(t *tensor.Tensor) (blob.Blob, error) {
	values, err := t.Values()
	if err != nil {
		return nil, err
	}
	return blob.Concat(encodeHeader(values.Type, t.Shape), values.Blob), nil
}

func encodeHeader(typ *codec.Type, shape []int64) blob.Bytes {
	const (
		start     = magic + "\x01\x00"
		alignment = 64
		// NumPy leaves room for the first dimension to grow to this many digits.
		growthDigits = 21
	)
	order := '<'
	if typ.BlockBytes == 1 {
		order = '|'
	}
	dims := make([]string, len(shape))
	for i, dim := range shape {
		dims[i] = strconv.FormatInt(dim, 10)
	}
	tuple := strings.Join(dims, ", ")
	if len(dims) == 1 {
		tuple += ","
	}
	dict := fmt.Sprintf("{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s), }",
		order, kindCode(typ), typ.BlockBytes, tuple)
	if len(dims) > 0 {
		dict += strings.Repeat(" ", growthDigits-len(dims[0]))
	}
	dict += strings.Repeat(" ", alignment-(len(start)+2+len(dict)+1)%alignment) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(start), uint16(len(dict))), dict...)
}
