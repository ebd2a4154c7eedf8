package fusefs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"modelfs/fusefs/internal/device"
)

func adaptToPlatform(options *fuse.MountOptions) {
	options.DirectMount = true // root needs no helper
	options.DirectMountFlags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
	options.ExtraCapabilities = fuse.CAP_DIRECT_IO_ALLOW_MMAP
}

func canMapDirect(kernel *fuse.InitIn) bool {
	return kernel.Flags64()&fuse.CAP_DIRECT_IO_ALLOW_MMAP != 0
}

// widenReadahead lets cached reads and page faults use whole requests. Only root may; for other
// users the kernel's 128 KiB stand.
func widenReadahead(dev uint64) {
	setting := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", unix.Major(dev), unix.Minor(dev))
	_ = os.WriteFile(setting, []byte(strconv.Itoa(device.MaxRead>>10)), 0)
}

func helper() (string, error) {
	path, err := exec.LookPath("fusermount3")
	if err != nil {
		return exec.LookPath("fusermount")
	}
	return path, nil
}

func explainMountFailure(err error) error {
	_, helperErr := helper()
	deviceErr := unix.Access(device.Path, unix.R_OK|unix.W_OK)
	cause := strings.TrimSpace(err.Error())
	switch {
	case errors.Is(deviceErr, fs.ErrNotExist):
		cause = fmt.Sprintf("there is no %s; install the fuse3 package and load the fuse module, "+
			"or in a container pass --device %[1]s --cap-add SYS_ADMIN", device.Path)
	case deviceErr != nil:
		cause = fmt.Sprintf("%s: %v; install the fuse3 package, which opens it to all users", device.Path, deviceErr)
	case helperErr != nil:
		cause = "mounting needs fusermount3 or CAP_SYS_ADMIN; install the fuse3 package"
	}
	return fmt.Errorf("%s; %s", cause, withoutFUSE)
}

// realPath is [path/filepath.EvalSymlinks] without a stat of the result, which for a mount fails
// when its daemon is dead and hangs when it is stopped.
func realPath(path string) (string, error) {
	fd, err := openPath(path)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	return pathOf(fd)
}

func openPath(path string) (fd int, _ error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// pathOf returns the path that leads to a descriptor's file. The kernel also names a file that none
// leads to any more: the root of a detached mount is "/".
func pathOf(fd int) (string, error) {
	path, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
	if err != nil {
		return "", err
	}
	named, err := openPath(path)
	if err != nil {
		return "", err
	}
	defer unix.Close(named)
	if identityOf(named) != identityOf(fd) {
		return "", errors.New("the path leads into a mount that has been detached or covered")
	}
	return path, nil
}

// identityOf is a text that holds the numbers of a descriptor's mount and inode.
func identityOf(fd int) string {
	info, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", fd)) // its link has just been read
	return string(info)
}

func detach(point string, lazy bool) error {
	flags, options := unix.UMOUNT_NOFOLLOW, "-u"
	if lazy {
		flags |= unix.MNT_DETACH
		options += "z"
	}
	err := unix.Unmount(point, flags)
	if !errors.Is(err, unix.EPERM) {
		return err
	}
	path, helperErr := helper()
	if helperErr != nil {
		return err
	}
	command := exec.Command(path, options, "--", point)
	command.Env = []string{"LC_ALL=C"}
	output, err := command.CombinedOutput()
	complaint := strings.TrimSpace(string(output))
	switch {
	case err == nil:
		return nil
	case strings.HasSuffix(complaint, "resource busy"):
		return unix.EBUSY
	}
	return errors.New(complaint)
}
