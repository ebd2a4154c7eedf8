package blob

import (
	"encoding/binary"
	"hash/crc32"
	"sync"

	"golang.org/x/sys/cpu"

	"modelfs/internal/cpulevel"
)

//go:generate go run -C ../../internal/kernelgen ./crc -pkg blob -out ../../formats/blob/fold_amd64.s -stubs ../../formats/blob/fold_amd64.go

// foldBytes is how much the kernel takes at a time.
const foldBytes = 256

// foldFactors move the two halves of 16 bytes on by foldBytes.
var foldFactors = sync.OnceValue(func() *[2]uint64 {
	const one = 1 << 31
	return &[2]uint64{uint64(shiftCRC(one, foldBytes+4)) << 1, uint64(shiftCRC(one, foldBytes-4)) << 1}
})

// updateCRC is [crc32.Update] with the IEEE table.
func updateCRC(crc uint32, p []byte) uint32 {
	const worthFolding = 16 * foldBytes
	if len(p) >= worthFolding && cpulevel.Current() >= cpulevel.AVX512 && cpu.X86.HasAVX512VPCLMULQDQ {
		block, whole := [foldBytes]byte(p), len(p)&^(foldBytes-1)
		binary.LittleEndian.PutUint32(block[:], binary.LittleEndian.Uint32(p)^^crc)
		foldAVX512(&block, p[foldBytes:whole], foldFactors())
		// The block now includes the starting value, and package crc32 inverts the one that it is given.
		crc, p = crc32.Update(^uint32(0), crc32.IEEETable, block[:]), p[whole:]
	}
	return crc32.Update(crc, crc32.IEEETable, p)
}
