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

// unescaped returns s, but hides that from the compiler, which otherwise moves to
// the heap every buffer that is passed to a function value. The result must not
// be used after the caller returns.
func unescaped[T any](s []T) []T {
	return unsafe.Slice((*T)(hide(unsafe.Pointer(unsafe.SliceData(s)))), len(s))
}

// The directives keep the stack from moving while the address is only a number.
//
//go:nosplit
//go:nocheckptr
func hide(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// alignedSlack is how many more values a buffer needs if it is to be [aligned].
const alignedSlack = 64 / 4

// aligned drops the values before the first cache line of f. A vector that
// straddles two lines costs two stores.
func aligned(f []float32) []float32 {
	return f[-uintptr(unsafe.Pointer(&f[0]))/4%alignedSlack:]
}
