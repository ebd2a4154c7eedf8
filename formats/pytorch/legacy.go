package pytorch

import (
	"bytes"
	"errors"
	"fmt"
	"maps"

	"modelfs/formats/blob"
	"modelfs/formats/internal/archive"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/internal/scan"
)

const (
	// A legacy file starts with a pickle of one number: in binary, or in decimal in protocol 1.
	legacyMagic        = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
	legacyMagicDecimal = "L119547037146038801333356L\n"
	legacyVersion      = 1001
	// legacyHeadBytes is enough for [isLegacy].
	legacyHeadBytes = 32
)

func isLegacy(head []byte) bool {
	const protocolAndFrameBytes = 11
	return bytes.Contains(head[:min(len(head), protocolAndFrameBytes+len(legacyMagic))], []byte(legacyMagic)) ||
		bytes.HasPrefix(head, []byte(legacyMagicDecimal))
}

func (o options) readLegacy(file blob.Blob) (*contents, error) {
	c := scan.NewCursor(file, 0)
	var magic, version, system, object, keys *pickle.Pickle
	for _, next := range []**pickle.Pickle{&magic, &version, &system, &object, &keys} {
		p, err := pickle.Load(c, c.Left())
		if err != nil {
			return nil, fmt.Errorf("the pickle: %w", err)
		}
		*next = p
	}
	if version.Value != int64(legacyVersion) {
		return nil, fmt.Errorf("its version is not %d, the only one of the legacy form", legacyVersion)
	}
	storages, err := locateStorages(c, object.References, keys.Value)
	if err != nil {
		return nil, err
	}
	oddities, err := checkRest(c, file.Size())
	if err != nil {
		return nil, err
	}
	return o.readContents(file, oddities, fillerOf(object, storages))
}

// fillerOf adds a pickle whose storages have been found.
func fillerOf(object *pickle.Pickle, storages map[string]blob.Blob) filler {
	return func(to *contents) (unshownBytes int64, err error) {
		unshown := maps.Clone(storages)
		to.locate = func(key string) (*storage, error) {
			data, ok := storages[key]
			if !ok {
				return nil, fmt.Errorf("the storage %.40q is missing from the file", key)
			}
			delete(unshown, key)
			return &storage{Blob: data}, nil
		}
		err = to.add(object, "")
		for _, data := range unshown {
			unshownBytes += data.Size()
		}
		return unshownBytes, err
	}
}

// checkRest judges what follows the last storage.
func checkRest(c *scan.Cursor, fileBytes int64) (oddities []string, err error) {
	const enoughToTell = 32
	left := c.Left()
	next := c.Bytes(int(min(left, enoughToTell)))
	if c.Err() != nil {
		return nil, c.Err()
	}
	if isZip, _, _ := archive.Sniff(next); isZip || isLegacy(next) {
		return nil, errors.New("it is several checkpoints end to end, as calling torch.save more than once on " +
			"one open file leaves; load them in turn with torch.load and save each in a file of its own")
	}
	return diagnose.Unread(left, fileBytes, "follow the last storage")
}

// locateStorages finds the data that follows the pickles. Each storage starts with a count of
// elements, whose size only the references to it tell.
func locateStorages(c *scan.Cursor, references []*pickle.Reference, keys any) (map[string]blob.Blob, error) {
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
