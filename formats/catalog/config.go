package catalog

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/internal/hfconfig"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// withConfig returns a checkpoint as if it lay beside a config.json that is elsewhere: at the path
// that the user gave or, without one, where its trainer keeps it. Other models stay as they are.
func withConfig(c *tensor.Container, model *Model, config string, files *source.Set) (*tensor.Container, error) {
	if formats.Of(c).Runtime != formats.Transformers {
		return c, nil
	}
	folder, err := model.configFolder(config, files)
	if folder == nil || err != nil {
		return c, err
	}
	// The settings of quantized weights are in that file too, so they are grouped again.
	stored, err := c.Stored()
	if err != nil {
		return nil, err
	}
	moved := *stored
	moved.Siblings, moved.Tensors = folder, slices.Clone(stored.Tensors)
	for i, t := range moved.Tensors {
		if t.MemberOf != nil {
			moved.Tensors[i] = t.AsMemberOf(nil)
		}
	}
	c, err = tensor.NewContainer(moved)
	if err != nil {
		return nil, err
	}
	return formats.Group(c)
}

// configFolder returns nil unless the model's config.json lies elsewhere.
func (m *Model) configFolder(config string, files *source.Set) (source.Store, error) {
	switch {
	case config != "":
		return namedFolder(config, files)
	case m.mounted == nil && m.isTrained():
		return trainersFolder(m.Path, files)
	}
	return nil, nil
}

// namedFolder takes a configuration file of any name, or the folder of a config.json.
func namedFolder(config string, files *source.Set) (source.Store, error) {
	if stamp, _ := files.Stat(config); stamp.IsDir() { // opening it reports a failure
		config = strings.TrimSuffix(config, "/") + "/" + hfconfig.Name
	}
	in, err := files.Open(config)
	if err == nil {
		_, err = hfconfig.Read(in.Siblings, in.Name)
	}
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	if in.Name == hfconfig.Name {
		return in.Siblings, nil
	}
	return renamedConfig{in.Siblings, in.Name}, nil
}

// A renamedConfig is a folder in which a file of another name takes the place of config.json.
type renamedConfig struct {
	source.Store
	name string
}

// Open implements [source.Store].
func (r renamedConfig) Open(name string) (source.Input, error) {
	if name == hfconfig.Name {
		name = r.name
	}
	return r.Store.Open(name)
}

// trainersFolder returns the folder with a training checkpoint's config.json, unless that is its own
// or there is none. verl has it in a subfolder. Transformers' Trainer has DeepSpeed's in the one above.
func trainersFolder(file string, files *source.Set) (source.Store, error) {
	own, _ := path.Split(file)
	places := [][]string{{own + hfconfig.Name}, {own + "huggingface/" + hfconfig.Name}}
	if above, ok := folderAbove(own); ok && strings.HasSuffix(file, "_optim_states.pt") {
		places = append(places, []string{above + hfconfig.Name, above + latestName})
	}
	for _, needed := range places {
		found, err := allExist(needed, files)
		folder, _ := path.Split(needed[0])
		switch {
		case err != nil, found && folder == own:
			return nil, err
		case found:
			return files.Folder(folder + "."), nil
		}
	}
	return nil, nil
}

// folderAbove takes and gives a path that is empty or ends in a slash. It stays inside a repository of the Hub.
func folderAbove(folder string) (string, bool) {
	if !source.IsURL(folder) {
		return folder + "../", true
	}
	const repositorySlashes = 4 // in hf://OWNER/NAME/
	above := source.Dir(folder) + "/"
	return above, !strings.HasPrefix(above, "hf:") || strings.Count(above, "/") >= repositorySlashes
}

func allExist(paths []string, files *source.Set) (bool, error) {
	for _, file := range paths {
		_, err := files.Stat(file)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}
