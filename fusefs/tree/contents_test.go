package tree

import (
	"errors"
	"io/fs"
	"slices"
	"testing"

	"modelfs/formats/blob"
)

func TestAFolderViewMayHaveSubfolders(t *testing.T) {
	set := nest(map[string]blob.Blob{"a": blob.Bytes("1"), "sub/b": blob.Bytes("22"), "sub/deep/c": blob.Bytes("333")})
	sub, err := descend(set, "sub")
	if err != nil {
		t.Fatal(err)
	}
	entries, _ := sub.(directory).list()
	if want := []Entry{{"b", 0}, {"deep", fs.ModeDir}}; !slices.Equal(sorted(entries), want) {
		t.Errorf("listed %v", entries)
	}
	if found, err := descend(set, "sub/deep/c"); err != nil || found.(blob.Blob).Size() != 3 {
		t.Errorf("got %v, %v", found, err)
	}
	for _, path := range []string{"b", "a/b", "sub/c"} {
		if _, err := descend(set, path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", path, err)
		}
	}
}
