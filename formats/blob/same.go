package blob

import "slices"

// An Identified blob may know a name for its contents, such as their hash. Use it through [KnownEqual].
type Identified interface {
	// ContentID is "" or equal only for equal bytes.
	ContentID() string
}

// ContentID returns that of an [Identified] blob, else "".
func ContentID(b Blob) string {
	if identified, ok := b.(Identified); ok {
		return identified.ContentID()
	}
	return ""
}

// KnownEqual reports whether two blobs are the same stretches of files with the same contents.
// It reads nothing, so false means only that it is not known.
func KnownEqual(a, b Blob) bool {
	switch a := a.(type) {
	case *slice:
		b, ok := b.(*slice)
		return ok && a.off == b.off && a.size == b.size && KnownEqual(a.whole, b.whole)
	case *concat:
		b, ok := b.(*concat)
		return ok && slices.EqualFunc(a.parts, b.parts, KnownEqual)
	case *summed:
		b, ok := b.(*summed)
		return ok && KnownEqual(a.Blob, b.Blob)
	}
	return ContentID(a) != "" && ContentID(a) == ContentID(b)
}
