package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/transform/hf"
	"modelfs/internal/parallel"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff A B [TENSOR-GLOB]...",
		Short: "Say which tensors differ between two models, and by how much",
		Long: `Compare the values of two models of any formats, tensor by tensor. Errors are relative
to A. An original and its GGUF conversion are paired up by themselves. Of two folders,
all the models are paired by path, but for a trainer's state.

The exit status is 1 if a tensor differs, or the metadata of two models of one format.
With globs or --tolerance, it depends on the tensors alone. A model that only one folder
has is a difference.`,
		Example: `  modelfs diff model-f16.gguf model-q4_k_m.gguf --plot error.png
  modelfs diff base/ tuned/ '*.mlp.*' --top 10
  modelfs diff original/ converted.gguf --tolerance 1e-3`,
		Args: wants(cobra.MinimumNArgs(2)),
	}
	asJSON := addJSONFlag(cmd)
	d := &differ{cmd: cmd, pipeline: addPipelineFlags(cmd)}
	flags := cmd.Flags()
	flags.IntVar(&d.options.Top, "top", 0, "show only `N` changed tensors: the worst, or the first by --sort")
	flags.Var(&d.options.Order, "sort", "order tensors by "+compare.Orders)
	flags.BoolVar(&d.options.All, "all", false, "list every tensor, also those that are the same")
	tolerance := flags.Float64("tolerance", 0, "accept tensors whose relative L2 error is at most `X`")
	flags.Var(&d.plot, "plot", "write a heat map of the error by layer and role to a .png or .svg file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if d.options.Top < 0 || !(*tolerance >= 0) {
			return usageError(cmd, errors.New("--top and --tolerance take a number of 0 or more"))
		}
		if d.options.Top > 0 && d.options.All {
			return usageError(cmd, errors.New("give --top or --all, not both"))
		}
		if flags.Changed("tolerance") {
			d.options.Tolerance = tolerance
		}
		var err error
		d.selection, err = newSelection(args[2:])
		if err != nil {
			return err
		}
		return d.run(args[0], args[1], *asJSON)
	}
	return cmd
}

// A differ is one run of diff.
type differ struct {
	*pipeline
	cmd       *cobra.Command
	options   report.DiffOptions
	selection *selection
	plot      plotFlag
}

func (d *differ) run(pathA, pathB string, asJSON bool) error {
	pairs, err := d.pairModels(pathA, pathB)
	if err != nil {
		return err
	}
	if len(pairs) > 1 {
		return d.diffFolders(pathA, pathB, pairs, asJSON)
	}
	diff, err := d.compare(pairs[0])
	if err != nil {
		return err
	}
	diff.PathA, diff.PathB = pathA, pathB
	d.plot.add("", diff.HeatEntries())
	err = cmp.Or(writeReport(d.cmd, diff, asJSON), d.plot.write(pathA, pathB), unreadablePairs(diff))
	if err != nil {
		return err
	}
	d.warnIfDisjoint(diff)
	if diff.Differs() {
		return errFound
	}
	return nil
}

// pairModels pairs all the models of two folders, or else the one model that each path stands for.
func (d *differ) pairModels(pathA, pathB string) ([]catalog.Pair, error) {
	inA, errA := d.models.All(pathA)
	inB, errB := d.models.All(pathB)
	if len(inA) == 0 || len(inB) == 0 {
		return nil, cmp.Or(errA, errB)
	}
	if inA[0].Place != "." && inB[0].Place != "." {
		pairs := catalog.Pairs(inA, inB)
		if len(pairs) == 1 && len(inA)+len(inB) > 2 {
			say(fmt.Sprintf("comparing %s with %s, and not the trainer's state", pairs[0].A.Path, pairs[0].B.Path))
		}
		return pairs, cmp.Or(errA, errB)
	}
	a, errA := d.find(pathA)
	b, errB := d.find(pathB)
	return []catalog.Pair{{A: a, B: b}}, cmp.Or(errA, errB)
}

