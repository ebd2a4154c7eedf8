package once_test

import (
	"errors"
	"sync"
	"testing"

	"modelfs/internal/once"
)

func TestOnlyASuccessIsKept(t *testing.T) {
	var value once.Value[int]
	failure := errors.New("503")
	if _, err := value.Get(func() (int, error) { return 0, failure }); !errors.Is(err, failure) {
		t.Fatalf("got %v, want the failure", err)
	}
	calls := 0
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			got, err := value.Get(func() (int, error) {
				calls++
				return 7, nil
			})
			if got != 7 || err != nil {
				t.Errorf("got %d, %v; want 7", got, err)
			}
		})
	}
	callers.Wait()
	if calls != 1 {
		t.Errorf("the value was computed %d times, want once", calls)
	}
}
