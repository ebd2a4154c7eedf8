package numpy

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

const (
	memberSuffix = ".npy"
	// usualHeaderBytes holds the header of any array of numbers up to a rank of about twenty.
	usualHeaderBytes = 256
	// maxLongHeaderBytes bounds the longer headers of an archive together, since they may be compressed.
	maxLongHeaderBytes = 4 << 20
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
	isOther := func(m archive.Member) bool { return !strings.HasSuffix(m.Name(), memberSuffix) }
	return !slices.ContainsFunc(zip.Members, isOther), nil
}

// ParseNPZ reads a zip archive of arrays.
func ParseNPZ(in source.Input) (*tensor.Container, error) {
	zip, err := archive.Open(in.Blob)
	if err != nil {
		return nil, err
	}
	c := tensor.Container{Format: NPZName, Oddities: zip.Oddities}
	var longHeaders, otherBytes int64
	for _, member := range zip.Members {
		if member.IsAttributes() {
			continue
		}
		if !strings.HasSuffix(member.Name(), memberSuffix) {
			otherBytes += member.StoredBytes()
			continue
		}
		headerBytes, err := addMember(&c, member)
		if err != nil {
			return nil, err
		}
		longHeaders += max(headerBytes-usualHeaderBytes, 0)
		if longHeaders > maxLongHeaderBytes {
			return nil, fmt.Errorf("the headers of the arrays are longer together than the limit of %d MiB",
				maxLongHeaderBytes>>20)
		}
	}
	switch {
	case len(c.Tensors) == 0 && otherBytes > 0:
		return nil, errors.New("it is a zip archive of other files than .npy; unzip it and open the model inside")
	case diagnose.IsMost(otherBytes, in.Size()):
		return nil, diagnose.ErrMost(otherBytes, "are in zip members that are not .npy files")
	}
	return tensor.NewContainer(c)
}

func addMember(c *tensor.Container, member archive.Member) (headerBytes int64, err error) {
	contents, err := member.Contents()
	if err != nil {
		return 0, err
	}
	h, err := readMemberHeader(member)
	if err != nil {
		return 0, member.Named(err)
	}
	name := strings.TrimSuffix(member.Name(), memberSuffix)
	end, err := h.addTo(c, name, contents, member.Compressed())
	if err != nil {
		return 0, member.Named(err)
	}
	oddities, err := diagnose.Unread(contents.Size()-end, contents.Size(), fmt.Sprintf("follow the data of %q", name))
	c.Oddities = append(c.Oddities, oddities...)
	return h.size, member.Named(err)
}

func readMemberHeader(member archive.Member) (*header, error) {
	stream, err := member.Stream()
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	return readHeader(stream)
}
