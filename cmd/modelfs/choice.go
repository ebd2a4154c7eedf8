package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// A choice is the value of a flag that takes one of a few words.
type choice struct {
	chosen *string
	words  []string
	// kind stands for the value in the help.
	kind string
}

// addTo adds the flag, and its words to shell completion.
func (c choice) addTo(cmd *cobra.Command, name, usage string) {
	cmd.Flags().Var(c, name, usage)
	completeFrom(cmd, name, c.words...)
}

func (c choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("the choices are %s", strings.Join(c.words, ", "))
	}
	*c.chosen = word
	return nil
}

func (c choice) String() string { return *c.chosen }

func (c choice) Type() string { return c.kind }

func addSortFlag(cmd *cobra.Command, chosen *string, orders []string) {
	choice{chosen, orders, "KEY"}.addTo(cmd, "sort", "order tensors by "+strings.Join(orders, ", "))
}
