package pytorch

import (
	"bytes"
	"errors"
	"fmt"

	"modelfs/formats/blob"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/tensor"
)

const (
	// A legacy file starts with a pickle of one number: in binary, or in decimal in protocol 1.
	legacyMagic        = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
	legacyMagicDecimal = "L119547037146038801333356L\n"
	legacyVersion      = 1001
)

func isLegacy(head []byte) bool {
	const protocolAndFrameBytes = 11
	return bytes.Contains(head[:min(len(head), protocolAndFrameBytes+len(legacyMagic))], []byte(legacyMagic)) ||
		bytes.HasPrefix(head, []byte(legacyMagicDecimal))
}

func openLegacy(file blob.Blob) (*tensor.Container, error) {
	c := blob.NewCursor(file, 0)
	var magic, version, system, object, keys *pickle.Pickle
	for _, next := range []**pickle.Pickle{&magic, &version, &system, &object, &keys} {
		var err error
		if *next, err = pickle.Load(c, c.Left()); err != nil {
			return nil, fmt.Errorf("the pickle: %w", err)
		}
	}
	if version.Value != int64(legacyVersion) {
		return nil, fmt.Errorf("its version is not %d, the only one of the legacy form", legacyVersion)
	}
	storages, err := locateStorages(c, object.References, keys.Value)
	if err != nil {
		return nil, err
	}
	contents := newContents(file)
	if c.Left() > 0 {
		contents.Oddities = []string{fmt.Sprintf("%d bytes follow the last storage", c.Left())}
	}
	err = contents.add(object, nil, func(id storageID) (stored, error) {
		data, ok := storages[id.key]
		if !ok {
			return stored{}, fmt.Errorf("the storage %.40q is missing from the file", id.key)
		}
		return stored{Blob: data}, nil
	})
	if err != nil {
		return nil, err
	}
	return tensor.NewContainer(contents.Container)
}

// locateStorages finds the data that follows the pickles. Each storage starts with a count of
// elements, whose size only the references to it tell.
func locateStorages(c *blob.Cursor, references []*pickle.Reference, keys any) (map[string]blob.Blob, error) {
	elemBytes := map[string]int64{}
	for _, reference := range references {
		if id, ok := parseStorageID(reference); ok && elemBytes[id.key] == 0 {
			elemBytes[id.key] = id.elem.bytes
		}
	}
	list, ok := keys.(*pickle.List)
	if !ok {
		return nil, errors.New("the list of storages is missing; the file is damaged")
	}
	storages := map[string]blob.Blob{}
	for _, item := range list.Items {
		key, _ := item.(string)
		size := elemBytes[key]
		if size == 0 {
			return nil, fmt.Errorf("the storage %.40q has no type that modelfs knows, so its size is unknown", key)
		}
		storages[key] = c.Slice(c.Count("the length of a storage", c.U64(), size) * size)
	}
	return storages, c.Err()
}
