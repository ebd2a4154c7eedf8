// Package daemon moves a command into the background. Go cannot fork, so the command starts itself
// again, and the child tells the parent on a pipe that it is ready or why it failed.
package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// pipeVariable holds the child's descriptor of the pipe.
	pipeVariable = "MODELFS_DAEMON_PIPE"
	readyMessage = "\x00"
	// maxLogBytes is the size at which a starting daemon moves the log to NAME.old.
	maxLogBytes = 8 << 20
)

// IsChild reports whether this process was started by [Start] and has not yet answered.
func IsChild() bool { return os.Getenv(pipeVariable) != "" }

// Start runs the same command line again in a session of its own, and returns what the child
// reports. Until then the child shares the standard streams and the working directory.
func Start() error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	answers, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	defer answers.Close()
	// The pipe keeps its number, so as not to displace an inherited descriptor that an argument
	// such as @/dev/fd/3 names.
	_, err = unix.FcntlInt(pipe.Fd(), unix.F_SETFD, 0)
	if err != nil {
		return err
	}
	child := &exec.Cmd{
		Path:        executable,
		Args:        os.Args,
		Stdin:       os.Stdin,
		Stderr:      os.Stderr,
		Env:         append(os.Environ(), fmt.Sprintf("%s=%d", pipeVariable, pipe.Fd())),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = child.Start()
	pipe.Close()
	if err != nil {
		return err
	}
	answer, err := io.ReadAll(answers)
	if err != nil || string(answer) == readyMessage {
		return err
	}
	err = child.Wait()
	if len(answer) == 0 {
		return fmt.Errorf("the daemon ended before it was ready: %w", err)
	}
	return errors.New(string(answer))
}

func answer(message string) {
	fd, _ := strconv.Atoi(os.Getenv(pipeVariable))
	os.Unsetenv(pipeVariable)
	pipe := os.NewFile(uintptr(fd), "parent")
	_, _ = pipe.WriteString(message) // the parent may be gone, and then nobody is asking
	pipe.Close()
}

// Report hands an error to a parent that is still waiting, which will print it. Otherwise it
// returns the error.
func Report(err error) error {
	if err == nil || !IsChild() {
		return err
	}
	answer(err.Error())
	return nil
}

// Ready lets the parent, if there is one, return. The child first lets go of what would keep a
// shell waiting or a file system busy. Call [LogTo] before.
func Ready() {
	if !IsChild() {
		return
	}
	_ = os.Chdir("/")                                      // at worst the old directory stays busy
	_ = unix.Dup2(int(os.Stdout.Fd()), int(os.Stdin.Fd())) // standard output is the null device
	answer(readyMessage)
}

// DefaultLog returns the path of the log in the user's state folder, which it creates.
func DefaultLog() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := homeFolder()
		if err != nil {
			return "", err
		}
		state = filepath.Join(home, ".local", "state")
	}
	folder := filepath.Join(state, "modelfs")
	return filepath.Join(folder, "daemon.log"), os.MkdirAll(folder, 0o700)
}

// homeFolder also works under mount(8) and init systems, which set no HOME.
func homeFolder() (string, error) {
	if home, err := os.UserHomeDir(); err == nil {
		return home, nil
	}
	account, err := user.Current()
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}

// LogTo appends standard error, and with it any crash trace, to a file.
func LogTo(path string) error {
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && info.Size() > maxLogBytes {
		_ = os.Rename(path, path+".old") // at worst the log grows on
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Dup2(int(file.Fd()), int(os.Stderr.Fd()))
}
