package blob

import "unsafe"

// Text is [ReadAll] as a string. Unlike a conversion, it does not hold a long text twice.
func Text(b Blob) (string, error) {
	p, err := ReadAll(b)
	return unsafe.String(unsafe.SliceData(p), len(p)), err
}
