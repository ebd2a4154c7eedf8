// Package recast views the memory of a slice in another way, without copying it.
package recast

import "unsafe"

// Slice views a slice of plain numbers as a slice of another kind of them.
func Slice[To, From any](s []From) []To {
	var to To
	var from From
	length := uintptr(len(s)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	if length == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(&s[0])), length)
}

// Unescaped returns s, but hides that from the compiler, which otherwise moves to
// the heap every buffer that is passed to a function value. The result must not
// be used after the caller returns.
func Unescaped[T any](s []T) []T {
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
