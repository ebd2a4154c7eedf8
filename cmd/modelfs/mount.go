package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"modelfs/formats/catalog"
	"modelfs/fusefs"
	"modelfs/internal/daemon"
	"modelfs/internal/term"
	"modelfs/internal/text"
)

// pairingPatience is how long a listing waits for a neighbour that might be a projector.
const pairingPatience = 2 * time.Second

type mountFlags struct {
	*treeFlags
	foreground, allowOther bool
	io, log                string
}

func newMountCommand() *cobra.Command {
	var flags mountFlags
	cmd := &cobra.Command{
		Use:   "mount [SOURCE... DIR]",
		Short: "Show models as a read-only directory",
		Long: `Mount a model file, several of them, or a folder of models on DIR, which is created if
need be. The command returns when the mount works, and leaves a daemon behind.
Without arguments it lists the mounts.`,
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
	cmd.Flags().BoolVarP(&flags.foreground, "foreground", "f", false, "stay in front, and unmount on SIGINT or SIGTERM")
	cmd.Flags().BoolVar(&flags.allowOther, "allow-other", false, "let other users read what they can read at the source")
	cmd.Flags().StringVar(&flags.io, "io", "auto", "how reads travel: `auto`, direct (past the page cache) or cache")
	cmd.Flags().StringVar(&flags.log, "log", "", "the daemon's log `file` (default $XDG_STATE_HOME/modelfs/daemon.log)")
	completeFrom(cmd, "io", "auto", "direct", "cache")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return listMounts(cmd, *asJSON)
		case !flags.foreground && !daemon.IsChild():
			return daemon.Start()
		}
		return daemon.Report(flags.serve(args[:len(args)-1], args[len(args)-1]))
	}
	return cmd
}

func (f *mountFlags) serve(sources []string, point string) error {
	options := fusefs.Options{AllowOther: f.allowOther, Log: log.New(os.Stderr, "", log.LstdFlags)}
	var err error
	if options.IO, err = fusefs.ParseIOMode(f.io); err != nil {
		return err
	}
	for i, source := range sources {
		if sources[i], err = absolute(source); err != nil {
			return err
		}
	}
	options.Source = mountTableName(sources)
	models := &catalog.Catalog{Patience: pairingPatience}
	root, err := f.root(models, sources)
	if err != nil {
		return err
	}
	shown, err := f.newTree(models, root, f.allowOther)
	if err != nil {
		return err
	}
	if point, err = fusefs.PreparePoint(point); err != nil {
		return err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	signal.Ignore(syscall.SIGPIPE) // a log that nobody reads any more must not end the mount
	server, err := fusefs.Mount(point, shown.Root, options)
	if err != nil {
		return err
	}
	if err = models.Disk.Fence(point); err == nil {
		err = f.redirectLog()
	}
	if err != nil {
		return errors.Join(err, fusefs.Unmount(point, true))
	}
	// Most of a long-lived daemon's heap is nodes that the kernel holds on to.
	debug.SetGCPercent(50)
	daemon.Ready()
	return waitForEnd(server, signals)
}

// root lets a folder stand for its one model when there are edits, which need one.
func (f *mountFlags) root(models *catalog.Catalog, sources []string) (catalog.Entry, error) {
	if len(sources) > 1 || !f.edits.any() {
		return models.Root(sources...)
	}
	model, err := models.One(sources[0])
	return catalog.Entry{Model: model}, err
}

func (f *mountFlags) redirectLog() error {
	if f.log != "" {
		return daemon.LogTo(f.log)
	}
	if f.foreground {
		return nil
	}
	path, err := daemon.DefaultLog("modelfs")
	if err == nil {
		err = daemon.LogTo(path)
	}
	if err == nil {
		return nil
	}
	warn(fmt.Errorf("the daemon keeps no log: %w; name a file with --log", err))
	return daemon.LogTo(os.DevNull)
}

// waitForEnd serves until the mount is removed. A signal detaches it; whoever still has a file
// open is served on, unless a second signal comes.
func waitForEnd(server *fusefs.Server, signals <-chan os.Signal) error {
	ended := make(chan struct{})
	go func() {
		server.Wait()
		close(ended)
	}()
	select {
	case <-ended:
		return nil
	case <-signals:
	}
	if err := server.Detach(); err != nil {
		return err
	}
	select {
	case <-ended:
	case <-signals:
	}
	return nil
}

// absolute does not clean the path: after a link, ".." is not the folder that the text suggests.
func absolute(path string) (string, error) {
	if slices.Contains(strings.Split(path, "/"), "..") && !filepath.IsAbs(path) {
		cwd, err := syscall.Getwd()
		return cwd + "/" + path, err
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Abs(path)
}

// mountTableName fits the sources into the page that the kernel allows for a mount's options.
func mountTableName(sources []string) string {
	const room = 512
	return text.Shorten(strings.Join(sources, " "), room)
}

func listMounts(cmd *cobra.Command, asJSON bool) error {
	mounts, err := fusefs.Mounts()
	if err != nil {
		return err
	}
	type row struct {
		Source string `json:"source"`
		Point  string `json:"mount_point"`
		Dead   bool   `json:"dead"`
	}
	rows, table := []row{}, term.NewTable("", "", "")
	for _, mount := range mounts {
		r, note := row{mount.Source, mount.Point, mount.IsDead()}, ""
		if r.Dead {
			note = "(its daemon is gone; modelfs umount clears it)"
		}
		rows = append(rows, r)
		table.Add(r.Point, r.Source, note)
	}
	if asJSON {
		return term.WriteJSON(cmd.OutOrStdout(), rows)
	}
	return table.Write(cmd.OutOrStdout())
}
