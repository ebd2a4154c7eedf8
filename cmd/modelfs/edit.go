package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/formats/edit"
	"modelfs/formats/source"
)

// maxValueFileBytes bounds the FILE of --set KEY=@FILE. The largest tokenizer.json is about half of it.
const maxValueFileBytes = 64 << 20

// editFlags are the edits that pack, mount and cat share, as they were typed.
type editFlags struct {
	set, unset []string
	changeFlags
	typeFlags
}

func addEditFlags(cmd *cobra.Command) *editFlags {
	f, flags := new(editFlags), cmd.Flags()
	// These are arrays, not slices, so that a comma is part of the value.
	flags.StringArrayVar(&f.set, "set", nil, "set a key: `KEY=VALUE`, KEY=@FILE or KEY:TYPE=VALUE")
	flags.StringArrayVar(&f.unset, "unset", nil, "remove a `KEY`")
	f.changeFlags.register(cmd)
	f.typeFlags.register(cmd)
	return f
}

// any reports whether an edit was asked for.
func (f *editFlags) any() bool {
	return len(f.set)+len(f.unset)+len(f.types)+len(f.imatrix) > 0 || f.changeFlags.any()
}

// addTo reads the @FILE values and makes paths absolute, so that the steps still work in a daemon
// that has left the working directory.
func (f *editFlags) addTo(steps *edit.Edits) error {
	steps.Unset = f.unset
	if err := f.changeFlags.addTo(steps); err != nil {
		return err
	}
	for _, arg := range f.set {
		setting, err := parseSetting(arg)
		if err != nil {
			return fmt.Errorf("--set %.100q: %w", arg, err)
		}
		steps.Set = append(steps.Set, setting)
	}
	return f.typeFlags.addTo(steps)
}

func parseSetting(arg string) (edit.Setting, error) {
	key, value, ok := strings.Cut(arg, "=")
	if !ok {
		return edit.Setting{}, fmt.Errorf("write %s=VALUE", key)
	}
	path, fromFile := strings.CutPrefix(value, "@")
	if !fromFile && lacksAt(key, value) {
		return edit.Setting{}, fmt.Errorf("the value is a file's name; write %[1]s=@%[2]s for the file's text, "+
			"or %[1]s:string=%[2]s for the name itself", key, value)
	}
	if !fromFile || strings.HasPrefix(path, "@") {
		return edit.Setting{Key: key, Value: path}, nil
	}
	file, err := os.Open(expandHome(path))
	if err != nil {
		return edit.Setting{}, fmt.Errorf("%w; write @@ for a value that starts with @", err)
	}
	defer file.Close()
	contents, err := io.ReadAll(io.LimitReader(file, maxValueFileBytes+1))
	if len(contents) > maxValueFileBytes {
		err = fmt.Errorf("the file is larger than the limit of %d MiB", maxValueFileBytes>>20)
	}
	return edit.Setting{Key: key, Value: string(contents), FromFile: true, Origin: source.OriginOf(file)}, err
}

// lacksAt reports whether the value of --set KEY=VALUE is most likely a file whose text was meant.
// A key with a type insists.
func lacksAt(key, value string) bool {
	if strings.Contains(key, ":") || strings.ContainsAny(value, "{\n") {
		return false
	}
	info, err := os.Stat(expandHome(value))
	exists := err == nil && !info.IsDir()
	if strings.Contains(key, "template") {
		extensions := []string{".jinja", ".jinja2", ".j2", ".tmpl", ".txt", ".json"}
		return exists || slices.Contains(extensions, strings.ToLower(filepath.Ext(value)))
	}
	// A number, a word or a token may name a file by chance, and some keys do hold the name of one.
	_, notNumber := strconv.ParseFloat(value, 64)
	nameKeys := []string{"name", "file", "path", "url", "link", "dataset", "source", "]"}
	holdsName := slices.ContainsFunc(nameKeys, func(end string) bool {
		return strings.HasSuffix(strings.ToLower(key), end)
	})
	return exists && notNumber != nil && strings.ContainsAny(value, "./") && !holdsName
}

// expandHome does what the shell cannot for a path in the middle of an argument.
func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	return path
}
