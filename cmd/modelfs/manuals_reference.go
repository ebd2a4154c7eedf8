//go:build manuals

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// minSharing is how many commands must have a flag for the reference to describe it only once.
const minSharing = 3

const flagsHeading = "| Flag | Meaning |\n|---|---|\n"

func init() {
	toolCommands = append(toolCommands, &cobra.Command{
		Use:    "reference FILE",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return os.WriteFile(args[0], []byte(referencePage(cmd.Root())), 0o666)
		},
	})
}

// referencePage renders the help of all commands as one page of Markdown.
func referencePage(root *cobra.Command) string {
	commands := slices.DeleteFunc(slices.Clone(root.Commands()), func(cmd *cobra.Command) bool {
		return !cmd.IsAvailableCommand() || cmd.HasSubCommands()
	})
	var page strings.Builder
	fmt.Fprintf(&page, "<!-- Generated from the program's help by go generate. Do not edit. -->\n# Commands\n\n%s\n\n",
		escapeMarkdown(root.Long))
	page.WriteString("`modelfs COMMAND --help` adds examples. `modelfs completion SHELL` writes a script for\n" +
		"bash, zsh or fish that completes tensors, views, keys and types.\n")
	users := map[string][]string{} // by the flag's row
	for _, cmd := range commands {
		for _, row := range flagRows(cmd) {
			users[row] = append(users[row], cmd.Name())
		}
	}
	shared := map[string][]string{} // the rows, by the commands that have them
	var sharers []string
	for _, cmd := range commands {
		fmt.Fprintf(&page, "\n## %s\n\n`modelfs %s`\n\n%s\n", cmd.Name(), cmd.Use, escapeMarkdown(description(cmd)))
		heading := "\n" + flagsHeading
		for _, row := range flagRows(cmd) {
			names := strings.Join(users[row], ", ")
			switch {
			case len(users[row]) < minSharing:
				page.WriteString(heading + row)
				heading = ""
			case users[row][0] == cmd.Name():
				if shared[names] == nil {
					sharers = append(sharers, names)
				}
				shared[names] = append(shared[names], row)
			}
		}
	}
	page.WriteString("\n## Shared flags\n")
	for _, names := range sharers {
		fmt.Fprintf(&page, "\nOf %s:\n\n%s%s", names, flagsHeading, strings.Join(shared[names], ""))
	}
	return page.String()
}

func description(cmd *cobra.Command) string {
	if cmd.Long == "" {
		return cmd.Short + "."
	}
	return cmd.Long
}

func flagRows(cmd *cobra.Command) (rows []string) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value, usage := pflag.UnquoteUsage(flag)
		form := strings.TrimSpace("--" + flag.Name + " " + value)
		if flag.Shorthand != "" {
			form = "-" + flag.Shorthand + ", " + form
		}
		if !flag.Hidden {
			rows = append(rows, fmt.Sprintf("| `%s` | %s |\n", form, escapeMarkdown(usage)))
		}
	})
	return rows
}

var escapeMarkdown = strings.NewReplacer("*", `\*`, "|", `\|`, "<", `\<`).Replace
