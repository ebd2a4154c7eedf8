package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/tensor"
	"modelfs/internal/glob"
)

// This file holds what diff, stats, verify and hash share.

type analysisResult interface {
	WriteText(io.Writer) error
	WriteJSON(io.Writer) error
}

func writeAnalysis(cmd *cobra.Command, result analysisResult, asJSON bool) error {
	if asJSON {
		return result.WriteJSON(cmd.OutOrStdout())
	}
	return result.WriteText(cmd.OutOrStdout())
}

// selectByGlobs returns the items whose names match a glob, or all if there is none.
func selectByGlobs[T any](items []T, globs []string, name func(T) string) ([]T, error) {
	if len(globs) == 0 {
		return items, nil
	}
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	matched, err := glob.Select(names, globs...)
	if err != nil {
		return nil, err
	}
	var chosen []T
	for i, item := range items {
		if matched[i] {
			chosen = append(chosen, item)
		}
	}
	return chosen, nil
}

// analyseTensors runs analyse on the tensors that the globs choose, showing its progress.
func analyseTensors[R any](
	cmd *cobra.Command, c *tensor.Container, globs []string, analyse func(pieces.Progress, []*tensor.Tensor) []R,
) ([]R, error) {
	tensors, err := selectByGlobs(c.Tensors, globs, func(t *tensor.Tensor) string { return t.Name })
	if err != nil {
		return nil, err
	}
	progress := term.StartProgress(cmd.ErrOrStderr(), cmd.Name(), pieces.TotalBytes(tensors))
	defer progress.Stop()
	return analyse(progress, tensors), nil
}

// firstFailure returns the first of the results' errors with a count of the others, or nil.
func firstFailure[R any](results []R, failure func(R) error) (first error) {
	others := 0
	for _, result := range results {
		if err := failure(result); first == nil {
			first = err
		} else if err != nil {
			others++
		}
	}
	if others > 0 {
		return fmt.Errorf("%w (and %d more)", first, others)
	}
	return first
}

// unreadableTensor names the tensor in an error, if there is one.
func unreadableTensor(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tensor %.100q cannot be read: %w", name, err)
}
