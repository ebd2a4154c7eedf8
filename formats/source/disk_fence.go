//go:build linux || darwin

package source

import (
	"errors"
	"sync"
	"sync/atomic"

	"modelfs/internal/mounttable"
)

// ErrFenced reports a path that [Disk.Fence] or [Disk.FenceLaterMounts] keeps the disk from.
var ErrFenced = errors.New(
	"leads back into the mount, or into a modelfs mount that was made after it; in that case mount this one again")

// A fence keeps a daemon out of the mounts that could lead back to it.
type fence struct {
	device atomic.Uint64
	// admitted holds the ID of each mount that may be entered. If nil, all may be.
	admitted atomic.Pointer[sync.Map]
}

// Fence keeps the disk from entering the file system mounted at point, through links and bind
// mounts too. A daemon that looked into its own mount would wait for itself.
func (d *Disk) Fence(point string) error {
	device, err := mounttable.DeviceOf(point)
	d.fence.device.Store(device)
	return err
}

// FenceLaterMounts keeps the disk from entering any modelfs mount but those that exist now. Each
// daemon calls it before it mounts, so requests pass only from a later mount to an earlier one, and
// no change of a link can make them go round.
func (d *Disk) FenceLaterMounts() {
	admitted := new(sync.Map)
	mounts, _ := mounttable.List() // without a table no mount is known, now or later
	for _, mount := range mounts {
		if id, err := mounttable.IDAt(mount.Point); err == nil {
			admitted.Store(id, true)
		}
	}
	d.fence.admitted.Store(admitted)
}

func (f *fence) isUp() bool { return f.device.Load() != 0 || f.admitted.Load() != nil }

func (f *fence) stops(path string) bool {
	if !f.isUp() {
		return false
	}
	id, err := mounttable.IDAt(path)
	if err != nil {
		return false // whoever uses the path meets the same failure
	}
	if id.Device == f.device.Load() {
		return true
	}
	admitted := f.admitted.Load()
	if admitted == nil {
		return false
	}
	if _, ok := admitted.Load(id); ok {
		return false
	}
	_, isModelfs := mounttable.OnDevice(id.Device)
	if !isModelfs {
		admitted.Store(id, true)
	}
	return isModelfs
}
