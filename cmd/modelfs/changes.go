package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/formats/edit"
	"modelfs/formats/source"
	"modelfs/formats/transform/layers"
)

// changeFlags are the edits that every command which reads a model takes, as they were typed.
type changeFlags struct {
	config                           string
	rename, lora, layers, take, drop []string
}

func (f *changeFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "",
		"take a checkpoint's config.json, and the files beside it, from this `PATH`")
	// These are arrays, not slices, so that a comma is part of the value.
	flags.StringArrayVar(&f.rename, "rename", nil, "rename tensors: `OLD=NEW`, where each * carries over")
	flags.StringArrayVar(&f.lora, "lora", nil, "merge a LoRA adapter: `PATH`, or PATH:SCALE")
	flags.StringArrayVar(&f.layers, "layers", nil, "keep, repeat and renumber layers: a `LIST` such as 0-19,15-29")
	flags.StringArrayVar(&f.take, "take", nil,
		"replace tensors by those of another model, a folder of arrays or one .npy file: `GLOB=MODEL`")
	flags.StringArrayVar(&f.drop, "drop", nil, "remove the tensors that match a `GLOB`")
}

func (f *changeFlags) any() bool {
	return len(f.rename)+len(f.lora)+len(f.layers)+len(f.take)+len(f.drop) > 0
}

// addTo makes paths absolute, so that the steps still work in a daemon that has left the working directory.
func (f *changeFlags) addTo(steps *edit.Edits) (err error) {
	steps.Rename, err = parseEach("--rename", f.rename, parseRename)
	if err == nil {
		steps.Adapters, err = parseEach("--lora", f.lora, parseAdapter)
	}
	if err == nil {
		steps.Layers, err = parseLayers(f.layers)
	}
	if err == nil {
		steps.Take, err = parseEach("--take", f.take, parseTake)
	}
	if err == nil {
		steps.Drop, err = readPatterns(f.drop)
	}
	if err == nil && f.config != "" {
		steps.Config, err = source.Absolute(expandHome(f.config))
	}
	return err
}

func parseEach[T any](flag string, args []string, parse func(string) (T, error)) (parsed []T, _ error) {
	for _, arg := range args {
		value, err := parse(arg)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err) // arg may be a URL with a secret
		}
		parsed = append(parsed, value)
	}
	return parsed, nil
}

func parseRename(arg string) (edit.Rename, error) {
	from, to, ok := strings.Cut(arg, "=")
	if !ok {
		return edit.Rename{}, errors.New("write OLD=NEW, as in 'module.*=*'")
	}
	return edit.Rename{From: from, To: to}, nil
}

// parseAdapter takes what follows the last colon for the scale if it is a number, unless the whole
// is a path, such as run-10:30.
func parseAdapter(arg string) (adapter edit.Adapter, err error) {
	_, absent := os.Lstat(expandHome(arg))
	if colon := strings.LastIndexByte(arg, ':'); colon >= 0 {
		scale, notNumber := strconv.ParseFloat(arg[colon+1:], 64)
		_, stemAbsent := os.Lstat(expandHome(arg[:colon]))
		switch {
		case notNumber == nil && absent != nil:
			arg, adapter.Scale = arg[:colon], &scale
		case notNumber == nil && stemAbsent == nil:
			return adapter, fmt.Errorf("both %q and %q exist; add :1 for the first, or write the scale as +%s",
				arg, arg[:colon], arg[colon+1:])
		}
	}
	if arg == "" {
		return adapter, errors.New("name an adapter's file or folder")
	}
	adapter.Name, err = source.Absolute(expandHome(arg))
	return adapter, err
}

func parseLayers(lists []string) ([]int, error) {
	if len(lists) > 1 {
		return nil, errors.New("--layers takes one list; join them with commas")
	}
	orders, err := parseEach("--layers", lists, layers.ParseOrder)
	if len(orders) == 0 {
		return nil, err
	}
	return orders[0], nil
}

func parseTake(arg string) (edit.Take, error) {
	arg = source.Locate(arg) // a URL's query is no GLOB=MODEL
	pattern, path, hasPattern := strings.Cut(arg, "=")
	if !hasPattern && strings.HasSuffix(strings.ToLower(arg), ".npy") {
		pattern, path = "*", arg
	}
	if path == "" {
		return edit.Take{}, errors.New("write GLOB=MODEL, as in 'blk.0.*=other.gguf'")
	}
	path, err := source.Absolute(expandHome(path))
	if err == nil {
		pattern, err = readPattern(pattern)
	}
	return edit.Take{Pattern: pattern, Name: path}, err
}
