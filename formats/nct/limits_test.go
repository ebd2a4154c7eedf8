package nct

import (
	"encoding/binary"
	"errors"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/internal/scan"
)

func TestStringsAreBoundedTogether(t *testing.T) {
	text := append(binary.LittleEndian.AppendUint64(nil, 1), 'a')
	c := scan.NewCursor(blob.Bytes(append(text, text...)), 0)
	c.TextBytes = maxAllTextBytes - 1
	for _, want := range []error{nil, errTooMuchText} {
		readText(c, "a string", maxTextBytes)
		if !errors.Is(c.Err(), want) {
			t.Errorf("got %v, want %v", c.Err(), want)
		}
	}
}
