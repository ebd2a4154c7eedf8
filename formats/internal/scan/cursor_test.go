package scan_test

import (
	"errors"
	"strings"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
)

type counting struct {
	blob.Blob
	bytes int
}

func (c *counting) ReadAt(p []byte, off int64) (int, error) {
	c.bytes += len(p)
	return c.Blob.ReadAt(p, off)
}

func TestCursorSkipsDataUnreadAndKeepsItsFirstError(t *testing.T) {
	file := &counting{Blob: blob.Concat(blob.Bytes{1, 2}, blob.Zeros(1<<40), blob.Bytes("\x03abc"))}
	c := scan.NewCursor(file, 0)
	first := c.U16()
	c.Skip(1 << 40)
	name := c.String("a name", uint64(c.U8()), 10)
	if first != 0x201 || name != "abc" || c.Err() != nil || file.bytes > 8<<10 {
		t.Errorf("got %#x and %q from %d bytes: %v", first, name, file.bytes, c.Err())
	}
	c.Count("the count", 1, 1)
	if c.U64() != 0 || !errors.Is(c.Err(), blob.ErrTruncated) || !strings.Contains(c.Err().Error(), "the count") {
		t.Errorf("got %v", c.Err())
	}
}
