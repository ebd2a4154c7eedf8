package main

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/heatmap"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
)

func newDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff A B [TENSOR-GLOB]...",
		Short: "Say which tensors differ between two models, and by how much",
		Long: `Compare the values of two models of any formats, tensor by tensor. Errors are relative
to A. An original and its GGUF conversion are paired up by themselves.

The exit status is 1 if a tensor differs, or the metadata of two models of one format.
With globs or --tolerance, it depends on the tensors alone.`,
		Example: `  modelfs diff model-f16.gguf model-q4_k_m.gguf --plot error.png
  modelfs diff base/ tuned/ '*.mlp.*' --top 10
  modelfs diff original/ converted.gguf --tolerance 1e-3`,
		Args: wants(cobra.MinimumNArgs(2)),
	}
	var diff report.Diff
	flags := cmd.Flags()
	asJSON, p := addJSONFlag(cmd), addPipelineFlags(cmd)
	flags.IntVar(&diff.Top, "top", 0, "show only `N` changed tensors: the worst, or the first by --sort")
	flags.Var(&diff.Order, "sort", "order tensors by "+compare.Orders)
	flags.BoolVar(&diff.All, "all", false, "list every tensor, also those that are the same")
	tolerance := flags.Float64("tolerance", 0, "accept tensors whose relative L2 error is at most `X`")
	var plot diffPlotFlag
	flags.Var(&plot, "plot", "write a heat map of the error by layer and role to a .png or .svg file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if diff.Top < 0 || !(*tolerance >= 0) {
			return usageError(cmd, errors.New("--top and --tolerance take a number of 0 or more"))
		}
		if diff.Top > 0 && diff.All {
			return usageError(cmd, errors.New("give --top or --all, not both"))
		}
		if flags.Changed("tolerance") {
			diff.Tolerance = tolerance
		}
		diff.PathA, diff.PathB = args[0], args[1]
		a, err := p.open(diff.PathA)
		if err != nil {
			return err
		}
		defer a.Close()
		b, err := p.open(diff.PathB)
		if err != nil {
			return err
		}
		defer b.Close()
		if err := diffModels(cmd, &diff, a.Container, b.Container, args[2:]); err != nil {
			return err
		}
		if err := writeAnalysis(cmd, &diff, *asJSON); err != nil {
			return err
		}
		if err := plot.write(&diff, a, b); err != nil {
			return err
		}
		return diffOutcome(&diff, len(args) > 2)
	}
	return cmd
}

// diffModels fills in the findings of diff.
func diffModels(cmd *cobra.Command, diff *report.Diff, a, b *tensor.Container, globs []string) (err error) {
	if alignedA, alignedB, converted, err := hf.Align(a, b); err == nil {
		a, b, diff.Converted = alignedA, alignedB, converted
	} else if source.IsTransient(err) {
		return err
	} else {
		warn(fmt.Errorf("tensors are paired by their own names: %w", err))
	}
	diff.Pairs, err = selectByGlobs(compare.Match(a, b), globs, func(p *compare.Pair) string { return p.Name })
	if err != nil {
		if diff.Converted {
			return fmt.Errorf("%w; against a GGUF conversion the names are GGUF's, such as blk.0.attn_q.weight", err)
		}
		return err
	}
	var metadata sync.WaitGroup // two vocabularies take as long as a gigabyte of equal tensors
	if !diff.Converted && len(globs) == 0 {
		metadata.Go(func() { diff.Metadata, err = compare.Metadata(a.Metadata, b.Metadata) })
		diff.MetadataCounts = a.Format == b.Format && diff.Tolerance == nil
	}
	progress := term.StartProgress(cmd.ErrOrStderr(), cmd.Name(), compare.TotalBytes(diff.Pairs))
	defer progress.Stop()
	compare.Measure(progress, diff.Pairs)
	metadata.Wait()
	return err
}

func diffOutcome(diff *report.Diff, selected bool) error {
	err := firstFailure(diff.Pairs, func(p *compare.Pair) error { return unreadableTensor(p.Name, p.Err) })
	if err != nil {
		return err
	}
	if diff.Disjoint() {
		which := ""
		if selected {
			which = " among those chosen"
		}
		warn(fmt.Errorf("%s and %s have no tensor in common%s: one has names like %.100q, the other like %.100q",
			diff.PathA, diff.PathB, which, diff.Pairs[0].Name, diff.Pairs[len(diff.Pairs)-1].Name))
	}
	if diff.Differs() {
		return errFound
	}
	return nil
}

// A diffPlotFlag is --plot. It refuses a wrong name before the work is done.
type diffPlotFlag struct{ path, format string }

func (f *diffPlotFlag) String() string { return f.path }

func (f *diffPlotFlag) Type() string { return "FILE" }

func (f *diffPlotFlag) Set(path string) (err error) {
	f.path = path
	f.format, err = heatmap.FormatOf(path)
	return err
}

func (f *diffPlotFlag) write(diff *report.Diff, a, b *openedModel) error {
	if f.path == "" {
		return nil
	}
	if a.Files.Holds(f.path) || b.Files.Holds(f.path) {
		return fmt.Errorf("%s is one of the models' files; give the plot another name", f.path)
	}
	picture, err := diff.Plot(f.format)
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	return os.WriteFile(f.path, picture, 0o666)
}
