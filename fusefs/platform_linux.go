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
)

const device = "/dev/fuse"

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
	_ = os.WriteFile(setting, []byte(strconv.Itoa(maxRead>>10)), 0)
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
	switch deviceErr := unix.Access(device, unix.R_OK|unix.W_OK); {
	case errors.Is(deviceErr, fs.ErrNotExist):
		return fmt.Errorf("there is no %s; install the fuse3 package and load the fuse module, or in a container pass --device %[1]s --cap-add SYS_ADMIN; %s", device, withoutFUSE)
	case deviceErr != nil:
		return fmt.Errorf("%s: %w; install the fuse3 package, which opens it to all users; %s", device, deviceErr, withoutFUSE)
	case helperErr != nil:
		return fmt.Errorf("mounting needs fusermount3 or CAP_SYS_ADMIN; install the fuse3 package; %s", withoutFUSE)
	}
	return fmt.Errorf("%s; %s", strings.TrimSpace(err.Error()), withoutFUSE)
}

func detach(point string, lazy bool) error {
	flags, options := unix.UMOUNT_NOFOLLOW, "-u"
	if lazy {
		flags, options = flags|unix.MNT_DETACH, "-uz"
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
	complaint, err := command.CombinedOutput()
	switch {
	case err == nil:
		return nil
	case strings.HasSuffix(strings.TrimSpace(string(complaint)), "resource busy"):
		return unix.EBUSY
	}
	return errors.New(strings.TrimSpace(string(complaint)))
}
