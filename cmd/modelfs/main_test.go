package main

import (
	"os"
	"os/signal"
	"syscall"
	"testing"

	"modelfs/internal/mounttest"
)

func TestMain(m *testing.M) {
	// Under nohup or in the background these are ignored, which the programs that tests interrupt
	// would inherit. A signal that is caught has its default action in a child.
	for _, ending := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(ending) {
			signal.Notify(make(chan os.Signal, 1), ending)
		}
	}
	os.Exit(mounttest.Main(m))
}
