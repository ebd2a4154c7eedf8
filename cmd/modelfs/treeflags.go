package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/formats/catalog"
	"modelfs/formats/layout"
	"modelfs/fusefs/tree"
)

// treeFlags are the flags that decide what the tree shows, for mount and cat alike.
type treeFlags struct {
	views  []string
	stored *storedFlag
	edits  *editFlags
}

func addTreeFlags(cmd *cobra.Command) *treeFlags {
	f := &treeFlags{stored: addStoredFlag(cmd), edits: addEditFlags(cmd)}
	cmd.Flags().StringSliceVar(&f.views, "view", nil, "list these `views` of each tensor: "+strings.Join(tree.Views(), ", "))
	completeFrom(cmd, "view", tree.Views()...)
	return f
}

func completeFrom(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *treeFlags) newTree(models *catalog.Catalog, root catalog.Entry, shared bool) (*tree.Tree, error) {
	options := tree.Options{Shared: shared}
	for _, suffix := range f.views {
		suffix = strings.TrimSpace(suffix)
		options.Views = append(options.Views, suffix)
		// A group's .raw is its main member alone, so a listing of .raw files would lose the others.
		*f.stored = *f.stored || suffix == layout.RawSuffix
	}
	if f.edits.any() && root.Model == nil {
		return nil, errors.New("edits apply to one model; name its file")
	}
	edit, err := f.edits.transform()
	if err != nil {
		return nil, err
	}
	options.Transform = chain(edit, f.stored.transform)
	return tree.New(models, root, options)
}
