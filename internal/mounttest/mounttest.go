// Package mounttest drives the real binary, and through it the real kernel.
//
// The daemon is always a process of its own: one that used its own mount could deadlock.
package mounttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

const commandTimeout = 2 * time.Minute

// binaryVariable passes the program on to a test's child processes, which need not build it again.
const binaryVariable = "MODELFS_TEST_BINARY"

var (
	// Binary is the path of the program that [Main] has built.
	Binary = os.Getenv(binaryVariable)
	// Race is whether it has the race detector.
	Race bool
)

// Main builds the program, with the race detector if the test has it, and runs the tests.
func Main(m *testing.M) int {
	if Binary != "" {
		return m.Run()
	}
	folder, err := os.MkdirTemp("", "modelfs-test-")
	if err == nil {
		defer os.RemoveAll(folder)
		err = errors.Join(os.Chmod(folder, 0o755), build(folder)) // some tests run it as another user
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	os.Setenv(binaryVariable, Binary)
	os.Setenv("XDG_STATE_HOME", filepath.Join(folder, "state"))
	os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")
	return m.Run()
}

func build(folder string) error {
	Binary = filepath.Join(folder, "modelfs")
	info, _ := debug.ReadBuildInfo()
	Race = slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	command := exec.Command("go", "build", fmt.Sprint("-race=", Race), "-o", Binary, "modelfs/cmd/modelfs")
	output, err := command.CombinedOutput()
	if err != nil {
		return fmt.Errorf("building modelfs: %w\n%s", err, output)
	}
	return nil
}

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Run runs modelfs.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return RunProgram(t, Binary, args...)
}

// RunProgram runs any program, within a time limit.
func RunProgram(t testing.TB, program string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout) // also during cleanup
	defer cancel()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, program, args...)
	command.Stdout, command.Stderr = &stdout, &stderr
	command.WaitDelay = 10 * time.Second
	err := command.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || ctx.Err() != nil {
		t.Fatalf("%s %q: %v", program, args, err)
	}
	return Result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// Output runs modelfs, requires it to succeed in silence, and returns its standard output.
func Output(t testing.TB, args ...string) string {
	t.Helper()
	result := Run(t, args...)
	if result.Status != 0 || result.Stderr != "" {
		t.Fatalf("modelfs %q: status %d: %s", args, result.Status, result.Stderr)
	}
	return result.Stdout
}

// Require skips the test for want of something, or fails it in CI, which must have everything.
func Require(t testing.TB, have bool, what string) {
	t.Helper()
	switch {
	case have:
	case os.Getenv("CI") == "true":
		t.Fatalf("this test needs %s", what)
	default:
		t.Skipf("this test needs %s", what)
	}
}

// Eventually waits for something that the product promises soon.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
