// Package mounttable finds modelfs mounts in the kernel's table. It asks the mounts themselves
// nothing, so a dead or stopped daemon does not hold it up.
package mounttable

import (
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Subtype is what follows "fuse." in the type of a mount.
const Subtype = "modelfs"

const fsType = "fuse." + Subtype

// A Mount is one modelfs mount.
type Mount struct {
	Source, Point string
	// Owner is the user who mounted it, or -1 if the table does not say.
	Owner int
}

// List returns the modelfs mounts that no later mount hides.
func List() ([]Mount, error) {
	all, err := mountinfo.GetMounts(nil)
	var mounts []Mount
	for _, m := range all {
		mounts = slices.DeleteFunc(mounts, func(earlier Mount) bool { return earlier.Point == m.Mountpoint })
		// macFUSE shows no subtype, so there every FUSE mount counts.
		if m.FSType == fsType || runtime.GOOS == "darwin" && strings.Contains(m.FSType, "fuse") {
			mounts = append(mounts, mountOf(m))
		}
	}
	return mounts, err
}

// OnDevice returns the modelfs mount that has the given device number.
func OnDevice(device uint64) (Mount, bool) {
	if runtime.GOOS == "linux" && unix.Major(device) != 0 { // a disk, so the table need not be read
		return Mount{}, false
	}
	all, _ := mountinfo.GetMounts(mountinfo.FSTypeFilter(fsType)) // without a table no mount is known
	for _, m := range all {
		if unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == device {
			return mountOf(m), true
		}
	}
	return Mount{}, false
}

func mountOf(m *mountinfo.Info) Mount {
	mount := Mount{Source: m.Source, Point: m.Mountpoint, Owner: -1}
	for option := range strings.SplitSeq(m.VFSOptions, ",") {
		text, isOwner := strings.CutPrefix(option, "user_id=")
		if owner, err := strconv.Atoi(text); isOwner && err == nil {
			mount.Owner = owner
		}
	}
	return mount
}
