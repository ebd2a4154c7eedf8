package main

import (
	"sync"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/daemon"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/fusefs"
	"modelfs/internal/mounttable"
)

type mountFlags struct {
	*treeFlags
	options    fusefs.Options
	foreground bool
	log        string
}

func newMountCommand() *cobra.Command {
	var flags mountFlags
	cmd := &cobra.Command{
		Use:   "mount [SOURCE... DIR]",
		Short: "Show models as a read-only directory",
		Long: `Mount a model file, several of them, or a folder of models on DIR, which is created if
need be. The command returns when the mount works, and leaves a daemon behind.
Without arguments it lists the mounts.

Views such as TENSOR.npy, model.gguf and hf/ open by name, although no listing has them.
modelfs info DIR shows those that a model has.`,
		Example: `  modelfs mount model.gguf /mnt/m
  modelfs mount --view npy model.safetensors /mnt/m
  modelfs mount ~/.cache/huggingface/hub /mnt/models
  modelfs mount --set tokenizer.chat_template=@chat.jinja model.gguf /mnt/m`,
		Args: wants(func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			return cobra.MinimumNArgs(2)(cmd, args)
		}),
	}
	flags.treeFlags = addTreeFlags(cmd)
	cmd.Flags().BoolVarP(&flags.foreground, "foreground", "f", false,
		"stay in front, and unmount on SIGINT or SIGTERM")
	cmd.Flags().BoolVar(&flags.options.AllowOther, "allow-other", false,
		"let other users read what they can read at the source")
	cmd.Flags().StringVar((*string)(&flags.options.IO), "io", "auto",
		"the `MODE` in which reads travel: auto, direct (past the page cache) or cache")
	cmd.Flags().StringVar(&flags.log, "log", "",
		"the daemon's log `FILE` (default $XDG_STATE_HOME/modelfs/daemon.log)")
	cmd.Flags().IntVar(&flags.options.MaxFiles, "max-files", 0,
		"for tests: how many files the kernel may keep in mind")
	cmd.Flags().Lookup("max-files").Hidden = true
	completeFrom(cmd, "io", "auto", "direct", "cache")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return listMounts(cmd, *asJSON)
		case !flags.foreground && !daemon.IsChild():
			return daemon.Start()
		}
		daemon.Begin()
		return daemon.Report(explainPathAsGlob(flags.serve(args[:len(args)-1], args[len(args)-1])))
	}
	return cmd
}

func listMounts(cmd *cobra.Command, asJSON bool) error {
	mounts, err := mounttable.List()
	if err != nil {
		return err
	}
	type row struct {
		Source  string `json:"source"`
		Point   string `json:"mount_point"`
		Dead    bool   `json:"dead"`
		Stalled bool   `json:"stalled"`
	}
	states := make([]fusefs.State, len(mounts))
	var asking sync.WaitGroup
	for i, mount := range mounts {
		asking.Go(func() { states[i] = fusefs.StateOf(mount.Point) })
	}
	asking.Wait()
	notes := map[fusefs.State]string{
		fusefs.Dead:    "(its daemon is gone; modelfs umount clears it)",
		fusefs.Stalled: "(its daemon does not answer; it may be stopped)",
	}
	rows := []row{}
	table := term.NewTable("", "", "")
	for i, mount := range mounts {
		rows = append(rows, row{mount.Source, mount.Point, states[i] == fusefs.Dead, states[i] == fusefs.Stalled})
		table.Add(mount.Point, mount.Source, notes[states[i]])
	}
	if asJSON {
		return term.WriteJSON(cmd.OutOrStdout(), rows)
	}
	return table.Write(cmd.OutOrStdout())
}
