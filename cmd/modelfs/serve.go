package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"modelfs/cmd/modelfs/internal/daemon"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/fusefs"
	"modelfs/internal/text"
)

// pairingPatience is how long a listing waits for a neighbour that might be a projector.
const pairingPatience = 2 * time.Second

// serve is the life of a mount, in the daemon or in front.
func (f *mountFlags) serve(sources []string, point string) error {
	options := fusefs.Options{AllowOther: f.allowOther, MaxFiles: f.maxFiles, Log: log.New(os.Stderr, "", log.LstdFlags)}
	var err error
	if options.IO, err = fusefs.ParseIOMode(f.io); err != nil {
		return err
	}
	for i, path := range sources {
		if sources[i], err = source.Absolute(path); err != nil {
			return err
		}
	}
	options.Source = mountTableName(sources)
	f.models.Patience, f.models.Idle = pairingPatience, returnMemory
	root, err := f.root(sources)
	if err != nil {
		return err
	}
	shown, err := f.newTree(root, f.allowOther)
	if err != nil {
		return err
	}
	if point, err = fusefs.PreparePoint(point); err != nil {
		return err
	}
	if slices.ContainsFunc(sources, func(path string) bool {
		resolved, _, _ := f.models.Disk.Resolve(path)
		return resolved == point
	}) {
		return fmt.Errorf("%s is both a source and the mount point; choose another mount point", point)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Ignore(syscall.SIGPIPE) // a log that nobody reads any more must not end the mount
	server, err := fusefs.Mount(point, shown.Root, options)
	if err != nil {
		return err
	}
	if err = f.models.Disk.Fence(point); err == nil {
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

// returnMemory shrinks a daemon that has nothing to do, and so would not collect garbage for minutes.
func returnMemory() {
	runtime.GC() // pooled buffers outlive one collection
	debug.FreeOSMemory()
}

// root lets a folder stand for its one model when there are edits, which need one.
func (f *mountFlags) root(sources []string) (catalog.Entry, error) {
	if len(sources) > 1 || !f.edits.any() {
		return f.models.Root(sources...)
	}
	model, err := f.find(sources[0])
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

// mountTableName fits the sources into the page that the kernel allows for a mount's options.
func mountTableName(sources []string) string {
	const room = 512
	return text.Shorten(strings.Join(sources, " "), room)
}
