package device

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// pollTime is longer than a caller needs to wake up, take a reply and ask again.
	pollTime = 100 * time.Microsecond
	// loadCheck is how often the machine's load is looked at.
	loadCheck = time.Millisecond
	// maxStreak bad signs stop polling. Fewer do not, since our own threads make brief crowds.
	maxStreak = 8
	// retryEvery is how many replies pass between two polls while polling finds nothing.
	retryEvery = 32
)

// A poller waits for the next request without sleeping, since waking an idle core takes longer than
// most answers do. It polls only while requests do come in time, and a core has nothing else to do.
type poller struct {
	mu      sync.Mutex // held while polling
	misses  streak
	skipped int

	crowding  streak
	nextCheck time.Time
	cores     int
}

// A streak counts bad signs in a row.
type streak int

func (s *streak) note(bad bool) {
	if bad {
		*s++
	} else {
		*s = 0
	}
}

// poll returns when the device has a request, or after pollTime.
func (p *poller) poll(fd int) {
	if !p.mu.TryLock() {
		return
	}
	defer p.mu.Unlock()
	start := time.Now()
	if !p.hasSpareCore(start) {
		return
	}
	if p.misses >= maxStreak {
		p.skipped++
		if p.skipped%retryEvery != 0 {
			return
		}
	}
	ready := isReadable(fd)
	for !ready && time.Since(start) < pollTime {
		ready = isReadable(fd)
	}
	p.misses.note(!ready)
}

func isReadable(fd int) bool {
	device, noWait := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL,
		uintptr(unsafe.Pointer(&device)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return device.Revents != 0
}

func (p *poller) hasSpareCore(now time.Time) bool {
	if p.cores == 0 {
		p.cores = usableCores(os.DirFS("/"))
	}
	if p.cores < 2 {
		return false
	}
	if now.After(p.nextCheck) {
		p.nextCheck = now.Add(loadCheck)
		running, err := runningThreads()
		p.crowding.note(err != nil || running > p.cores)
	}
	return p.crowding < maxStreak
}

// runningThreads counts the threads of the whole machine that have a core or wait for one.
func runningThreads() (int, error) {
	fd, err := unix.Open("/proc/loadavg", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	var report [128]byte // such as "0.20 0.18 0.12 1/80 11206"
	size, err := unix.Read(fd, report[:])
	if err != nil {
		return 0, err
	}
	before, _, _ := bytes.Cut(report[:size], []byte("/"))
	return strconv.Atoi(string(before[bytes.LastIndexByte(before, ' ')+1:]))
}

// usableCores is how many cores this process can keep busy within the CPU quotas of its control
// groups. GOMAXPROCS will not do: it makes two of a quota of one.
func usableCores(root fs.FS) int {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, name)
		return string(text)
	}
	cores := runtime.NumCPU()
	for line := range strings.Lines(read("proc/self/cgroup")) { // such as "0::/a/b" or "3:cpu,cpuacct:/a/b"
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		for at := path.Join("sys/fs/cgroup", controllers, group); strings.HasPrefix(at, "sys/"); at = path.Dir(at) {
			limit := read(at+"/cpu.max") + read(at+"/cpu.cfs_quota_us") + read(at+"/cpu.cfs_period_us")
			var quota, period int
			_, err := fmt.Sscan(limit, &quota, &period)
			if err == nil && quota > 0 && period > 0 {
				cores = min(cores, max(quota/period, 1))
			}
		}
	}
	return cores
}
