package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/analysis/stats"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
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
	asJSON, stored := addJSONFlag(cmd), addStoredFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		files := source.NewSet()
		defer files.Close()
		var verdict report.Verdict
		switch c, err := openModel(files, args[0], stored.transform); {
		case err == nil:
			verdict.Oddities = c.Oddities
			if verdict.Tensors, err = analyseTensors(cmd, c, args[1:], stats.Verify); err != nil {
				return err
			}
		case refusedAsDamaged(args[0], err):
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

// refusedAsDamaged reports whether a failure to open lies in a model's contents, rather than in the
// path or the storage.
func refusedAsDamaged(path string, refusal error) bool {
	if source.IsTransient(refusal) || errors.Is(refusal, tensor.ErrNotModel) {
		return false
	}
	if isFolder(path) {
		_, err := new(catalog.Catalog).One(path)
		return err == nil
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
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
