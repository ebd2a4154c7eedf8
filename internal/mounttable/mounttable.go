// Package mounttable finds modelfs mounts in the kernel's table. It asks the mounts themselves
// nothing, so a dead or stopped daemon does not hold it up.
package mounttable

import (
	"runtime"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Subtype is what follows "fuse." in the type of a mount.
const Subtype = "modelfs"

// A Mount is one modelfs mount.
type Mount struct {
	Source, Point string
}

// List returns the modelfs mounts that no later mount hides.
func List() ([]Mount, error) {
	all, err := mountinfo.GetMounts(nil)
	var mounts []Mount
	for _, m := range all {
		mounts = slices.DeleteFunc(mounts, func(earlier Mount) bool { return earlier.Point == m.Mountpoint })
		if isOurs(m) {
			mounts = append(mounts, mountOf(m))
		}
	}
	return mounts, err
}

// OnDevice returns the modelfs mount that has the given device number.
func OnDevice(device uint64) (Mount, bool) {
	all, _ := mountinfo.GetMounts(nil) // without a table no mount is known
	for _, m := range all {
		if isOurs(m) && unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == device {
			return mountOf(m), true
		}
	}
	return Mount{}, false
}

func isOurs(m *mountinfo.Info) bool {
	if runtime.GOOS == "darwin" { // macFUSE shows no subtype
		return strings.Contains(m.FSType, "fuse")
	}
	return m.FSType == "fuse."+Subtype
}

func mountOf(m *mountinfo.Info) Mount { return Mount{Source: m.Source, Point: m.Mountpoint} }
