package onnx

import (
	"encoding/binary"
	"fmt"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
	"modelfs/formats/tensor"
)

// Limits on a model.
const (
	// maxDepth bounds the nesting of graphs. Protobuf's own libraries stop at about 33.
	maxDepth = 64
	// maxRecords bounds the tensors, subgraphs, strings and runs of numbers together.
	maxRecords = 1 << 20
	// maxHeldBytes bounds the text, and the numbers that are stored one to a field, together.
	maxHeldBytes = 256 << 20
	// maxNamesBytes bounds the full names together.
	maxNamesBytes = 128 << 20
)

// A reader walks protobuf messages. As with its cursor, the first failure sticks.
type reader struct {
	*scan.Cursor
	file      blob.Blob
	records   int
	heldBytes int64
	// unshownBytes counts the fields that may hold weights, but that are not shown.
	unshownBytes int64
}

// A field is one field of a message, whose payload lies between start and end.
type field struct {
	number     protowire.Number
	wire       protowire.Type
	start, end int64
	// bits is the value of a varint or of a fixed-size number.
	bits uint64
}

func (r *reader) damaged(at int64, what string) {
	r.Failf("%s at byte %d; the file is damaged or not an ONNX model", what, at)
}

func (r *reader) varint() uint64 {
	ahead := r.Peek(int(max(min(r.Left(), binary.MaxVarintLen64), 1)))
	value, n := protowire.ConsumeVarint(ahead)
	if n < 0 && len(ahead) >= binary.MaxVarintLen64 {
		r.damaged(r.Offset(), "a number is too long")
	}
	if n < 0 {
		n = len(ahead) + 1 // more than there is, so the cursor says that the file is truncated
	}
	r.Skip(int64(n))
	return value
}

// fields yields the fields of the message at the cursor. For a field that has a length, the cursor
// is at its payload, of which the loop may read as much as it likes.
func (r *reader) fields(message field) iter.Seq[field] {
	return func(yield func(field) bool) {
		r.expectLength(message, "a message")
		for r.Offset() < message.end && r.Err() == nil {
			f := r.field(message.end)
			if r.Err() != nil || !yield(f) {
				return
			}
			r.Skip(f.end - r.Offset())
		}
	}
}

func (r *reader) field(limit int64) (f field) {
	at := r.Offset()
	f.number, f.wire = protowire.DecodeTag(r.varint())
	f.start = r.Offset()
	var length int64
	switch f.wire {
	case protowire.VarintType:
		f.bits = r.varint()
	case protowire.Fixed32Type:
		f.bits = r.Uint(4)
	case protowire.Fixed64Type:
		f.bits = r.Uint(8)
	case protowire.BytesType:
		length = r.Count("the length of a field", r.varint(), 1)
		f.start = r.Offset()
	default:
		f.number = 0
	}
	f.end = r.Offset() + length
	if !f.number.IsValid() || f.end > limit {
		r.damaged(at, "a field is malformed")
	}
	return f
}

// record counts something that is kept in memory.
func (r *reader) record() {
	r.records++
	if r.records > maxRecords {
		r.Failf("it has more than the limit of %d tensors, subgraphs and strings", maxRecords)
	}
}

func (r *reader) hold(bytes int64) {
	r.heldBytes += bytes
	if r.heldBytes > maxHeldBytes {
		r.Failf("its text and unpacked numbers take more than the limit of %d MiB", maxHeldBytes>>20)
	}
}

func (r *reader) expectLength(f field, what string) {
	if f.wire != protowire.BytesType {
		r.damaged(f.start, what+" is stored as a number")
	}
}

// payload returns the bytes of a field that has a length, unread.
func (r *reader) payload(f field) blob.Blob {
	r.expectLength(f, "a run of bytes")
	return blob.Slice(r.file, f.start, f.end-f.start)
}

func (r *reader) textUpTo(f field, what string, limit int) string {
	r.expectLength(f, what)
	return r.String(what, uint64(f.end-f.start), limit)
}

func (r *reader) name(f field) string { return r.textUpTo(f, "a name", tensor.MaxNameBytes) }

func (r *reader) text(f field) string {
	r.hold(f.end - f.start)
	return r.textUpTo(f, "a string", maxHeldBytes)
}

// appendDims reads one occurrence of a repeated integer that is a shape, packed or not.
func (r *reader) appendDims(dims []int64, f field) []int64 {
	if f.wire != protowire.BytesType {
		dims = append(dims, int64(f.bits))
	}
	for r.Offset() < f.end && r.Err() == nil && len(dims) <= tensor.MaxRank {
		dims = append(dims, int64(r.varint()))
	}
	if len(dims) > tensor.MaxRank {
		r.Failf("the rank of the tensor at byte %d is above the limit of %d", f.start, tensor.MaxRank)
	}
	return dims
}

// numbers is a repeated number as it would be if it were packed in one run. Packed runs stay in the
// file. Numbers that have a field each are held, without their tags.
type numbers struct {
	runs     []blob.Blob
	unpacked blob.Bytes
}

func (n *numbers) all() blob.Blob {
	if len(n.runs) == 1 && len(n.unpacked) == 0 {
		return n.runs[0]
	}
	return blob.Concat(append(n.runs, n.unpacked)...)
}

// addNumbers reads one occurrence of a repeated number of the given wire type.
func (r *reader) addNumbers(to *numbers, f field, wire protowire.Type) {
	switch f.wire {
	case protowire.BytesType:
		r.record()
		if len(to.unpacked) > 0 {
			to.runs, to.unpacked = append(to.runs, to.unpacked), nil
		}
		to.runs = append(to.runs, r.payload(f))
	case wire:
		r.hold(f.end - f.start)
		to.unpacked = appendNumber(to.unpacked, wire, f.bits)
	default:
		r.damaged(f.start, fmt.Sprintf("field %d holds the wrong kind of number", f.number))
	}
}

func appendNumber(dst []byte, wire protowire.Type, bits uint64) []byte {
	switch wire {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(dst, uint32(bits))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(dst, bits)
	}
	return protowire.AppendVarint(dst, bits)
}
