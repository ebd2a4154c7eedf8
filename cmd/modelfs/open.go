package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A transform changes a container after it is parsed. Other models that it needs, it opens through files.
type transform = func(c *tensor.Container, files *source.Set) (*tensor.Container, error)

// openModel opens the one model that path stands for. Its files join the set, which the caller closes.
func openModel(files *source.Set, path string, transforms ...transform) (*tensor.Container, error) {
	model, err := new(catalog.Catalog).One(path)
	if err != nil {
		return nil, err
	}
	c, err := model.Load(files)
	if err != nil {
		return nil, err
	}
	if c, err = chain(transforms...)(c, files); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func chain(transforms ...transform) transform {
	return func(c *tensor.Container, files *source.Set) (_ *tensor.Container, err error) {
		for _, apply := range transforms {
			if c, err = apply(c, files); err != nil {
				return nil, err
			}
		}
		return c, nil
	}
}

// A storedFlag is --stored.
type storedFlag bool

func addStoredFlag(cmd *cobra.Command) *storedFlag {
	return (*storedFlag)(cmd.Flags().Bool("stored", false, "take tensors as the file has them, without joining grouped weights"))
}

func (f *storedFlag) transform(c *tensor.Container, _ *source.Set) (*tensor.Container, error) {
	if *f {
		return c.Stored()
	}
	return c, nil
}

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "write JSON, for scripts")
}
