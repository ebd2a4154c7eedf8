package numpy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
)

// maxHeaderBytes bounds the text of a header. NumPy's own default is 10,000.
const maxHeaderBytes = 1 << 20

// A header is what precedes the data of an array.
type header struct {
	version int
	size    int64
	// descr is a type such as "<f4", or the Python text of a record type.
	descr     string
	itemBytes int64
	fortran   bool
	shape     []int64
}

func readHeader(r io.Reader) (*header, error) {
	const preambleBytes = len(magic) + 2
	preamble, err := readFull(r, preambleBytes)
	if err != nil {
		return nil, err
	}
	major, minor := preamble[len(magic)], preamble[len(magic)+1]
	switch {
	case string(preamble[:len(magic)]) != magic:
		return nil, fmt.Errorf("it starts with %q, not as a .npy file does", preamble)
	case major < 1 || major > 3 || minor != 0:
		return nil, fmt.Errorf("unsupported .npy version %d.%d; modelfs reads 1.0, 2.0 and 3.0", major, minor)
	}
	field, err := readFull(r, 2*min(int(major), 2))
	if err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint32(append(field, 0, 0))
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("the header is %d bytes long, more than the limit of %d", length, maxHeaderBytes)
	}
	text, err := readFull(r, int(length))
	if err != nil {
		return nil, err
	}
	h := &header{version: int(major), size: int64(preambleBytes + len(field) + len(text))}
	if err := h.parse(text); err != nil {
		return nil, fmt.Errorf("the .npy header is damaged: %w", err)
	}
	return h, nil
}

func (h *header) parse(text []byte) error {
	dict, err := parseLiteral(string(text))
	if err != nil {
		return err
	}
	descr, order, shape := dict.get("descr"), dict.get("fortran_order"), dict.get("shape")
	if descr.source == "" || order.source == "" || shape.kind != '(' {
		return errors.New("it needs a descr, a fortran_order and a shape in parentheses")
	}
	h.fortran = order.source == "True"
	if !h.fortran && order.source != "False" {
		return fmt.Errorf("fortran_order is %.40q, not True or False", order.source)
	}
	h.shape, err = shape.integers()
	if err != nil {
		return err
	}
	h.descr = descr.text()
	if h.version < 3 {
		h.descr = fromLatin1(h.descr)
	}
	h.itemBytes, err = itemBytes(descr)
	return err
}

func fromLatin1(s string) string {
	runes := make([]rune, len(s))
	for i := range runes {
		runes[i] = rune(s[i])
	}
	return string(runes)
}

func readFull(r io.Reader, n int) ([]byte, error) {
	p := make([]byte, n)
	_, err := io.ReadFull(r, p)
	if archive.EndedEarly(err) {
		err = fmt.Errorf("%w: it ends inside the header; download or copy it again", blob.ErrTruncated)
	}
	return p, err
}
