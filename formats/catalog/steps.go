package catalog

import (
	"fmt"

	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Load parses a model and takes it through some steps. The models that these take tensors from are
// found in c, and opened through files too. An error names the file.
func (c *Catalog) Load(model *Model, files *source.Set, steps edit.Edits) (*tensor.Container, error) {
	container, err := model.Load(files)
	if err != nil {
		return nil, err
	}
	container, err = steps.Run(container, func(path string) (*tensor.Container, error) {
		donor, err := c.One(path)
		if err != nil {
			return nil, err
		}
		return donor.Load(files)
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", model.Path, err)
	}
	return container, nil
}
