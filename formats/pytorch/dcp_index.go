package pytorch

import (
	"strings"

	"modelfs/formats/internal/pickle"
)

// An index has three objects for each piece, and may have millions of pieces. So each is turned into
// one of these as soon as it is unpickled.
type (
	// A dcpChunk is where a piece lies in its tensor.
	dcpChunk struct{ offsets, sizes []int64 }
	// A dcpKey names a piece or, without offsets, a value that is no tensor.
	dcpKey struct {
		name    string
		offsets []int64
	}
	// A dcpPlace is where a piece or a value is stored. transform is the first that it went through, if any.
	dcpPlace struct {
		path, transform string
		offset, length  int64
	}
)

// condense returns any other object, or a damaged one, as it is.
func condense(o *pickle.Object) any {
	switch class, _ := o.Class.(pickle.Global); {
	case strings.HasSuffix(string(class), ".ChunkStorageMetadata"):
		offsets, hasOffsets := dimensions(attribute(o, "offsets"))
		sizes, hasSizes := dimensions(attribute(o, "sizes"))
		if hasOffsets && hasSizes {
			return &dcpChunk{offsets, sizes}
		}
	case strings.HasSuffix(string(class), ".MetadataIndex"):
		name, hasName := attribute(o, "fqn").(string)
		offset := attribute(o, "offset")
		if offsets, ok := dimensions(offset); hasName && (ok || offset == nil) {
			return &dcpKey{name, offsets}
		}
	case strings.HasSuffix(string(class), "._StorageInfo"):
		path, _ := attribute(o, "relative_path").(string)
		transform, _ := tupleOf(attribute(o, "transform_descriptors")).at(0).(string)
		extent := tuple{attribute(o, "offset"), attribute(o, "length")}
		offset, length := extent.natural(0), extent.natural(1)
		if path != "" && offset >= 0 && length >= 0 && offset+length >= 0 {
			return &dcpPlace{path, transform, offset, length}
		}
	}
	return o
}

// condensed takes a value of the index. One that is referred to a second time is still an object.
func condensed[T any](value any) (*T, bool) {
	if object, ok := value.(*pickle.Object); ok {
		value = condense(object)
	}
	result, ok := value.(*T)
	return result, ok
}
