package parallel_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"modelfs/internal/parallel"
)

func TestEachCallsEveryNumberOnce(t *testing.T) {
	calls := make([]int, 100)
	err := parallel.Each(len(calls), 3, func(i int) error {
		calls[i]++
		return nil
	})
	if err != nil || slices.Min(calls) != 1 || slices.Max(calls) != 1 {
		t.Errorf("got calls %v and error %v", calls, err)
	}
}

func TestEachReturnsTheFirstFailureAndStops(t *testing.T) {
	var started sync.WaitGroup
	started.Add(2)
	err := parallel.Each(100, 2, func(i int) error {
		if i >= 2 {
			t.Errorf("call %d started after a failure", i)
			return nil
		}
		started.Done()
		started.Wait()
		return errors.New(fmt.Sprint("call ", i))
	})
	if err == nil || err.Error() != "call 0" {
		t.Errorf("got %v, want the error of call 0", err)
	}
}

func TestAPanicIsAnError(t *testing.T) {
	err := parallel.Each(1, 1, func(int) error { panic("a bug") })
	if err == nil || !strings.Contains(err.Error(), "a bug") {
		t.Errorf("got %v, want the panic", err)
	}
}
