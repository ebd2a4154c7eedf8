package main

import (
	"io"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/fusefs/tree"
)

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [MODEL | FOLDER]...",
		Short: "List the tensors in a model, or the models in a folder",
		Long: `List the tensors of one model, or the models below a folder with the projector that
each is paired with. It reads headers only. A model that is damaged or refused is listed
with the cause, and makes the exit status 1.`,
		Example: `  modelfs ls model.gguf
  modelfs ls ~/models
  modelfs ls --json ~/.ollama/models | jq -r '.[].path'`,
	}
	asJSON := addJSONFlag(cmd)
	p := addPipelineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			paths = []string{"."}
		}
		root, err := p.models.Root(paths...)
		if err != nil {
			return err
		}
		if root.Folder != nil {
			return listModels(cmd.OutOrStdout(), p, root.Folder, *asJSON)
		}
		m, err := p.load(root.Model)
		if err != nil {
			return err
		}
		defer m.Close()
		return listTensors(cmd.OutOrStdout(), m.Container, *asJSON)
	}
	return cmd
}

func listTensors(out io.Writer, c *tensor.Container, asJSON bool) error {
	if asJSON {
		type row struct {
			Name        meta.Value `json:"name"`
			File        string     `json:"file"`
			DType       *string    `json:"dtype"`
			Shape       []int64    `json:"shape"`
			StoredBytes int64      `json:"stored_bytes"`
			Error       string     `json:"error,omitempty"`
		}
		rows := make([]row, len(c.Tensors))
		for i, t := range c.Tensors {
			rows[i] = row{meta.Of(t.Name), tree.ListedFile(t), nil, t.Shape, t.Raw.Size(), undecodable(t)}
			if t.DType != "" {
				rows[i].DType = &t.DType
			}
		}
		return term.WriteJSON(out, rows)
	}
	table := term.NewTable("TENSOR", "DTYPE", "SHAPE", ">STORED", "")
	for _, t := range c.Tensors {
		table.Add(t.Name, term.DType(t), term.Shape(t.Shape), term.Size(t.Raw.Size()), undecodable(t))
	}
	return table.Write(out)
}

// undecodable says why a tensor has only its stored bytes, or nothing if it has values.
func undecodable(t *tensor.Tensor) string {
	_, err := t.Data()
	return term.Undecodable(err)
}
