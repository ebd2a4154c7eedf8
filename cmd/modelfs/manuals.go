//go:build manuals

// The release build runs this to make the manual pages and shell completions. The tag keeps the
// Markdown and YAML libraries behind them out of the product.

package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func init() {
	toolCommands = append(toolCommands, &cobra.Command{
		Use:    "manuals DIR",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			root, man, completions := cmd.Root(), args[0]+"/man", args[0]+"/completions"
			root.DisableAutoGenTag = true
			return errors.Join(
				os.MkdirAll(man, 0o755),
				os.MkdirAll(completions, 0o755),
				doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "modelfs", Manual: "modelfs manual"}, man),
				root.GenBashCompletionFileV2(completions+"/modelfs.bash", true),
				root.GenZshCompletionFile(completions+"/_modelfs"),
				root.GenFishCompletionFile(completions+"/modelfs.fish", true),
			)
		},
	})
}
