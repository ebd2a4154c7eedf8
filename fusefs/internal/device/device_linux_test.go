package device

import (
	"fmt"
	"runtime"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestTheLeastQuotaBoundsTheCores(t *testing.T) {
	all := runtime.NumCPU()
	for _, test := range []struct {
		groups string
		files  map[string]string
		want   int
	}{
		{"0::/a/b\n", map[string]string{"a/b/cpu.max": "max 100000\n"}, all},
		{"0::/a/b\n", map[string]string{"a/b/cpu.max": "800000 100000\n", "a/cpu.max": "150000 100000\n"}, 1},
		{"0::/\n", map[string]string{"cpu.max": "50000 100000\n"}, 1},
		{"0::/a\n", map[string]string{"other/cpu.max": "50000 100000\n"}, all},
		{"3:cpu:/a\n", map[string]string{"cpu/cpu.cfs_quota_us": "9000\n", "cpu/cpu.cfs_period_us": "9000\n"}, 1},
		{"3:cpu:/a\n", map[string]string{"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "9000\n"}, all},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(test.groups)}}
		for name, text := range test.files {
			root["sys/fs/cgroup/"+name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := usableCores(root); got != test.want {
			t.Errorf("%q: %d cores, want %d", test.files, got, test.want)
		}
	}
}

func TestWhichSignalsLetACallerLeave(t *testing.T) {
	for _, test := range []struct {
		signal                         unix.Signal
		caught, blocked, fault, leaves bool
	}{
		{signal: unix.SIGKILL, fault: true, leaves: true},
		{signal: unix.SIGALRM, leaves: true},
		{signal: unix.SIGINT, caught: true, leaves: true},
		{signal: unix.SIGINT, caught: true, fault: true},
		{signal: unix.SIGTERM, blocked: true},
		{signal: unix.SIGPROF, caught: true},
		{signal: unix.SIGURG, caught: true},
		{signal: unix.SIGCHLD},
		{signal: unix.SIGTSTP},
	} {
		set := map[bool]uint64{true: 1 << (test.signal - 1)}
		status := fmt.Sprintf("Name:\tcat\nSigPnd:\t0\nShdPnd:\t%016x\nSigBlk:\t%016x\nSigIgn:\t0\nSigCgt:\t%016x\n",
			set[true], set[test.blocked], set[test.caught])
		if (caller{mayBeFault: test.fault}).wantsToLeave(status) != test.leaves {
			t.Errorf("%+v: wrong", test)
		}
	}
}
