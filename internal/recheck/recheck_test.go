package recheck

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCheapLooksAreRepeatedSooner(t *testing.T) {
	for cost, wait := range map[time.Duration]time.Duration{
		10 * time.Microsecond: time.Millisecond,
		time.Minute:           400 * time.Millisecond,
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			time.Sleep(cost)
			check := Since(start)
			time.Sleep(wait - time.Nanosecond)
			if check.Due() {
				t.Errorf("a look of %v is due before %v", cost, wait)
			}
			time.Sleep(time.Nanosecond)
			if !check.Due() {
				t.Errorf("a look of %v is not due after %v", cost, wait)
			}
		})
	}
}
