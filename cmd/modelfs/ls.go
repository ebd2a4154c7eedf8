package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
	"modelfs/fusefs/tree"
)

func newLsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ls [MODEL | FOLDER]... | MODEL TENSOR-GLOB...",
		Short: "List the tensors in a model, or the models in a folder",
		Long: `List the tensors of one model, or the models below a folder with the projector that
each is paired with. It reads headers only. A model that is damaged or refused is listed
with the cause, and makes the exit status 1.`,
		Example: `  modelfs ls model.gguf
  modelfs ls model.gguf 'blk.0.*'
  modelfs ls ~/models
  modelfs ls --json ~/.ollama/models | jq -r '.[].path'`,
	}
	asJSON := addJSONFlag(cmd)
	p := addPipelineFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		if len(paths) == 0 {
			paths = []string{"."}
		}
		if areGlobs(p, paths[1:]) {
			return listChosen(cmd.OutOrStdout(), p, paths[0], paths[1:], *asJSON)
		}
		root, err := p.root(paths...)
		if err != nil {
			return err
		}
		if root.Folder != nil {
			err := listModels(cmd.OutOrStdout(), p, root.Folder, *asJSON)
			if err == nil && !*asJSON && term.Width(cmd.OutOrStdout()) > 0 {
				say("these are models; modelfs ls MODEL '*', with the quotes, lists the tensors of one")
			}
			return err
		}
		m, err := p.load(root.Model)
		if err != nil {
			return err
		}
		defer m.Close()
		return listTensors(cmd.OutOrStdout(), m.Tensors, *asJSON)
	}
	return cmd
}

// areGlobs reports whether there are arguments, and none of them names a file or a folder.
func areGlobs(p *pipeline, args []string) bool {
	return len(args) > 0 && !slices.ContainsFunc(args, func(arg string) bool {
		_, err := p.models.Root(arg)
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENAMETOOLONG)
	})
}

func listChosen(out io.Writer, p *pipeline, path string, globs []string, asJSON bool) error {
	const orPath = "%w; and %s is no file or folder"
	chosen, err := newSelection(globs)
	if err != nil {
		return err
	}
	m, err := p.open(path)
	if err != nil {
		return fmt.Errorf(orPath, err, globs[0])
	}
	defer m.Close()
	tensors, err := selected(chosen, m.Tensors, tensorName)
	if err != nil {
		return fmt.Errorf(orPath, err, globs[0])
	}
	return listTensors(out, tensors, asJSON)
}

func listTensors(out io.Writer, tensors []*tensor.Tensor, asJSON bool) error {
	if asJSON {
		type row struct {
			Name        meta.Value `json:"name"`
			File        string     `json:"file"`
			DType       *string    `json:"dtype"`
			Shape       []int64    `json:"shape"`
			StoredBytes int64      `json:"stored_bytes"`
			Error       string     `json:"error,omitempty"`
		}
		rows := make([]row, len(tensors))
		for i, t := range tensors {
			rows[i] = row{meta.Of(t.Name), tree.ListedFile(t), nil, t.Shape, t.Raw.Size(), undecodable(t)}
			if t.DType != "" {
				rows[i].DType = &t.DType
			}
		}
		return term.WriteJSON(out, rows)
	}
	table := term.NewTable("TENSOR", "DTYPE", "SHAPE", ">STORED", "")
	for _, t := range inNaturalOrder(tensors, tensorName) {
		table.Add(t.Name, term.DType(t), term.Shape(t.Shape), term.Size(t.Raw.Size()), undecodable(t))
	}
	return table.Write(out)
}

// undecodable says why a tensor has only its stored bytes, or nothing if it has values.
func undecodable(t *tensor.Tensor) string {
	_, err := t.Data()
	return term.Undecodable(err)
}
