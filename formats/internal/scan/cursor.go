// Package scan reads the fields of binary headers.
package scan

import (
	"encoding/binary"
	"fmt"

	"modelfs/formats/blob"
)

const (
	minWindow = 4 << 10
	maxWindow = 256 << 10
)

// A Cursor reads the fields of a binary header in order, checking each against the end of the blob.
// The first failure sticks: later reads give zeros, so a parser may check [Cursor.Err] once a record.
// It reads ahead only while the parser reads on, so skipping over data fetches none of it.
type Cursor struct {
	// Order is the byte order of numbers, little-endian at first.
	Order binary.ByteOrder
	// TextBytes counts what [Cursor.String] has returned.
	TextBytes int64

	source blob.Blob
	off    int64
	ahead  []byte // the buffered bytes at off
	buffer []byte
	window int
	err    error
}

// NewCursor returns a cursor at byte off of b.
func NewCursor(b blob.Blob, off int64) *Cursor {
	return &Cursor{Order: binary.LittleEndian, source: b, off: off, window: minWindow}
}

// Err returns the first failure.
func (c *Cursor) Err() error { return c.err }

// Failf records a failure of the parser's own, unless there already is one.
func (c *Cursor) Failf(format string, args ...any) {
	if c.err == nil {
		c.err, c.ahead = fmt.Errorf(format, args...), nil
	}
}

// Offset returns the position of the next field.
func (c *Cursor) Offset() int64 { return c.off }

// Left returns the number of bytes after the position.
func (c *Cursor) Left() int64 { return c.source.Size() - c.off }

func (c *Cursor) has(n int64) bool {
	if c.err == nil && (n < 0 || n > c.Left()) {
		c.Failf("%w: a field of %d bytes at byte %d runs past the end at byte %d",
			blob.ErrTruncated, uint64(n), c.off, c.source.Size())
	}
	return c.err == nil
}

// Count checks a declared number of items, each of at least itemSize > 0 bytes, against the bytes
// left. Call it before allocating for them. It returns 0 on failure.
func (c *Cursor) Count(what string, declared uint64, itemSize int64) int64 {
	if c.err == nil && declared > uint64(max(c.Left(), 0)/itemSize) {
		c.Failf("%w or damaged: %s is %d at byte %d, more than the remaining %d bytes can hold",
			blob.ErrTruncated, what, declared, c.off, c.Left())
	}
	if c.err != nil {
		return 0
	}
	return int64(declared)
}

// Peek returns the next n bytes and whatever is buffered after them, or nil on failure.
// They are valid until the next read.
func (c *Cursor) Peek(n int) []byte {
	if len(c.ahead) >= n && n >= 0 {
		return c.ahead
	}
	if !c.has(int64(n)) {
		return nil
	}
	size := int(min(int64(max(n, c.window)), c.Left()))
	if cap(c.buffer) < size {
		c.buffer = make([]byte, size)
	}
	c.ahead, c.window = c.buffer[:size], min(4*c.window, maxWindow)
	if err := blob.Fill(c.source, c.ahead, c.off); err != nil {
		c.Failf("%w", err)
	}
	return c.ahead
}

// Skip moves past n bytes without reading them.
func (c *Cursor) Skip(n int64) {
	switch {
	case !c.has(n):
		return
	case n <= int64(len(c.ahead)):
		c.ahead = c.ahead[n:]
	case n > minWindow:
		c.ahead, c.window = nil, minWindow
	default:
		c.ahead = nil
	}
	c.off += n
}

// Slice moves past n bytes and returns them as a blob, unread. It is empty on failure.
func (c *Cursor) Slice(n int64) blob.Blob {
	start := c.off
	c.Skip(n)
	if c.err != nil {
		return blob.Zeros(0)
	}
	return blob.Slice(c.source, start, n)
}

// Bytes reads n bytes, valid until the next read, or nil on failure. The caller bounds n.
func (c *Cursor) Bytes(n int) []byte {
	p := c.Peek(n)
	if c.err != nil {
		return nil
	}
	c.ahead, c.off = p[n:], c.off+int64(n)
	return p[:n]
}

// String reads a text of a declared length, refusing one longer than limit.
func (c *Cursor) String(what string, declared uint64, limit int) string {
	if c.Count("the length of "+what, declared, 1) > int64(limit) {
		c.Failf("%s at byte %d is %d bytes long, more than the limit of %d", what, c.off, declared, limit)
	}
	if c.err != nil {
		return ""
	}
	c.TextBytes += int64(declared)
	if declared <= maxWindow {
		return string(c.Bytes(int(declared)))
	}
	text, err := blob.Text(c.Slice(int64(declared)))
	if err != nil {
		c.Failf("%w", err)
		return ""
	}
	return text
}

// Uint reads an unsigned integer of 1, 2, 4 or 8 bytes.
func (c *Cursor) Uint(size int) uint64 {
	p := c.Bytes(size)
	switch len(p) {
	case 1:
		return uint64(p[0])
	case 2:
		return uint64(c.Order.Uint16(p))
	case 4:
		return uint64(c.Order.Uint32(p))
	case 8:
		return c.Order.Uint64(p)
	}
	return 0
}

// U8 reads a byte.
func (c *Cursor) U8() uint8 {
	if len(c.ahead) == 0 {
		return uint8(c.Uint(1))
	}
	b := c.ahead[0]
	c.ahead = c.ahead[1:]
	c.off++
	return b
}

// U16 reads a 16-bit integer.
func (c *Cursor) U16() uint16 { return uint16(c.Uint(2)) }

// U32 reads a 32-bit integer.
func (c *Cursor) U32() uint32 { return uint32(c.Uint(4)) }

// U64 reads a 64-bit integer.
func (c *Cursor) U64() uint64 { return c.Uint(8) }
