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
			return renewReference(args[0], helpParts(cmd.Root()))
		},
	})
}

// renewReference replaces the marked parts of a page, and keeps the text that was written around them.
func renewReference(path string, parts map[string]string) error {
	contents, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	page := string(contents)
	for name, part := range parts {
		const end = "<!--end-->"
		start := "<!--help:" + name + "-->\n"
		before, rest, _ := strings.Cut(page, start)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return fmt.Errorf("%s lacks the marks %q and %q", path, start, end)
		}
		page = before + start + part + "\n" + end + after
	}
	return os.WriteFile(path, []byte(page), 0o666)
}

// helpParts renders the help as Markdown: a part for each command by its name, and "shared" for the common flags.
func helpParts(root *cobra.Command) map[string]string {
	commands := slices.DeleteFunc(slices.Clone(root.Commands()), func(cmd *cobra.Command) bool {
		return !cmd.IsAvailableCommand() || cmd.HasSubCommands()
	})
	parts := map[string]string{root.Name(): escapeMarkdown(root.Long) + "\n", "shared": "## Shared flags\n"}
	users := map[string][]string{} // by the flag's row
	for _, cmd := range commands {
		for _, row := range flagRows(cmd) {
			users[row] = append(users[row], cmd.Name())
		}
	}
	shared := map[string][]string{} // the rows, by the commands that have them
	var sharers []string
	for _, cmd := range commands {
		var part strings.Builder
		fmt.Fprintf(&part, "## %s\n\n`modelfs %s`\n\n%s\n", cmd.Name(), cmd.Use, escapeMarkdown(description(cmd)))
		heading := "\n" + flagsHeading
		for _, row := range flagRows(cmd) {
			names := strings.Join(users[row], ", ")
			switch {
			case len(users[row]) < minSharing:
				part.WriteString(heading + row)
				heading = ""
			case users[row][0] == cmd.Name():
				if shared[names] == nil {
					sharers = append(sharers, names)
				}
				shared[names] = append(shared[names], row)
			}
		}
		parts[cmd.Name()] = part.String()
	}
	for _, names := range sharers {
		parts["shared"] += fmt.Sprintf("\nOf %s:\n\n%s%s", names, flagsHeading, strings.Join(shared[names], ""))
	}
	return parts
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
