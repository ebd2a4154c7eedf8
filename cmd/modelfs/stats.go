package main

import (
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
  modelfs stats --json model.gguf | jq '.tensors | map_values(.std)'`,
		Args: wants(cobra.MinimumNArgs(1)),
	}
	asJSON, p := addJSONFlag(cmd), addPipelineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		chosen, err := newSelection(args[1:])
		if err != nil {
			return err
		}
		model, err := p.open(args[0])
		if err != nil {
			return err
		}
		defer model.Close()
		results, err := analyseTensors(cmd, model, chosen, stats.Describe)
		if err != nil {
			return err
		}
		if err := writeReport(cmd, report.Stats(results), *asJSON); err != nil {
			return err
		}
		return firstFailure(results, func(r *stats.Result) error { return unreadableTensor(r.Name, r.Err) })
	}
	return cmd
}
