package main

import (
	"errors"

	"github.com/spf13/cobra"

	"modelfs/formats/catalog"
	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// A pipeline is the way from a path to the model that a command works on: find it, parse it, group
// its weights unless they are wanted as stored, edit it, and cast it. The zero value only finds,
// parses and groups.
type pipeline struct {
	// models finds what a path means.
	models catalog.Catalog
	// steps are all that is done to a model after it is read.
	steps edit.Edits
	// changes are those of the steps that every command takes, as they were typed.
	changes changeFlags
}

// addPipelineFlags adds the flags of every command that reads a model.
func addPipelineFlags(cmd *cobra.Command) *pipeline {
	p := addReadFlags(cmd)
	p.changes.register(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error { return p.changes.addTo(&p.steps) }
	return p
}

// addReadFlags is [addPipelineFlags] for a command that gets its edits from [addEditFlags].
func addReadFlags(cmd *cobra.Command) *pipeline {
	p := new(pipeline)
	cmd.Flags().BoolVar(&p.steps.Stored, "stored", false,
		"take tensors as the file has them, without joining grouped weights")
	cmd.Flags().BoolVar(&p.models.OneShard, "one-shard", false, "open a shard alone, without the rest of its model")
	cmd.Flags().IntVar(&p.models.Ranks, "ranks", 0, "say that `N` ranks wrote a checkpoint of shard-*.safetensors")
	return p
}

// An openedModel is what a pipeline makes of a model.
type openedModel struct {
	*tensor.Container
	Model *catalog.Model
	// Files are all that the container reads from.
	Files *source.Set
}

// Close releases the model's files.
func (m *openedModel) Close() { m.Files.Close() }

// open opens the one model that path stands for.
func (p *pipeline) open(path string) (*openedModel, error) {
	model, err := p.find(path)
	if err != nil {
		return nil, err
	}
	return p.load(model)
}

// find returns the one model that path stands for, and says which it is if there were others.
func (p *pipeline) find(path string) (*catalog.Model, error) {
	progress := p.showScan()
	model, err := p.models.One(path)
	progress.Stop()
	if err == nil && model.Chosen {
		say(path + ": using " + model.Place)
	}
	return model, err
}

// root is [catalog.Catalog.Root].
func (p *pipeline) root(paths ...string) (catalog.Entry, error) {
	defer showFetching(paths...).Stop()
	return p.models.Root(paths...)
}

// say writes a line that is no complaint to standard error.
func say(line string) { warn(errors.New(line)) }

// load opens a model that has been found. An error names it.
func (p *pipeline) load(model *catalog.Model) (*openedModel, error) {
	return p.loadWith(model, p.steps)
}

// loadUnedited is [pipeline.load] for a model that the edited one is compared with.
func (p *pipeline) loadUnedited(model *catalog.Model) (*openedModel, error) {
	return p.loadWith(model, edit.Edits{Stored: p.steps.Stored})
}

func (p *pipeline) loadWith(model *catalog.Model, steps edit.Edits) (*openedModel, error) {
	files := p.models.NewSet()
	progress := showFetching(model.Path)
	c, err := p.models.Load(model, files, steps)
	progress.Stop()
	if err != nil {
		files.Close()
		return nil, err
	}
	return &openedModel{c, model, files}, nil
}

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "write JSON, for scripts")
}
