package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"modelfs/cmd/modelfs/internal/daemon"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/fusefs"
	"modelfs/fusefs/tree"
	"modelfs/internal/text"
)

// listingPatience is how long a listing waits for one file before it goes on without it.
const listingPatience = 2 * time.Second

// serve is the life of a mount, in the daemon or in front.
func (f *mountFlags) serve(sources []string, point string) error {
	if err := f.options.IO.Check(); err != nil {
		return err
	}
	shown, root, err := f.openSources(sources)
	if err != nil {
		return err
	}
	sayHints := f.prepareHints(shown, root, point)
	point, release, err := fusefs.PreparePoint(point)
	if err != nil {
		return err
	}
	defer release()
	for _, path := range sources {
		if resolved, _, _ := f.models.Disk.Resolve(path); resolved == point {
			return fmt.Errorf("%s is both a source and the mount point; choose another mount point", path)
		}
	}
	f.models.Disk.FenceLaterMounts()
	signals := endingSignals()
	f.options.Source = mountTableName(sources)
	server, err := fusefs.Mount(point, shown.Root, f.options)
	if err != nil {
		return err
	}
	release()
	settled := make(chan error, 1)
	go func() { settled <- cmp.Or(f.models.Disk.Fence(point), f.redirectLog()) }()
	select {
	case err = <-settled:
	case <-signals: // opening the log can take for ever
		return server.Detach()
	}
	if err != nil {
		return errors.Join(err, fusefs.Unmount(point, true))
	}
	sayHints()
	// Most of a long-lived daemon's heap is nodes that the kernel holds on to.
	debug.SetGCPercent(50)
	daemon.Ready()
	return waitForEnd(server, signals)
}

// openSources makes the paths absolute, since the daemon leaves the working directory, and returns
// their tree and its root.
func (f *mountFlags) openSources(sources []string) (_ *tree.Tree, root catalog.Entry, err error) {
	for i, path := range sources {
		sources[i], err = source.Absolute(path)
		if err != nil {
			return nil, root, err
		}
	}
	f.models.Patience = listingPatience
	f.models.Idle = returnMemory
	if len(sources) == 1 && f.edits.any() { // edits need one model, for which a folder may stand
		root.Model, err = f.find(sources[0])
	} else {
		root, err = f.models.Root(sources...)
	}
	if err != nil {
		return nil, root, err
	}
	shown, err := f.newTree(root, tree.Options{Sources: sources, Watch: true, Shared: f.options.AllowOther})
	return shown, root, err
}

// endingSignals catches the signals that end a mount.
func endingSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	signal.Ignore(syscall.SIGPIPE) // a log that nobody reads any more must not end the mount
	return signals
}

// returnMemory shrinks a daemon that has nothing to do, and so would not collect garbage for minutes.
func returnMemory() {
	runtime.GC() // pooled buffers outlive one collection
	debug.FreeOSMemory()
}

func (f *mountFlags) redirectLog() error {
	if f.log != "" {
		return daemon.LogTo(f.log)
	}
	if f.foreground {
		return nil
	}
	path, err := daemon.DefaultLog()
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
