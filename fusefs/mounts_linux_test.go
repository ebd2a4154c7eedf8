package fusefs

import (
	"testing"
	"testing/synctest"
	"time"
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
