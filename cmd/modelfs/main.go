// Modelfs shows model containers as directories of plain tensor files.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/spf13/cobra"

	"modelfs/internal/near"
	"modelfs/internal/text"
)

// The exit statuses. Scripts may rely on them.
const (
	exitFine    = 0
	exitFound   = 1 // differences or damage
	exitTrouble = 2
)

// errFound ends a command that has reported differences or damage.
var errFound = errors.New("differences or damage found")

// version is set by the release build.
var version string

// toolCommands are added by build tags, for the release build's own use.
var toolCommands []*cobra.Command

func main() {
	limitGarbage()
	root := newRootCommand(os.Args[1:]...)
	if filepath.Base(os.Args[0]) == mountHelperName {
		root = newMountHelperCommand()
	}
	root.SilenceErrors, root.SilenceUsage = true, true
	os.Exit(exitStatus(root.Execute()))
}

func exitStatus(err error) int {
	switch {
	case err == nil:
		return exitFine
	case errors.Is(err, errFound):
		return exitFound
	}
	warn(explainPathAsGlob(err))
	return exitTrouble
}

// warn writes one line to standard error.
func warn(err error) {
	fmt.Fprintln(os.Stderr, "modelfs:", text.Printable(withoutSecrets(err.Error())))
}

// newRootCommand has every command, or only the one that args begin with, which saves a tenth of the start.
func newRootCommand(args ...string) *cobra.Command {
	root := &cobra.Command{
		Use:   "modelfs",
		Short: "Show model containers as directories of plain tensor files",
		Long: `modelfs shows a model as a directory: a metadata.json and one file for each tensor,
decoded on demand. It reads GGUF, safetensors, PyTorch, NumPy, ONNX, fermion, NCT and
llm.c files. A model may be a path, or a URL: hf://OWNER/NAME, https:// or s3://.
Only mount and umount need FUSE.

Exit status: 0 fine or the same, 1 differences or damage found, 2 trouble.`,
		Example: `  modelfs mount model.gguf /mnt/m
  modelfs info model.gguf
  modelfs cat model.gguf token_embd.weight.npy > embedding.npy
  modelfs diff model-f16.gguf model-q4_k_m.gguf`,
		Version: buildVersion(),
		// Left to itself, cobra would report an unknown command on several lines.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return unknownCommand(cmd, args[0])
		},
		RunE:             func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		PersistentPreRun: locateURLs,
	}
	root.SetFlagErrorFunc(usageError)
	commands := map[string]func() *cobra.Command{
		"mount": newMountCommand, "umount": newUmountCommand,
		"ls": newLsCommand, "info": newInfoCommand, "cat": newCatCommand,
		"stats": newStatsCommand, "verify": newVerifyCommand, "diff": newDiffCommand, "hash": newHashCommand,
		"pack": newPackCommand, "cache": newCacheCommand,
	}
	for name, newCommand := range commands {
		if len(args) == 0 || commands[args[0]] == nil || args[0] == name {
			root.AddCommand(newCommand())
		}
	}
	addCompletions(root.Commands())
	root.AddCommand(toolCommands...)
	return root
}

// tasksOfPack are commands of other tools, with the arguments that do their job here.
var tasksOfPack = map[string]string{
	"convert":  "MODEL OUT.gguf",
	"quantize": "MODEL OUT.gguf --type Q4_K_M",
	"merge":    "MODEL OUT --lora ADAPTER",
}

func unknownCommand(root *cobra.Command, typed string) error {
	if args, ok := tasksOfPack[typed]; ok {
		return fmt.Errorf("unknown command %q; to %[1]s, run modelfs pack %s", typed, args)
	}
	known := namesOf(root.Commands(), (*cobra.Command).Name)
	return fmt.Errorf("unknown command %q%s", typed, near.Hint(typed, known, "; see modelfs --help"))
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// wants checks the number of arguments, and shows the command's form when it is wrong.
func wants(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if check(cmd, args) != nil {
			return usageError(cmd, fmt.Errorf("usage: %s", cmd.UseLine()))
		}
		return nil
	}
}
