package numpy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"modelfs/formats/internal/archive"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	memberSuffix = ".npy"
	// usualHeaderBytes holds the header of any array of numbers up to a rank of about twenty.
	usualHeaderBytes = 256
	// MaxLongHeaderBytes bounds the longer headers of an archive together, since they may be compressed.
	MaxLongHeaderBytes = 4 << 20
)

// NPZName is the [tensor.Container.Format] of a zip archive of arrays.
const NPZName = "npz"

// SniffNPZ takes a zip under another name only if it holds nothing but arrays.
func SniffNPZ(in source.Input, head []byte) (bool, error) {
	isZip, first, _ := archive.Sniff(head)
	if !isZip || strings.EqualFold(path.Ext(in.Name), ".npz") {
		return isZip, nil
	}
	if !strings.HasSuffix(first, memberSuffix) {
		return false, nil
	}
	zip, err := archive.Open(in.Blob)
	if err != nil {
		return true, nil // Open says what is wrong
	}
	return !slices.ContainsFunc(zip.Members, func(m archive.Member) bool { return !strings.HasSuffix(m.Name(), memberSuffix) }), nil
}

// ParseNPZ reads a zip archive of arrays.
func ParseNPZ(in source.Input) (*tensor.Container, error) {
	zip, err := archive.Open(in.Blob)
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: NPZName}
	var longHeaders int64
	for _, member := range zip.Members {
		name, isArray := strings.CutSuffix(member.Name(), memberSuffix)
		// The Finder's Compress adds a namesake for each file's attributes.
		if !isArray || strings.HasPrefix(name, "__MACOSX/") {
			continue
		}
		contents, err := member.Contents()
		if err != nil {
			return nil, err
		}
		h, err := readMemberHeader(member)
		if err == nil {
			err = h.addTo(&c, name, contents, member.Compressed())
		}
		if err != nil {
			return nil, fmt.Errorf("zip member %.100q: %w", member.Name(), err)
		}
		if longHeaders += max(h.size-usualHeaderBytes, 0); longHeaders > MaxLongHeaderBytes {
			return nil, fmt.Errorf("the headers of the arrays are longer together than the limit of %d MiB", MaxLongHeaderBytes>>20)
		}
	}
	return tensor.NewContainer(c)
}

func readMemberHeader(member archive.Member) (*header, error) {
	stream, err := member.Stream()
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return readHeader(stream)
}
