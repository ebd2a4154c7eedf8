// Package ptytest runs programs on a pseudo-terminal, to test what they write for people.
package ptytest

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// A Terminal is a pseudo-terminal that records what is written to its File.
type Terminal struct {
	File   *os.File
	screen chan string
}

// Open returns a terminal of the given width.
func Open(t testing.TB, columns uint16) *Terminal {
	t.Helper()
	controller, file, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	terminal := &Terminal{File: file, screen: make(chan string, 1)}
	t.Cleanup(func() { file.Close() })
	if err := pty.Setsize(file, &pty.Winsize{Cols: columns, Rows: 50}); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer controller.Close()
		written, _ := io.ReadAll(controller) // Linux ends it with EIO, once File is closed
		terminal.screen <- strings.ReplaceAll(string(written), "\r\n", "\n")
	}()
	return terminal
}

// Close returns all that was written, with lines that end in "\n".
func (t *Terminal) Close() string {
	t.File.Close()
	return <-t.screen
}

// Run runs a program with its standard output and error on a terminal of the given width, and
// returns what it wrote there and its exit status. The program gets the test's environment.
func Run(t testing.TB, columns uint16, program string, args ...string) (screen string, status int) {
	t.Helper()
	terminal := Open(t, columns)
	command := exec.CommandContext(t.Context(), program, args...)
	command.Stdout, command.Stderr = terminal.File, terminal.File
	err := command.Run()
	if command.ProcessState == nil {
		t.Fatalf("%s %q: %v", program, args, err)
	}
	return terminal.Close(), command.ProcessState.ExitCode()
}
