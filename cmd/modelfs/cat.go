package main

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/blob"
	"modelfs/formats/catalog"
	"modelfs/fusefs/tree"
)

func newCatCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat SOURCE FILE...",
		Short: "Write files of the tree to standard output, without FUSE",
		Long: `Write files to standard output as a mount of SOURCE would show them. For a view that
does not exist, cat says why.`,
		Example: `  modelfs cat model.gguf metadata.json | jq .metadata
  modelfs cat model.gguf output.weight.npy > output.npy
  modelfs cat model.gguf 'token_embd.weight[42,0:8].txt'
  modelfs cat model.gguf hf/config.json
  modelfs cat ~/models llama/model.gguf/token_embd.weight.f16 | sha256sum`,
		Args: wants(cobra.MinimumNArgs(2)),
	}
	flags := addTreeFlags(cmd)
	flags.quiet = true
	cmd.ValidArgsFunction = func(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return completeTreePath(flags, args[0], typed)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return cat(cmd, flags, args[0], args[1:]) }
	return cmd
}

func cat(cmd *cobra.Command, flags *treeFlags, source string, names []string) error {
	shown, err := catTree(flags, source, path.Clean(names[0]))
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	toTerminal := term.Width(out) > 0
	// All files are opened first, so that a wrong name writes nothing and all are of one version.
	var files []blob.Blob
	for _, name := range names {
		name = path.Clean(name)
		file, err := shown.OpenBlob(name)
		if err != nil {
			return fmt.Errorf("%s: %s: %w", source, name, errors.Unwrap(err))
		}
		defer file.Close()
		if toTerminal && !isTextFile(name) {
			return fmt.Errorf("%s is not text that is safe on a terminal; redirect it, or ask for a tensor's .txt",
				name)
		}
		files = append(files, file.Blob)
	}
	contents := blob.Concat(files...)
	if toTerminal {
		return term.CopyText(out, blob.Reader(contents))
	}
	defer showFetching(source).Stop()
	return blob.Copy(cmd.Context(), out, contents)
}

func isTextFile(name string) bool { return path.Ext(name) == ".json" || path.Ext(name) == ".txt" }

// catTree returns the tree of a folder if name leads into it, else that of the one model in source.
func catTree(flags *treeFlags, source, name string) (tree.FS, error) {
	root, err := flags.root(source)
	if err != nil {
		return tree.FS{}, err
	}
	if root.Folder != nil {
		first, _, nested := strings.Cut(name, "/")
		if _, err := root.Folder.Lookup(first); err != nil || !nested {
			model, err := flags.find(source)
			if err != nil {
				return tree.FS{}, err
			}
			root = catalog.Entry{Model: model}
		}
	}
	shown, err := flags.newTree(root, tree.Options{})
	if err != nil {
		return tree.FS{}, err
	}
	return tree.FS{Root: shown.Root}, nil
}
