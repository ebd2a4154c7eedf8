package codec_test

import (
	"bytes"
	"testing"

	"modelfs/formats/codec"
	"modelfs/internal/cpulevel"
	"modelfs/internal/guardpage"
)

// The bits are those of IEEE 754, little-endian.
func TestAllFiniteLooksAtEveryValue(t *testing.T) {
	for typ, bits := range map[*codec.Type]struct{ lowest, infinity, nan string }{
		codec.F16:  {"\xff\xfb", "\x00\x7c", "\x01\xfe"},
		codec.BF16: {"\x7f\xff", "\x80\x7f", "\xc1\xff"},
		codec.F32:  {"\xff\xff\x7f\xff", "\x00\x00\x80\x7f", "\x01\x00\xc0\xff"},
	} {
		for level := range cpulevel.Each() {
			for _, count := range []int{0, 1, 64, 128, 301} {
				values := guardpage.Alloc(t, count*typ.BlockBytes, guardpage.End)
				copy(values, bytes.Repeat([]byte(bits.lowest), count))
				if !codec.AllFinite(typ, values) {
					t.Errorf("%v: %d times the lowest %s is not finite", level, count, typ.Name)
				}
				for at := 0; at < len(values); at += typ.BlockBytes {
					for _, special := range []string{bits.infinity, bits.nan} {
						copy(values[at:], special)
						if codec.AllFinite(typ, values) {
							t.Errorf("%v: %s %x at byte %d of %d is missed", level, typ.Name, special, at, len(values))
						}
					}
					copy(values[at:], bits.lowest)
				}
			}
		}
	}
}
