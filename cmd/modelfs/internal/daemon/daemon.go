// Package daemon moves a command into the background. Go cannot fork, so the command starts itself
// again, and the child tells the parent on a socket that it is ready or why it failed. A child whose
// parent ends before it has acknowledged that gets a SIGTERM.
package daemon

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// parentVariable holds the child's descriptor of the socket.
	parentVariable = "MODELFS_DAEMON_PIPE"
	readyMessage   = "\x00"
	// maxLogBytes is the size at which a starting daemon moves the log to NAME.old.
	maxLogBytes = 8 << 20
)

// IsChild reports whether this process was started by [Start] and has not yet answered.
func IsChild() bool { return os.Getenv(parentVariable) != "" }

// Start runs the same command line again in a session of its own, and returns what the child
// reports. Until then the child shares the standard streams and the working directory.
func Start() error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	// The child's end keeps its number, so as not to displace an inherited descriptor that an
	// argument such as @/dev/fd/3 names.
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	unix.CloseOnExec(ends[0])
	toChild := os.NewFile(uintptr(ends[0]), "daemon")
	defer toChild.Close()
	child := &exec.Cmd{
		Path:        executable,
		Args:        os.Args,
		Stdin:       os.Stdin,
		Stderr:      os.Stderr,
		Env:         append(os.Environ(), fmt.Sprintf("%s=%d", parentVariable, ends[1])),
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = child.Start()
	unix.Close(ends[1])
	if err != nil {
		return err
	}
	answer, err := io.ReadAll(toChild)
	if err != nil {
		return err
	}
	if string(answer) == readyMessage {
		signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP) // from here on the status must be 0
		_, err = toChild.WriteString(readyMessage)
		return err
	}
	_ = child.Wait() // its state says more
	if len(answer) == 0 {
		return fmt.Errorf("the daemon ended before it was ready: %v", child.ProcessState)
	}
	return errors.New(string(answer))
}

// These are set by [Begin].
var (
	toParent   *os.File
	needsStdin bool
)

// Begin is the first thing that a child does. It lets go of the descriptors that it has inherited
// and does not need, and ties its life to the parent's until [Ready].
func Begin() {
	fd, err := strconv.Atoi(os.Getenv(parentVariable))
	if err != nil {
		return
	}
	unix.CloseOnExec(fd)
	toParent = os.NewFile(uintptr(fd), "parent")
	named := namedDescriptors(os.Args[1:])
	needsStdin = named[unix.Stdin]
	releaseInherited(named)
	go func() {
		if n, _ := toParent.Read(make([]byte, len(readyMessage))); n == 0 {
			_ = unix.Kill(os.Getpid(), unix.SIGTERM)
		}
	}()
}

func answer(message string) {
	os.Unsetenv(parentVariable)
	_, _ = toParent.WriteString(message) // the parent may be gone, and then nobody is asking
	_ = unix.Shutdown(int(toParent.Fd()), unix.SHUT_WR)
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
	if !needsStdin {
		_ = unix.Dup2(unix.Stdout, unix.Stdin) // standard output is the null device
	}
	_ = os.Chdir("/") // at worst the old directory stays busy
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
