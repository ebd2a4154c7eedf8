package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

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
	set, err := glob.Compile(globs...)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	matched, err := set.Select(names)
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

// unreadableAmong returns one error for all the tensors that failed, or nil if none did.
func unreadableAmong[T any](results []T, failure func(T) (name string, err error)) (first error) {
	others := 0
	for _, result := range results {
		switch name, err := failure(result); {
		case err == nil:
		case first == nil:
			first = fmt.Errorf("tensor %.100q cannot be read: %w", name, err)
		default:
			others++
		}
	}
	if others > 0 {
		return fmt.Errorf("%w (nor can %d more)", first, others)
	}
	return first
}
