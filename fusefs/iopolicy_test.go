package fusefs

import "testing"

const largeFile = maxCachedFile + 1

func TestTheChoiceAtAThreadsFirstOpen(t *testing.T) {
	for _, test := range []struct {
		mode                 IOMode
		size                 int64
		canMapDirect, direct bool
	}{
		{IOAuto, largeFile, true, true},
		{IOAuto, maxCachedFile, true, false},
		{IOAuto, largeFile, false, false},
		{IODirect, 1, false, true},
		{IOCache, largeFile, true, false},
	} {
		policy := newIOPolicy(test.mode)
		policy.canMapDirect = test.canMapDirect
		if direct := policy.wantsDirect(1, test.size); direct != test.direct {
			t.Errorf("%+v: got %v", test, direct)
		}
	}
}

func TestAThreadIsJudgedByItsReadsSinceItsLastOpen(t *testing.T) {
	policy := newIOPolicy(IOAuto)
	policy.canMapDirect = true
	var counters readCounters
	policy.countersOf = func(uint32) (readCounters, error) { return counters, nil }
	for _, step := range []struct {
		what        string
		thread      uint32
		calls, each int64
		direct      bool
	}{
		{"small reads before the first open", 1, 1000, 1, true},
		{"a few headers", 1, minEvidence - 1, 1, true},
		{"small reads", 1, minEvidence, smallRead - 1, false},
		{"large reads again", 1, minEvidence, smallRead, true},
		{"another thread's first open", 2, 1000, 1, true},
	} {
		counters.calls += step.calls
		counters.bytes += step.calls * step.each
		if direct := policy.wantsDirect(step.thread, largeFile); direct != step.direct {
			t.Errorf("%s: direct I/O is %v", step.what, direct)
		}
	}
}
