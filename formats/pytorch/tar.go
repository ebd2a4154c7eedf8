package pytorch

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/formats/source"
)

// maxTarMembers bounds the files in a tar archive.
const maxTarMembers = 1 << 18

// A tarFolder is a [source.Store] of the files in a tar archive.
type tarFolder map[string]blob.Blob

// readTar reads the headers only.
func readTar(file blob.Blob) (tarFolder, error) {
	stream := blob.Reader(file)
	reader, members := tar.NewReader(stream), tarFolder{}
	for range maxTarMembers {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return members, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("the tar archive is %w; download or copy it again", blob.ErrTruncated)
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // names are never used as paths
			return nil, fmt.Errorf("the tar archive cannot be read: %w", err)
		case isSparse(header):
			return nil, fmt.Errorf("the tar member %.100q is stored as a sparse file; unpack the archive", header.Name)
		case header.Typeflag != tar.TypeReg:
			continue
		}
		start, _ := stream.Seek(0, io.SeekCurrent) // it cannot fail
		if header.Size > file.Size()-start {
			return nil, blob.Truncated(fmt.Sprintf("the member %.100q", header.Name), start+header.Size, file.Size())
		}
		members[path.Clean(header.Name)] = blob.Slice(file, start, header.Size)
	}
	return nil, fmt.Errorf("the tar archive has more members than the limit of %d", maxTarMembers)
}

func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return header.Typeflag == tar.TypeGNUSparse
}

// Open implements [source.Store].
func (t tarFolder) Open(name string) (source.Input, error) {
	member, ok := t[name]
	if !ok {
		return source.Input{}, fmt.Errorf("the tar member %.100q: %w", name, fs.ErrNotExist)
	}
	return source.Input{Blob: member, Name: path.Base(name), Siblings: t.below(path.Dir(name))}, nil
}

// List implements [source.Store].
func (t tarFolder) List(folder string) (entries []source.Entry, _ error) {
	for _, name := range slices.Sorted(maps.Keys(t.below(folder))) {
		first, _, isNested := strings.Cut(name, "/")
		entries = append(entries, source.Entry{Name: first, IsDir: isNested})
	}
	return slices.Compact(entries), nil
}

func (t tarFolder) below(folder string) tarFolder {
	if folder == "." {
		return t
	}
	below := tarFolder{}
	for name, member := range t {
		if rest, ok := strings.CutPrefix(name, folder+"/"); ok {
			below[rest] = member
		}
	}
	return below
}
