package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/catalog"
	"modelfs/formats/imatrix"
	"modelfs/internal/parallel"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff A B [TENSOR-GLOB]...",
		Short: "Say which tensors differ between two models, and by how much",
		Long: `Compare the values of two models of any formats, tensor by tensor. Errors are relative
to A. An original is paired with its GGUF conversion or ONNX export, and a prefix that only
one side has is ignored. The models of two folders are paired by path. Edits, such as
--layers, apply to A.

The exit status is 1 if a tensor differs, or if only one folder has a model. Metadata counts
too if the models are of one format, and so do the settings and vocabulary of two checkpoints
or of a conversion. With globs, only tensors count. So it is with --tolerance, except that a
conversion's settings and vocabulary must still agree.`,
		Example: `  modelfs diff model-f16.gguf model-q4_k_m.gguf --plot error.png
  modelfs diff base/ tuned/ '*.mlp.*' --top 10
  modelfs diff base.gguf tuned.gguf '*_exps.*' --axis 0
  modelfs diff original/ converted.gguf --tolerance 1e-3
  modelfs diff model-f16.gguf model-q4_k_m.gguf --imatrix imatrix.gguf --by role
  modelfs diff f16.gguf q4.gguf --imatrix imatrix.gguf --upgrade Q8_0 --budget 200MB --names`,
		Args: wants(cobra.MinimumNArgs(2)),
	}
	asJSON := addJSONFlag(cmd)
	d := &differ{cmd: cmd, pipeline: addPipelineFlags(cmd)}
	d.addFlags()
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := d.settleFlags()
		if err != nil {
			return usageError(cmd, err)
		}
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
	tolerance float64
	axis      int
	imatrix   string
	namesOnly bool
}

func (d *differ) run(pathA, pathB string, asJSON bool) error {
	pairs, err := d.pairModels(pathA, pathB)
	if err != nil {
		return err
	}
	if len(pairs) > 1 && (d.options.Weighted || d.options.Budget != nil || d.namesOnly) {
		return fmt.Errorf("--imatrix, --budget and --names are for one model, but the folders hold %d; name two files",
			len(pairs))
	}
	if len(pairs) > 1 {
		return d.diffFolders(pathA, pathB, pairs, asJSON)
	}
	pair, err := d.openCompared(pairs[0])
	if err != nil {
		return err
	}
	defer pair.close()
	diff := pair.Diff
	diff.PathA, diff.PathB = pathA, pathB
	if d.plot.path != "" {
		d.plot.add("", diff.HeatEntries())
	}
	if d.namesOnly {
		err = diff.WriteNames(d.cmd.OutOrStdout())
		warnIfUnweighted(diff)
	} else {
		err = writeReport(d.cmd, diff, asJSON)
	}
	err = cmp.Or(err, d.plot.write(diff.HeatMeasure(), pathA, pathB), unreadablePairs(diff))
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
	// paired has the models under the names by which they are paired.
	paired *pairing
}

func (p *openedPair) close() {
	p.a.Close()
	p.b.Close()
}

func (d *differ) openPair(models catalog.Pair) (*openedPair, error) {
	a, err := d.loadSource(models.A, d.load)
	if err != nil {
		return nil, err
	}
	b, err := d.loadSource(models.B, d.loadUnedited)
	if err != nil {
		a.Close()
		return nil, err
	}
	diff := &report.Diff{DiffOptions: d.options, PathA: models.A.Path, PathB: models.B.Path}
	pair := &openedPair{a: a, b: b, Diff: diff}
	pair.paired, err = pairUp(a.Container, b.Container)
	if err != nil {
		pair.close()
		return nil, err
	}
	sideA, sideB := pair.paired.a, pair.paired.b
	pair.Pairs, pair.Converted = compare.Match(sideA.Container, sideB.Container), pair.paired.converted
	pair.PrefixesA, pair.PrefixesB, pair.Notes = sideA.Prefixes, sideB.Prefixes, pair.paired.notes()
	return pair, nil
}

// loadSource opens a model, unless the plot would be written over it.
func (d *differ) loadSource(
	found *catalog.Model, load func(*catalog.Model) (*openedModel, error),
) (*openedModel, error) {
	model, err := load(found)
	if err == nil && d.plot.path != "" && model.Files.Holds(d.plot.path) {
		model.Close()
		d.plot.refusal = fmt.Errorf("%s is one of the models' files; give the plot another name", d.plot.path)
		return nil, d.plot.refusal
	}
	return model, err
}

// weigh gives the pairs their entries of the imatrix, if there is one.
func (d *differ) weigh(pair *openedPair) error {
	if !d.options.Weighted {
		return nil
	}
	m, err := imatrix.Load(pair.a.Files, expandHome(d.imatrix))
	if err != nil {
		return err
	}
	if d.plot.path != "" && pair.a.Files.Holds(d.plot.path) {
		return fmt.Errorf("%s is the imatrix; give the plot another name", d.plot.path)
	}
	if err := m.Check(pair.paired.a.Container); err != nil {
		return fmt.Errorf("%s: %w", pair.PathA, err)
	}
	compare.Weigh(pair.Pairs, m)
	return nil
}

func pairName(p *compare.Pair) string { return p.Name }

// openCompared compares two models, and leaves them open for the report.
func (d *differ) openCompared(models catalog.Pair) (*openedPair, error) {
	pair, err := d.openPair(models)
	if err != nil {
		return nil, err
	}
	if err := d.compare(pair); err != nil {
		pair.close()
		return nil, err
	}
	return pair, nil
}

// compare compares the chosen tensors of two models and, where that means something, their metadata.
func (d *differ) compare(pair *openedPair) (err error) {
	if pair.paired.unaligned != nil {
		warn(fmt.Errorf("tensors are paired by their own names: %w", pair.paired.unaligned))
	}
	if err := d.weigh(pair); err != nil {
		return err
	}
	pair.Pairs, err = selected(d.selection, pair.Pairs, pairName)
	if err != nil && pair.Converted {
		err = fmt.Errorf("%w; against a GGUF conversion the names are GGUF's, such as blk.0.attn_q.weight", err)
	}
	if err != nil {
		return err
	}
	progress := term.StartProgress(d.cmd.ErrOrStderr(), d.cmd.Name(), compare.TotalBytes(pair.Pairs))
	defer progress.Stop()
	// Side by side, since two vocabularies take as long as a gigabyte of equal tensors.
	return parallel.Each(2, 2, func(task int) error {
		if task == 0 {
			d.measure(progress, pair.Pairs)
		} else if len(d.selection.globs) == 0 {
			return pair.compareMetadata()
		}
		return nil
	})
}

func (d *differ) measure(progress pieces.Progress, pairs []*compare.Pair) {
	compare.Measure(progress, pairs)
	compare.PriceUpgrades(pairs, d.options.Upgrade)
	if d.options.Axis != nil {
		compare.FindEntries(progress, pairs, *d.options.Axis)
	}
}

func unreadablePairs(diff *report.Diff) error {
	return firstFailure(diff.Pairs, func(p *compare.Pair) error { return unreadableTensor(p.Name, p.Failure()) })
}

// warnIfUnweighted says what a list of names cannot show, such as that the imatrix has too few layers.
func warnIfUnweighted(diff *report.Diff) {
	if n := compare.Total(diff.Pairs).Unweighted; diff.Weighted && n > 0 {
		say(fmt.Sprintf("the imatrix lacks %d of the changed tensors; rel L2 stands in for their weighted error", n))
	}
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
