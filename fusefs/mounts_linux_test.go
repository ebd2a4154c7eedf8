package fusefs

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"modelfs/internal/mounttest"
)

func TestAClaimThatIsNeverReleasedOnlyDelaysAMount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		point, start := t.TempDir(), time.Now()
		for range 2 {
			_, release, err := PreparePoint(point)
			if err != nil {
				t.Fatal(err)
			}
			defer release()
		}
		if waited := time.Since(start); waited.Round(time.Second) != claimTimeout {
			t.Errorf("waited for %v", waited)
		}
	})
}

// Of two processes that find a dead mount, one may detach it while the other asks for its path.
func TestADetachedMountIsNotTakenForTheRoot(t *testing.T) {
	point := t.TempDir()
	mounttest.Require(t, unix.Mount("none", point, "tmpfs", 0, "") == nil, "the right to mount")
	fd, err := openPath(point)
	_, whileMounted := pathOf(fd)
	if err := errors.Join(err, whileMounted, unix.Unmount(point, unix.MNT_DETACH)); err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if path, err := pathOf(fd); err == nil {
		t.Errorf("its path is %q", path)
	}
}
