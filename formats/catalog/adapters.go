package catalog

import (
	"fmt"

	"modelfs/formats/edit"
	"modelfs/formats/source"
)

// openAdapters returns the adapters with their tensors, each named by its file.
func (c *Catalog) openAdapters(adapters []edit.Adapter, files *source.Set) (opened []edit.Adapter, _ error) {
	for _, adapter := range adapters {
		found, err := c.awaited(adapter.Name, files)
		if err == nil {
			adapter.From, err = found.Load(files)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot merge %w", err)
		}
		adapter.Name = found.Path
		opened = append(opened, adapter)
	}
	return opened, nil
}
