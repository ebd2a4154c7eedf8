package pieces_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/formats/blob"
)

type meter struct{ atomic.Int64 }

func (m *meter) Add(bytes int64) { m.Int64.Add(bytes) }

func useCores(t *testing.T, n int) {
	previous := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(previous) })
}

func TestPiecesMergeInOrderAndAFailureEndsOneJob(t *testing.T) {
	const step, failingJob, failingAt = 1 << 20, 3, 9 << 20
	lengths := append([]int64{0, 1, step, 40*step + 5, 0, 17*step - 1}, slices.Repeat([]int64{3}, 1000)...)
	var want []string
	for job, length := range lengths {
		var err error
		for first := int64(0); first < length && err == nil; first += step {
			if job == failingJob && first == failingAt {
				err = fmt.Errorf("bad at %d", first)
			} else {
				want = append(want, fmt.Sprint(job, first, min(step, length-first)))
			}
		}
		want = append(want, fmt.Sprint(job, " ends: ", err))
	}
	for _, cores := range []int{1, 2, 16} {
		useCores(t, cores)
		var got []string
		var progress meter
		pieces.Run(&progress, func(yield func(pieces.Job[string]) bool) {
			for job, length := range lengths {
				yield(pieces.Job[string]{
					Length: length, Step: step, Bytes: 7,
					Measure: func(_ *blob.Loans, first int64, n int) (string, error) {
						if first%(3*step) == step {
							time.Sleep(time.Millisecond) // so that later pieces overtake it
						}
						if job == failingJob && first >= failingAt {
							return "", fmt.Errorf("bad at %d", first)
						}
						return fmt.Sprint(job, first, n), nil
					},
					Merge:  func(piece string) { got = append(got, piece) },
					Finish: func(err error) { got = append(got, fmt.Sprint(job, " ends: ", err)) },
				})
			}
		})
		if !slices.Equal(got, want) {
			t.Errorf("%d cores: got %.20q, want %.20q", cores, got, want)
		}
		if progress.Load() != int64(7*len(lengths)) {
			t.Errorf("%d cores: the progress is %d", cores, progress.Load())
		}
	}
}

func TestWorkersStayCloseToASlowPiece(t *testing.T) {
	useCores(t, 4)
	var measured atomic.Int64
	stop := errors.New("stop")
	var outcome error
	pieces.Run(new(meter), slices.Values([]pieces.Job[int]{{
		Length: 1 << 40, Step: pieces.ByteStep,
		Measure: func(_ *blob.Loans, first int64, _ int) (int, error) {
			measured.Add(1)
			if first > 0 {
				return 0, nil
			}
			time.Sleep(50 * time.Millisecond)
			return 0, stop
		},
		Finish: func(err error) { outcome = err },
	}}))
	if !errors.Is(outcome, stop) || measured.Load() > 200 {
		t.Errorf("%d of a million pieces were measured, and the job ended with %v", measured.Load(), outcome)
	}
}

func TestAPanicFailsOneJob(t *testing.T) {
	var outcomes []string
	job := func(divisor int) pieces.Job[int] {
		return pieces.Job[int]{
			Length: 1, Step: 1,
			Measure: func(_ *blob.Loans, _ int64, n int) (int, error) { return n / divisor, nil },
			Finish:  func(err error) { outcomes = append(outcomes, fmt.Sprint(err)) },
		}
	}
	pieces.Run(new(meter), slices.Values([]pieces.Job[int]{job(0), job(1)}))
	want := []string{"internal error: runtime error: integer divide by zero", "<nil>"}
	if !slices.Equal(outcomes, want) {
		t.Errorf("got %q, want %q", outcomes, want)
	}
}
