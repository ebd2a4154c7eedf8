package main

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/formats/codec"
	"modelfs/formats/layout"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/quantize"
	"modelfs/fusefs/tree"
	"modelfs/internal/text"
)

// This file holds what shell completion knows of models. The model is a command's first argument.

// addCompletions teaches the commands their flags that take tensors, keys or types, and their globs.
func addCompletions(commands []*cobra.Command) {
	flags := map[string]cobra.CompletionFunc{
		"drop":   completeNames(tensorNames),
		"rename": completeBeforeEquals(tensorNames),
		"take":   completeBeforeEquals(tensorNames),
		"get":    completeNames(keyNames),
		"unset":  completeNames(keyNames),
		"set":    completeBeforeEquals(keyNames),
		"type":   completeType,
		"upgrade": func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return tensorTypes(), cobra.ShellCompDirectiveNoFileComp
		},
	}
	firstGlob := map[string]int{"ls": 1, "stats": 1, "verify": 1, "hash": 1, "diff": 2}
	for _, cmd := range commands {
		for name, complete := range flags {
			if cmd.Flags().Lookup(name) != nil {
				cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
			}
		}
		if first, ok := firstGlob[cmd.Name()]; ok {
			cmd.ValidArgsFunction = completeGlobs(first)
		}
	}
}

func completeFrom(cmd *cobra.Command, flag string, choices ...string) {
	complete := cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, complete))
}

// offer returns the names that start as typed. It leaves out those that a shell or a terminal would
// act on, since they come from a file.
func offer(names []string, typed string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, typed) || text.Printable(name) != name || strings.ContainsAny(name, "$`\\\"'<>")
	})
}

func tensorNames(model *openedModel) []string {
	return tensor.Names(inNaturalOrder(model.Tensors, tensorName))
}

func keyNames(model *openedModel) []string {
	metadata, _ := withDescription(model.Container) // as much as can be read
	return keysOf(metadata)
}

func openToComplete(cmd *cobra.Command, path string) (*openedModel, error) {
	p := new(pipeline)
	p.steps.Stored, _ = cmd.Flags().GetBool("stored")
	p.models.OneShard, _ = cmd.Flags().GetBool("one-shard")
	return p.open(path)
}

// pairedNames returns the names that diff's globs match, which for a conversion are the GGUF's.
func pairedNames(cmd *cobra.Command, pathB string) func(*openedModel) []string {
	return func(a *openedModel) []string {
		b, err := openToComplete(cmd, pathB)
		if err != nil {
			return tensorNames(a)
		}
		defer b.Close()
		paired, err := pairUp(a.Container, b.Container)
		if err != nil {
			return nil
		}
		both := slices.Concat(paired.a.Tensors, paired.b.Tensors)
		return slices.Compact(tensor.Names(inNaturalOrder(both, tensorName)))
	}
}

func completeNames(names func(*openedModel) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		model, err := openToComplete(cmd, args[0])
		if err != nil {
			return nil, cobra.ShellCompDirectiveDefault
		}
		defer model.Close()
		return offer(names(model), typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeBeforeEquals completes NAME= and leaves what follows to the shell.
func completeBeforeEquals(names func(*openedModel) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if strings.Contains(typed, "=") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		found, directive := completeNames(names)(cmd, args, typed)
		return affix("", found, "="), directive | cobra.ShellCompDirectiveNoSpace
	}
}

func completeGlobs(first int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) < first {
			return nil, cobra.ShellCompDirectiveDefault
		}
		names := tensorNames
		if cmd.Name() == "diff" {
			names = pairedNames(cmd, args[1])
		}
		found, directive := completeNames(names)(cmd, args, typed)
		if len(found) == 0 && cmd.Name() == "ls" { // which also takes more paths
			directive = cobra.ShellCompDirectiveDefault
		}
		return found, directive
	}
}

func tensorTypes() (names []string) {
	for _, typ := range codec.All() {
		if _, err := quantize.TypeNamed(typ.Name); err == nil {
			names = append(names, typ.Name)
		}
	}
	return names
}

// completeType completes a type for the whole model, or else either side of TENSOR=TYPE.
func completeType(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if cut := strings.LastIndexByte(typed, '='); cut >= 0 {
		return offer(affix(typed[:cut+1], tensorTypes(), ""), typed), cobra.ShellCompDirectiveNoFileComp
	}
	if whole := offer(append([]string{"f16", "bf16", "f32"}, quantize.Mixes()...), typed); len(whole) > 0 {
		return whole, cobra.ShellCompDirectiveNoFileComp
	}
	return completeBeforeEquals(tensorNames)(cmd, args, typed)
}

func affix(prefix string, names []string, suffix string) (affixed []string) {
	for _, name := range names {
		affixed = append(affixed, prefix+name+suffix)
	}
	return affixed
}

// completeTreePath offers what a directory lists and, in a model's, the views. Those of a tensor come
// once its whole name is typed.
func completeTreePath(flags *treeFlags, source, typed string) ([]string, cobra.ShellCompDirective) {
	folder, base := path.Split(typed)
	var names []string
	shown, err := catTree(flags, source, typed)
	if err == nil {
		names = namesInTree(shown, path.Clean(folder), base)
	} else if root, err := flags.root(source); err == nil && root.Folder != nil { // of several models
		entries, _ := root.Folder.Entries()
		for _, entry := range entries {
			names = append(names, entry.Name+"/")
		}
	}
	slices.Sort(names)
	names = offer(affix(folder, slices.Compact(names), ""), typed)
	if len(names) == 1 && strings.HasSuffix(names[0], "/") {
		return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func namesInTree(shown tree.FS, folder, typed string) (names []string) {
	entries, _ := fs.ReadDir(shown, folder)
	isModel := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == layout.IndexName })
	for _, entry := range entries {
		name := entry.Name()
		stem := strings.TrimSuffix(name, path.Ext(name))
		switch {
		case !entry.Type().IsRegular():
			names = append(names, name+"/")
		case isModel && name != layout.IndexName && strings.HasPrefix(typed, stem):
			names = append(append(names, name), affix(stem+".", tree.Views(), "")...)
		default:
			names = append(names, name)
		}
	}
	if isModel {
		names = append(names, modelViews(shown, folder, typed)...)
	}
	return names
}

// modelViews returns the views of a whole model that start as typed, without those that it lacks.
// GGUF files are not asked for, since there is one for each mix and each may take a conversion.
func modelViews(shown tree.FS, folder, typed string) []string {
	return slices.DeleteFunc(offer(tree.ModelViews(), typed), func(name string) bool {
		if path.Ext(name) == ".gguf" {
			return false
		}
		_, err := fs.Stat(shown, path.Join(folder, name))
		return err != nil
	})
}
