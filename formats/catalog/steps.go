package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/edit"
	"modelfs/formats/imatrix"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// Load parses a model and takes it through some steps. The models that these take tensors from are
// found in c. They, the adapters and the imatrix are opened through files too. An error names the file.
func (c *Catalog) Load(model *Model, files *source.Set, steps edit.Edits) (*tensor.Container, error) {
	parsed, err := c.Parse(model, files, steps)
	if err != nil {
		return nil, err
	}
	return parsed.Edited()
}

// Parsed is a model and all that its steps read. Its edited forms share the tensors that they leave alone.
type Parsed struct {
	path      string
	container *tensor.Container
	steps     edit.Edits
}

// Parse is [Catalog.Load] up to the first step.
func (c *Catalog) Parse(model *Model, files *source.Set, steps edit.Edits) (*Parsed, error) {
	for _, setting := range steps.Set {
		files.Include(setting.Origin)
	}
	container, err := model.loadWith(files, steps.Config)
	if err != nil {
		return nil, err
	}
	container, err = withConfig(container, model, steps.Config, files)
	if err != nil {
		return nil, editError{err}
	}
	steps.Take, err = c.openDonors(steps.Take, files)
	if err == nil {
		steps.Adapters, err = c.openAdapters(steps.Adapters, files)
	}
	steps.Imatrix = cmp.Or(steps.Imatrix, model.imatrix)
	if err == nil && steps.Imatrix.Path != "" {
		steps.Imatrix.Matrix, err = imatrix.Load(files, steps.Imatrix.Path)
	}
	if err != nil {
		return nil, editErrorIn(model.Path, err)
	}
	return &Parsed{model.Path, container, steps}, nil
}

// Edited takes the model through its steps.
func (p *Parsed) Edited() (*tensor.Container, error) { return p.apply(p.steps) }

// Mixed takes the model through its steps [edit.Edits.WithMix].
func (p *Parsed) Mixed(mix string) (*tensor.Container, error) { return p.apply(p.steps.WithMix(mix)) }

// ResidentBeside estimates the bytes on the heap that p keeps alive besides those of an edited form.
// It errs high, since it does not look for the tensors that they share.
func (p *Parsed) ResidentBeside(edited *tensor.Container) (total int64) {
	held := map[*tensor.Container]bool{p.container: true}
	for _, take := range p.steps.Take {
		held[take.From] = true
	}
	for _, adapter := range p.steps.Adapters {
		held[adapter.From] = true
	}
	delete(held, edited)
	for c := range held {
		total += c.Resident()
	}
	return total
}

func (p *Parsed) apply(steps edit.Edits) (*tensor.Container, error) {
	edited, err := steps.Apply(p.container)
	if err != nil {
		return nil, editErrorIn(p.path, err)
	}
	return edited, nil
}

func editErrorIn(path string, err error) error { return editError{fmt.Errorf("%s: %w", path, err)} }

// An editError says nothing against the model that was to be edited.
type editError struct{ error }

func (e editError) Unwrap() error { return e.error }

// openDonors returns the takes with their models, each opened once and named by its file.
func (c *Catalog) openDonors(takes []edit.Take, files *source.Set) (opened []edit.Take, _ error) {
	models := map[string]*tensor.Container{}
	for _, take := range takes {
		donor, err := c.donor(take, files)
		if err == nil && models[take.Name] == nil {
			models[take.Name], err = donor.Load(files)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot take from %w", err)
		}
		take.From, take.Name = models[take.Name], donor.Path
		opened = append(opened, take)
	}
	return opened, nil
}

// awaited is [Catalog.One] for a path that an edit names. If there is no model, files becomes stale
// as soon as there may be one, as when a trainer has finished saving.
func (c *Catalog) awaited(path string, files *source.Set) (*Model, error) {
	model, err := c.One(path)
	if err == nil || source.IsTransient(err) {
		return model, err
	}
	pending := []string{files.Locate(path)}
	for i := 0; i < len(pending) && i < source.ManyNames; i++ { // pending grows
		if stamp, _ := files.Stat(pending[i]); stamp.IsDir() && len(pending) < source.ManyNames {
			names, _ := source.Names(files.Folder(pending[i])) // One has met any failure
			for _, name := range names {
				pending = append(pending, pending[i]+"/"+name)
			}
		}
	}
	return c.One(path) // it may have come meanwhile
}

// donor is [Catalog.awaited], but can take an empty folder for a directory without tensors.
func (c *Catalog) donor(take edit.Take, files *source.Set) (*Model, error) {
	model, err := c.awaited(take.Name, files)
	if err == nil || !take.MayBeEmpty || source.IsTransient(err) {
		return model, err
	}
	names, unlisted := source.Names(files.Folder(take.Name))
	isVisible := func(name string) bool { return !strings.HasPrefix(name, ".") }
	if unlisted != nil || slices.ContainsFunc(names, isVisible) {
		return nil, err
	}
	return directoryModel(take.Name, "."), nil
}
