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

// A link is also resolved to itself at first, if the mount at its target comes or goes at that moment.
func TestThePointThatIsReturnedIsTheOneThatIsClaimed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		target, link := t.TempDir(), t.TempDir()+"/link"
		_, releaseLink, err := PreparePoint(link)
		if err != nil {
			t.Fatal(err)
		}
		claimed, releaseTarget, err := PreparePoint(target)
		if err != nil {
			t.Fatal(err)
		}
		prepared := make(chan string, 1)
		go func() {
			point, release, err := PreparePoint(link)
			if err == nil {
				release()
			}
			prepared <- point
		}()
		synctest.Wait()
		if err := errors.Join(unix.Rmdir(link), unix.Symlink(target, link)); err != nil {
			t.Error(err)
		}
		releaseLink()
		time.Sleep(claimTimeout / 2)
		if len(prepared) > 0 {
			t.Error("it did not wait for the claim on the link's target")
		}
		releaseTarget()
		if point := <-prepared; point != claimed {
			t.Errorf("it prepared %q, want %q", point, claimed)
		}
	})
}
