package cpulevel

import "testing"

func TestTheEnvironmentOnlyLowersTheLevel(t *testing.T) {
	for _, c := range []struct {
		highest Level
		name    string
		want    Level
	}{
		{AVX512, "", AVX512},
		{AVX512, "avx2", AVX2},
		{AVX512, "portable", Portable},
		{AVX2, "avx512", AVX2},
		{Portable, "avx2", Portable},
		{AVX2, "sse2", AVX2},
	} {
		if got := lowered(c.highest, c.name); got != c.want {
			t.Errorf("MODELFS_CPU=%q on %v gives %v, want %v", c.name, c.highest, got, c.want)
		}
	}
}

func TestEachVisitsEveryLevelAndSwitchesBack(t *testing.T) {
	before, next := Current(), Portable
	for level := range Each() {
		if level != next || Current() != next {
			t.Fatalf("yielded %v with %v in use, want %v", level, Current(), next)
		}
		next++
	}
	if next != before+1 {
		t.Errorf("visited %d levels, want %d", next, before+1)
	}
	for range Each() {
		break
	}
	if Current() != before {
		t.Errorf("%v is in use after a break, want %v", Current(), before)
	}
}
