// Package byteorder shows big-endian data as little-endian.
package byteorder

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"modelfs/formats/blob"
	"modelfs/formats/codec"
)

// Swap turns big-endian values of a plain type into little-endian ones.
func Swap(typ *codec.Type, stored blob.Blob) blob.Blob {
	if typ.Class == codec.Complex {
		return SwapFields(stored, typ.BlockBytes/2, typ.BlockBytes/2, 0)
	}
	return SwapFields(stored, typ.BlockBytes, typ.BlockBytes, 0)
}

// SwapFields reverses the fields of width bytes at the given offsets in each block.
func SwapFields(stored blob.Blob, blockBytes, width int, offsets ...int) blob.Blob {
	return blob.Changed(stored, blockBytes, func(dst []byte) {
		if width == blockBytes && len(offsets) == 1 {
			dst = swapWords(dst, width)
		}
		for _, offset := range offsets {
			for at := offset; at < len(dst); at += blockBytes {
				if width == 2 {
					dst[at], dst[at+1] = dst[at+1], dst[at]
				} else {
					slices.Reverse(dst[at : at+width])
				}
			}
		}
	})
}

// swapWords reverses packed fields of 2, 4 or 8 bytes, a word at a time, and returns what it left undone.
func swapWords(p []byte, width int) (rest []byte) {
	const lowBytes = 0x00ff00ff00ff00ff
	le := binary.LittleEndian
	switch width {
	case 2:
		for ; len(p) > 16; p = p[16:] {
			a, b := le.Uint64(p), le.Uint64(p[8:])
			le.PutUint64(p, a&lowBytes<<8|a>>8&lowBytes)
			le.PutUint64(p[8:], b&lowBytes<<8|b>>8&lowBytes)
		}
	case 4, 8:
		turn := 8 * width // reversing a word also exchanges its halves
		for ; len(p) > 16; p = p[16:] {
			le.PutUint64(p, bits.RotateLeft64(binary.BigEndian.Uint64(p), turn))
			le.PutUint64(p[8:], bits.RotateLeft64(binary.BigEndian.Uint64(p[8:]), turn))
		}
	}
	return p
}
