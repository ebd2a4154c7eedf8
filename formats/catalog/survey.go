package catalog

import (
	"sync/atomic"
	"time"

	"modelfs/formats/source"
	"modelfs/internal/parallel"
	"modelfs/internal/recheck"
)

const (
	// manyFiles is the most that are looked at again every [recheck.Limit], with the asker waiting.
	manyFiles = source.ManyNames
	// restFactor is how many times as long as a survey took passes before it is made again.
	restFactor = 5
	// An unchanged folder is surveyed again after quietRests, since not every storage moves its time.
	quietRests = 20
	// A change that may be neglectedRests old is waited for, unless that takes more than maxSurveyWait.
	neglectedRests = 2
	maxSurveyWait  = time.Second
	// signsRest keeps ls -l from looking at the folder itself again for each of its files.
	signsRest = 10 * time.Millisecond
)

// A survey is an answer that has taken a look at more than manyFiles.
type survey struct {
	value any
	// signs are the paths whose change outdates it.
	signs *source.Set
	ended time.Time
	took  time.Duration
	// stood is for how long after its end the signs were seen unchanged, as a [time.Duration].
	stood atomic.Int64
}

// A surveyor computes an answer, estimates its size, and counts the files that it has looked at.
type surveyor[V any] func(signs *source.Set) (value V, bytes, files int, err error)

// surveyed returns a recent answer about all the files of a folder. For a large folder it is renewed
// in the background, in a fixed share of the time, so that asking once for each file stays linear.
func surveyed[V any](c *Catalog, q question, folder string, look surveyor[V]) (V, error) {
	a := c.answers.slot(q)
	renew := func() (V, error) {
		return cached(&c.answers, q, nil, func() (V, int, error) {
			start, signs := time.Now(), c.NewSet()
			_, _ = signs.Stat(folder) // look reports the failure
			value, bytes, files, err := look(signs)
			if files > manyFiles && err == nil {
				a.survey.Store(&survey{value: value, signs: signs, ended: time.Now(), took: time.Since(start)})
			} else {
				a.survey.Store(nil)
			}
			return value, bytes, err
		})
	}
	old := a.survey.Load()
	if old == nil {
		return renew()
	}
	age, rest := time.Since(old.ended), max(restFactor*old.took, recheck.Limit)
	switch {
	case age < rest, a.renewing.Load(), age-time.Duration(old.stood.Load()) < signsRest:
	case !old.signs.Stale():
		old.stood.Store(int64(age))
		if age >= quietRests*rest {
			a.inBackground(func() { _, _ = renew() })
		}
	case age-time.Duration(old.stood.Load()) >= neglectedRests*rest && old.took <= maxSurveyWait:
		return renew()
	default:
		a.inBackground(func() { _, _ = renew() })
	}
	return old.value.(V), nil
}

// inBackground starts to renew an answer, unless that is under way. The next to ask meets a failure.
func (a *answer) inBackground(renew func()) {
	if a.renewing.CompareAndSwap(false, true) {
		go func() {
			defer a.renewing.Store(false)
			_ = parallel.Recovering(func() error {
				renew()
				return nil
			})
		}()
	}
}
