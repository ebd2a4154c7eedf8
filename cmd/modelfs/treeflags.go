package main

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/catalog"
	"modelfs/formats/layout"
	"modelfs/fusefs/tree"
)

// treeFlags are the flags that decide what the tree shows, for mount and cat alike.
type treeFlags struct {
	*pipeline
	edits *editFlags
	views []string
	// quiet keeps the edits from saying what they matched.
	quiet bool
}

func addTreeFlags(cmd *cobra.Command) *treeFlags {
	f := &treeFlags{pipeline: addReadFlags(cmd), edits: addEditFlags(cmd)}
	cmd.Flags().StringSliceVar(&f.views, "view", nil,
		"list these `VIEWS` of each tensor: "+strings.Join(tree.Views(), ", "))
	completeFrom(cmd, "view", tree.Views()...)
	return f
}

// newTree adds what the flags say to options.
func (f *treeFlags) newTree(root catalog.Entry, options tree.Options) (*tree.Tree, error) {
	if f.edits.any() && root.Model == nil {
		return nil, errors.New("edits apply to one model; name its file")
	}
	if err := f.edits.addTo(&f.steps); err != nil {
		return nil, err
	}
	for i, take := range f.steps.Take {
		// A mount's folder is empty only when it has been unmounted.
		_, err := os.Stat(take.Name + "/" + catalog.OriginName)
		f.steps.Take[i].MayBeEmpty = errors.Is(err, fs.ErrNotExist)
	}
	for i, suffix := range f.views {
		f.views[i] = strings.TrimSpace(suffix)
	}
	// A group's .raw is its main member alone, so a listing of .raw files would lose the others.
	if slices.Contains(f.views, layout.RawSuffix) {
		f.steps.Stored = true
	}
	var report editReport
	if !f.quiet {
		f.steps.Report = report.add
	}
	options.Views, options.Steps = f.views, f.steps
	progress := new(term.Progress)
	if root.Model != nil {
		progress = showFetching(root.Model.Path)
	}
	shown, err := tree.New(&f.models, root, options)
	progress.Stop()
	if err == nil {
		report.say()
	}
	return shown, err
}
