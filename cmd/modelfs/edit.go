package main

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

// editMaxFileBytes bounds the FILE of --set KEY=@FILE. The largest tokenizer.json is about half of it.
const editMaxFileBytes = 64 << 20

// editFlags are the edits that pack, mount and cat share.
type editFlags struct {
	cmd       *cobra.Command
	set, take []string
	edits     edit.Edits
}

func addEditFlags(cmd *cobra.Command) *editFlags {
	f := &editFlags{cmd: cmd}
	// These are arrays, not slices, so that a comma is part of the value.
	cmd.Flags().StringArrayVar(&f.set, "set", nil, "set a key: `KEY=VALUE`, KEY=@FILE or KEY:TYPE=VALUE")
	cmd.Flags().StringArrayVar(&f.edits.Unset, "unset", nil, "remove a `KEY`")
	cmd.Flags().StringArrayVar(&f.take, "take", nil, "replace tensors by those of another model: `GLOB=MODEL`")
	cmd.Flags().StringArrayVar(&f.edits.Drop, "drop", nil, "remove the tensors that match a `GLOB`")
	return f
}

// any reports whether an edit was asked for.
func (f *editFlags) any() bool {
	return len(f.set)+len(f.take)+len(f.edits.Unset)+len(f.edits.Drop) > 0
}

// transform reads the @FILE values and makes paths absolute, so that the result still works in a
// daemon that has left the working directory. The result may run many times.
func (f *editFlags) transform() (transform, error) {
	edits := f.edits
	edits.Stored, _ = f.cmd.Flags().GetBool("stored") // false for a command without the flag
	for _, arg := range f.set {
		setting, err := parseEditSetting(arg)
		if err != nil {
			return nil, fmt.Errorf("--set %.100q: %w", arg, err)
		}
		edits.Set = append(edits.Set, setting)
	}
	var takes []edit.Take
	for _, arg := range f.take {
		pattern, path, _ := strings.Cut(arg, "=")
		if path == "" {
			return nil, fmt.Errorf("--take %q: write GLOB=MODEL, as in 'blk.0.*=other.gguf'", arg)
		}
		path, err := source.Absolute(editExpandHome(path))
		if err != nil {
			return nil, err
		}
		takes = append(takes, edit.Take{Pattern: pattern, Name: path})
	}
	return func(c *tensor.Container, files *source.Set) (_ *tensor.Container, err error) {
		edits, opened := edits, map[string]*tensor.Container{}
		for _, take := range takes {
			if take.From = opened[take.Name]; take.From == nil {
				if take.From, err = openModel(files, take.Name); err != nil {
					return nil, fmt.Errorf("cannot take from %w", err)
				}
			}
			edits.Take, opened[take.Name] = append(edits.Take, take), take.From
		}
		return edits.Apply(c)
	}, nil
}

func parseEditSetting(arg string) (edit.Setting, error) {
	key, value, ok := strings.Cut(arg, "=")
	if !ok {
		return edit.Setting{}, fmt.Errorf("write %s=VALUE", key)
	}
	path, fromFile := strings.CutPrefix(value, "@")
	if !fromFile || strings.HasPrefix(path, "@") {
		return edit.Setting{Key: key, Value: path}, nil
	}
	file, err := os.Open(editExpandHome(path))
	if err != nil {
		return edit.Setting{}, fmt.Errorf("%w; write @@ for a value that starts with @", err)
	}
	defer file.Close()
	contents, err := io.ReadAll(io.LimitReader(file, editMaxFileBytes+1))
	if len(contents) > editMaxFileBytes {
		err = fmt.Errorf("the file is larger than the limit of %d MiB", editMaxFileBytes>>20)
	}
	return edit.Setting{Key: key, Value: string(contents), FromFile: true}, err
}

// editExpandHome does what the shell cannot for a path in the middle of an argument.
func editExpandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}
