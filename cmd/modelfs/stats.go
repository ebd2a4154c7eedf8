package main

import (
	"errors"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/analysis/stats"
)

func newStatsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stats MODEL [TENSOR-GLOB]...",
		Short: "Show each tensor's range, mean, deviation and histogram",
		Long: `Show each tensor's least and greatest value, mean, standard deviation, share of zeros,
counts of NaN and Inf, and a histogram whose heights are logarithmic. The figures
cover the finite values.`,
		Example: `  modelfs stats model.gguf
  modelfs stats model.gguf '*norm*'
  modelfs stats model.gguf --sort std --top 10
  modelfs stats --json model.gguf | jq '.tensors | map_values(.std)'`,
		Args: wants(cobra.MinimumNArgs(1)),
	}
	asJSON, p := addJSONFlag(cmd), addPipelineFlags(cmd)
	var shown report.Stats
	cmd.Flags().IntVar(&shown.Top, "top", 0,
		"show only `N` tensors: those with the largest values, or the first by --sort")
	addSortFlag(cmd, (*string)(&shown.Order), stats.Orders)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if shown.Top < 0 {
			return usageError(cmd, errors.New("--top takes a number of 0 or more"))
		}
		chosen, err := newSelection(args[1:])
		if err != nil {
			return err
		}
		model, err := p.open(args[0])
		if err != nil {
			return err
		}
		defer model.Close()
		shown.Results, err = analyseTensors(cmd, model, chosen, stats.Describe)
		if err != nil {
			return err
		}
		if err := writeReport(cmd, shown, *asJSON); err != nil {
			return err
		}
		return firstFailure(shown.Results, func(r *stats.Result) error { return unreadableTensor(r.Name, r.Err) })
	}
	return cmd
}
