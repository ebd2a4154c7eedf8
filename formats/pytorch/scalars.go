package pytorch

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/internal/varlen"
	"modelfs/formats/meta"
	"modelfs/formats/numpy"
)

// isListable reports whether a value is None, a bool, a number or text. A list of nothing else is
// one metadata value.
func isListable(value any) bool {
	switch value := value.(type) {
	case nil, bool, int64, float64, string, pickle.BigInt:
		return true
	case *pickle.Span:
		return value.IsText
	}
	_, ok := numpyScalarOf(value)
	return ok
}

// isScalar reports whether [scalarOf] takes a value.
func isScalar(value any) bool {
	_, isGlobal := value.(pickle.Global)
	_, isBytes := bytesOf(value)
	return isGlobal || isBytes || isListable(value)
}

// textBytes returns how much text a leaf puts into the metadata, without reading it.
func textBytes(value any) (total int64) {
	switch value := value.(type) {
	case pickle.Global:
		return int64(len(value))
	case pickle.BigInt:
		return int64(len(value))
	case string:
		return int64(len(value))
	case *pickle.List:
		for _, item := range value.Items {
			total += textBytes(item)
		}
		return total
	}
	if text, ok := storedText(value); ok {
		return text.Size()
	}
	return 0
}

// storedText is [bytesOf] that also takes a NumPy scalar.
func storedText(value any) (pickledBytes, bool) {
	if scalar, ok := numpyScalarOf(value); ok {
		return scalar.data, true
	}
	return bytesOf(value)
}

func scalarOf(value any) (meta.Value, error) {
	switch value := value.(type) {
	case nil:
		return meta.Value{}, nil
	case bool:
		return meta.Of(value), nil
	case int64:
		return meta.Of(value), nil
	case float64:
		return meta.Of(value), nil
	case string:
		return meta.Of(value), nil
	case pickle.Global:
		return meta.Of(string(value)), nil
	case pickle.BigInt:
		return meta.FromJSON([]byte(value))
	}
	if scalar, ok := numpyScalarOf(value); ok {
		return scalar.value()
	}
	data, _ := bytesOf(value)
	contents, err := data.read()
	return meta.Of(unsafe.String(unsafe.SliceData(contents), len(contents))), err // nothing else has them
}

// pickledBytes is a bytes object. Protocol 2 has none, and stores the text whose code points are its bytes.
type pickledBytes struct {
	blob.Blob
	asText bool
}

// bytesOf also takes text, which is what Python 2 keeps bytes in.
func bytesOf(value any) (pickledBytes, bool) {
	function, args := callOf(value)
	if function == "builtins.bytes" || function == "builtins.bytearray" {
		if len(args) == 0 {
			return pickledBytes{Blob: blob.Zeros(0)}, true
		}
		value = args[0]
		function, args = callOf(value)
	}
	asText := function == "_codecs.encode" && args.at(1) == "latin1"
	if asText {
		value = args[0]
	}
	switch value := value.(type) {
	case string:
		return pickledBytes{strings.NewReader(value), asText}, true
	case *pickle.Span:
		return pickledBytes{value.Blob, asText}, true
	}
	return pickledBytes{}, false
}

// contents returns the bytes, which must be as many as size, without reading many.
func (b pickledBytes) contents(size int64) (blob.Blob, error) {
	if b.asText {
		return varlen.Encoding{ValueBytes: 1, MaxStoredBytes: 2, Fill: fillLatin1}.Decode(b.Blob, size)
	}
	if b.Size() != size {
		return nil, errors.New("its bytes are not as many as its type and shape take")
	}
	return b.Blob, nil
}

func (b pickledBytes) read() ([]byte, error) {
	data, err := blob.ReadAll(b.Blob)
	if err != nil || !b.asText {
		return data, err
	}
	decoded := data[:utf8.RuneCount(data)]
	if used, ok := fillLatin1(decoded, data); !ok || used != len(data) {
		return nil, errors.New("its bytes are not encoded as Latin-1")
	}
	return decoded, nil
}

// fillLatin1 turns the UTF-8 of code points below 256 into bytes. It has no branch on their length,
// which is random in numbers.
func fillLatin1(dst, src []byte) (used int, ok bool) {
	var malformed byte
	for i := range dst {
		if used >= len(src) {
			return used, false
		}
		lead := src[used]
		long := byte(int8(lead) >> 7) // all ones or all zeros
		used += 1 + int(lead>>7)
		last := src[min(used, len(src))-1]
		malformed |= long & ((lead&0xfe ^ 0xc2) | (last&0xc0 ^ 0x80))
		dst[i] = last&^(long&0xc0) | long&(lead<<6)
	}
	return used, malformed == 0 && used <= len(src)
}

// A numpyScalar is a real number, a bool or text.
type numpyScalar struct {
	typ       *codec.Type // nil for text
	bigEndian bool
	data      pickledBytes
}

func numpyScalarOf(value any) (s numpyScalar, ok bool) {
	function, args := callOf(value)
	if function != "numpy.core.multiarray.scalar" && function != "numpy._core.multiarray.scalar" {
		return s, false
	}
	descr := descrOf(args.at(0))
	s.typ, s.bigEndian = numpy.NumberType(descr)
	s.data, ok = bytesOf(args.at(1))
	return s, ok && (strings.HasPrefix(descr, "<U") || s.typ != nil && s.typ.Class != codec.Complex)
}

func (s numpyScalar) value() (meta.Value, error) {
	data, err := s.data.read()
	if err != nil {
		return meta.Value{}, err
	}
	if s.typ == nil {
		var text []byte
		for ; len(data) >= 4; data = data[4:] {
			text = utf8.AppendRune(text, rune(binary.LittleEndian.Uint32(data)))
		}
		return meta.Of(string(text)), nil
	}
	if len(data) != s.typ.BlockBytes {
		return meta.Value{}, errors.New("its bytes are not as many as its type takes")
	}
	if s.bigEndian {
		slices.Reverse(data)
	}
	if kind, ok := meta.KindByName(strings.ToLower(s.typ.Name)); ok {
		return meta.FromBits(kind, binary.LittleEndian.Uint64(append(data, make([]byte, 8)...))), nil
	}
	var widened [1]float32
	s.typ.Decode(widened[:], data)
	return meta.Of(widened[0]), nil
}
