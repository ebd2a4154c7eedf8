//go:build 386 || amd64 || arm || arm64 || loong64 || mips64le || mipsle || ppc64le || riscv64 || wasm

// Only little-endian hosts get this file, so the package does not build on others.

package codec

import (
	"unsafe"

	"modelfs/internal/recast"
)

// Floats returns the memory of b as little-endian float32 values, less any
// trailing partial value. b need not be aligned.
func Floats(b []byte) []float32 { return recast.Slice[float32](b) }

// Bytes returns the memory of f as bytes.
func Bytes(f []float32) []byte { return recast.Slice[byte](f) }

// alignedSlack is how many more values a buffer needs if it is to be [aligned].
const alignedSlack = 64 / 4

// aligned drops the values before the first cache line of f. A vector that
// straddles two lines costs two stores.
func aligned(f []float32) []float32 {
	return f[-uintptr(unsafe.Pointer(&f[0]))/4%alignedSlack:]
}
