package edit

import (
	"fmt"
	"strings"

	"modelfs/formats"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/layers"
)

// Paths returns the files and folders that the edits name, which a catalog opens.
func (e Edits) Paths() (paths []string) {
	if e.Config != "" {
		paths = append(paths, e.Config)
	}
	if e.Imatrix.Path != "" {
		paths = append(paths, e.Imatrix.Path)
	}
	for _, adapter := range e.Adapters {
		paths = append(paths, adapter.Name)
	}
	for _, take := range e.Take {
		paths = append(paths, take.Name)
	}
	return paths
}

// editModel makes the edits that decide which tensors there are and what values they have.
// The imatrix follows the layers.
func (e *Edits) editModel(c *tensor.Container) (_ *tensor.Container, err error) {
	for _, r := range e.Rename {
		c, err = e.rename(c, r)
		if err != nil {
			return nil, fmt.Errorf("cannot rename %.100q: %w", r.From, err)
		}
	}
	if len(e.Adapters)+len(e.Layers) > 0 { // either may leave some tensors unread
		for _, t := range c.Tensors {
			checkAlone(t)
		}
	}
	c, err = e.mergeAll(c)
	if err != nil {
		return nil, err
	}
	if len(e.Layers) > 0 {
		arranged, err := layers.Arrange(c, e.Layers)
		if err != nil {
			return nil, fmt.Errorf("cannot arrange the layers: %w", err)
		}
		c = arranged.Container
		e.Imatrix.Matrix = e.Imatrix.Matrix.WithLayers(e.Layers, arranged.Before, arranged.Drafting)
		note := e.settingsNote(c, arranged.Settings)
		e.report("--layers: %d layers become %d%s", arranged.Before, len(e.Layers), note)
	}
	return e.editTensors(c)
}

// settingsNote ends the report of an edit that has changed some settings of c.
func (e Edits) settingsNote(c *tensor.Container, keys []string) string {
	if len(keys) == 0 {
		return ""
	}
	note := "; sets " + strings.Join(keys, ", ")
	if formats.Of(c).Runtime == formats.Transformers && formats.Named(e.For).Runtime == formats.Transformers {
		note += " in config.json, which pack does not write: copy hf/ from a mount with this edit"
	}
	return note
}
