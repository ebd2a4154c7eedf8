package main

import (
	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/analysis/stats"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify MODEL [TENSOR-GLOB]...",
		Short: "Read a whole model, and report damage, NaN and Inf",
		Long: `Read every tensor. Report faults of structure such as overlaps and trailing bytes,
tensors that cannot be read or fail a CRC, and NaN or Inf with the index of the first.

The exit status is 1 if there is any of these, or the model is too damaged to open.`,
		Example: `  modelfs verify model.gguf
  modelfs verify model.gguf '*_exps.*'`,
		Args: wants(cobra.MinimumNArgs(1)),
	}
	asJSON, p := addJSONFlag(cmd), addPipelineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		found, err := p.find(args[0])
		if err != nil {
			return err
		}
		var verdict report.Verdict
		model, err := p.load(found)
		switch {
		case err == nil:
			defer model.Close()
			verdict.Oddities = model.Oddities
			verdict.Tensors, err = analyseTensors(cmd, model.Container, args[1:], stats.Verify)
			if err != nil {
				return err
			}
		case catalog.IsDamage(err):
			verdict.Refusal = err
		default:
			return err
		}
		if err := writeAnalysis(cmd, &verdict, *asJSON); err != nil {
			return err
		}
		return verifyOutcome(&verdict)
	}
	return cmd
}

// verifyOutcome takes a source that changed or a failing disk for trouble: it says nothing of the model.
func verifyOutcome(verdict *report.Verdict) error {
	err := firstFailure(verdict.Tensors, func(r *stats.Result) error {
		if source.IsTransient(r.Err) {
			return unreadableTensor(r.Name, r.Err)
		}
		return nil
	})
	if err == nil && verdict.Damaged() {
		return errFound
	}
	return err
}