// An openedPair is two models whose tensors have been matched, but not yet compared.
type openedPair struct {
	a, b *openedModel
	*report.Diff
	// unaligned says why an original and its GGUF conversion are paired by their own names.
	unaligned error
}

func (p *openedPair) close() {
	p.a.Close()
	p.b.Close()
}

func (d *differ) openPair(models catalog.Pair) (*openedPair, error) {
	a, err := d.loadSource(models.A)
	if err != nil {
		return nil, err
	}
	b, err := d.loadSource(models.B)
	if err != nil {
		a.Close()
		return nil, err
	}
	diff := &report.Diff{DiffOptions: d.options, PathA: models.A.Path, PathB: models.B.Path}
	pair := &openedPair{a: a, b: b, Diff: diff}
	alignedA, alignedB, converted, err := hf.Align(a.Container, b.Container)
	if source.IsTransient(err) {
		pair.close()
		return nil, err
	}
	if err != nil {
		alignedA, alignedB, pair.unaligned = a.Container, b.Container, err
	}
	pair.Pairs, pair.Converted = compare.Match(alignedA, alignedB), converted
	return pair, nil
}

// loadSource opens a model, unless the plot would be written over it.
func (d *differ) loadSource(found *catalog.Model) (*openedModel, error) {
	model, err := d.load(found)
	if err == nil && d.plot.path != "" && model.Files.Holds(d.plot.path) {
		model.Close()
		d.plot.refusal = fmt.Errorf("%s is one of the models' files; give the plot another name", d.plot.path)
		return nil, d.plot.refusal
	}
	return model, err
}

func pairName(p *compare.Pair) string { return p.Name }

// compare compares the chosen tensors of two models and, where that means something, their metadata.
func (d *differ) compare(models catalog.Pair) (*report.Diff, error) {
	pair, err := d.openPair(models)
	if err != nil {
		return nil, err
	}
	defer pair.close()
	if pair.unaligned != nil {
		warn(fmt.Errorf("tensors are paired by their own names: %w", pair.unaligned))
	}
	pair.Pairs, err = selected(d.selection, pair.Pairs, pairName)
	if err != nil && pair.Converted {
		err = fmt.Errorf("%w; against a GGUF conversion the names are GGUF's, such as blk.0.attn_q.weight", err)
	}
	if err != nil {
		return nil, err
	}
	progress := term.StartProgress(d.cmd.ErrOrStderr(), d.cmd.Name(), compare.TotalBytes(pair.Pairs))
	defer progress.Stop()
	// Side by side, since two vocabularies take as long as a gigabyte of equal tensors.
	return pair.Diff, parallel.Each(2, 2, func(task int) (err error) {
		if task == 0 {
			compare.Measure(progress, pair.Pairs)
		} else if !pair.Converted && len(d.selection.globs) == 0 {
			err = pair.CompareMetadata(pair.a.Metadata, pair.b.Metadata)
			// Without tensors, metadata is all that there is to go by.
			pair.MetadataCounts = pair.a.Format == pair.b.Format && pair.Tolerance == nil || len(pair.Pairs) == 0
		}
		return err
	})
}

func unreadablePairs(diff *report.Diff) error {
	return firstFailure(diff.Pairs, func(p *compare.Pair) error { return unreadableTensor(p.Name, p.Err) })
}

func (d *differ) warnIfDisjoint(diff *report.Diff) {
	if !diff.Disjoint() {
		return
	}
	which := ""
	if len(d.selection.globs) > 0 {
		which = " among those chosen"
	}
	warn(fmt.Errorf("%s and %s have no tensor in common%s: one has names like %.100q, the other like %.100q",
		diff.PathA, diff.PathB, which, diff.Pairs[0].Name, diff.Pairs[len(diff.Pairs)-1].Name))
}
