package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/digest"
	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/formats/tensor"
)

func newHashCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hash MODEL [TENSOR-GLOB]...",
		Short: "Hash each tensor and the whole model by their contents",
		Long: `Print a digest of each tensor, sorted by name, and on the last line one of them all.
They are built on SHA-256 and cover all that determines the values, but not the
order of the tensors, the sharding, the file's name or the metadata.`,
		Example: `  modelfs hash model.gguf | tail -1
  diff <(modelfs hash --values a.safetensors) <(modelfs hash --values b.pt)`,
		Args: wants(cobra.MinimumNArgs(1)),
	}
	asJSON, p := addJSONFlag(cmd), addPipelineFlags(cmd)
	byValue := cmd.Flags().Bool("values", false,
		"hash decoded values, so that equal weights match across formats and types")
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
		hash := func(progress pieces.Progress, tensors []*tensor.Tensor) []*digest.Result {
			return digest.Tensors(progress, tensors, *byValue)
		}
		results, err := analyseTensors(cmd, model, chosen, hash)
		if err != nil {
			return err
		}
		if err := firstFailure(results, func(r *digest.Result) error { return r.Undecodable }); err != nil {
			warn(fmt.Errorf("hashed as stored: %w", err))
		}
		if err := writeReport(cmd, report.Hashes(results), *asJSON); err != nil {
			return err
		}
		return firstFailure(results, func(r *digest.Result) error { return unreadableTensor(r.Name, r.Err) })
	}
	return cmd
}
