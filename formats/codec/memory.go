//go:build 386 || amd64 || arm || arm64 || loong64 || mips64le || mipsle || ppc64le || riscv64 || wasm

// Only little-endian hosts get this file, so the package does not build on others.

package codec

import "unsafe"

// Floats returns the memory of b as little-endian float32 values, less any
// trailing partial value. b need not be aligned.
func Floats(b []byte) []float32 { return recast[float32](b) }

// Bytes returns the memory of f as bytes.
func Bytes(f []float32) []byte { return recast[byte](f) }

// recast views a slice of plain numbers as a slice of another kind of them.
func recast[To, From any](s []From) []To {
	var to To
	var from From
	length := uintptr(len(s)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	if length == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&s[0])), length)
}
