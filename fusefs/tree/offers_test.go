package tree

import (
	"slices"
	"testing"

	"modelfs/formats/blob"
	"modelfs/formats/tensor"
)

func TestAnyFolderViewIsAskedForItself(t *testing.T) {
	folderViews["other"] = folderView{Files: func(*tensor.Container) (map[string]blob.Blob, error) { return nil, nil }}
	defer delete(folderViews, "other")
	c, err := tensor.NewContainer(tensor.Container{Format: "npy"})
	if err != nil {
		t.Fatal(err)
	}
	var present []string
	for _, offer := range folderOffers(c) {
		if offer.Absent == nil {
			present = append(present, offer.Name)
		}
	}
	if !slices.Equal(present, []string{"other/"}) {
		t.Errorf("an array has the folders %v", present)
	}
}
