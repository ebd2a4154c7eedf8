package mounttest

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A Mount is a running mount. When the test ends it is unmounted, and the test fails if the daemon
// stays behind or has logged a line that was not expected.
type Mount struct {
	// Dir is the mount point.
	Dir string
	// Stderr is what the command said before it returned.
	Stderr string

	t        testing.TB
	log      string
	expected *regexp.Regexp
}

// mountFailure tries once to mount an empty folder, and returns what the machine lacks for it.
var mountFailure = sync.OnceValue(func() string {
	folder := filepath.Dir(Binary)
	point := filepath.Join(folder, "probe")
	complaint, _ := exec.Command(Binary, "mount", folder, point).CombinedOutput()
	_ = exec.Command(Binary, "umount", point).Run()
	if bytes.Contains(complaint, []byte("without FUSE")) {
		return string(complaint)
	}
	return ""
})

// RequireFUSE is [Require] for the ability to mount.
func RequireFUSE(t testing.TB) {
	t.Helper()
	Require(t, mountFailure() == "", "FUSE: "+mountFailure())
}

// mountNotes are all that a mount may say as it starts: what its edits matched, and which model it chose.
var mountNotes = regexp.MustCompile(`^(modelfs: (--|.*: using ).*\n)*$`)

// Start runs modelfs mount with the given flags and sources.
func Start(t testing.TB, args ...string) *Mount {
	t.Helper()
	return StartAt(t, filepath.Join(t.TempDir(), "mnt"), args...)
}

// StartAt is [Start] on a chosen mount point.
func StartAt(t testing.TB, point string, args ...string) *Mount {
	t.Helper()
	RequireFUSE(t)
	m := &Mount{Dir: point, t: t, log: filepath.Join(t.TempDir(), "log")}
	result := Run(t, slices.Concat([]string{"mount", "--log", m.log}, args, []string{point})...)
	if result.Status != 0 || !mountNotes.MatchString(result.Stderr) {
		t.Fatalf("modelfs mount %q: status %d: %s", args, result.Status, result.Stderr)
	}
	m.Stderr = result.Stderr
	t.Cleanup(m.finish)
	return m
}

// Path returns the path of a name in the mount.
func (m *Mount) Path(name string) string { return filepath.Join(m.Dir, name) }

// ExpectLog allows the log lines that match a pattern.
func (m *Mount) ExpectLog(pattern string) { m.expected = regexp.MustCompile(pattern) }

// Log returns what the daemon has logged.
func (m *Mount) Log() string {
	logged, err := os.ReadFile(m.log)
	if err != nil {
		m.t.Error(err)
	}
	return string(logged)
}

// PID returns the daemon's process id, or 0 once it has ended. It knows the daemon by its log.
func (m *Mount) PID() int {
	streams, _ := filepath.Glob("/proc/[0-9]*/fd/2")
	for _, stream := range streams {
		if target, _ := os.Readlink(stream); target == m.log {
			pid, _ := strconv.Atoi(strings.Split(stream, "/")[2])
			return pid
		}
	}
	return 0
}

// Holds counts the daemon's descriptors and mappings of the files below a folder.
func (m *Mount) Holds(folder string) int {
	process := fmt.Sprintf("/proc/%d/", m.PID())
	mappings, err := os.ReadFile(process + "maps")
	if err != nil {
		m.t.Fatalf("the daemon is gone: %v", err)
	}
	count := bytes.Count(mappings, []byte(folder+"/"))
	descriptors, _ := filepath.Glob(process + "fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, folder+"/") {
			count++
		}
	}
	return count
}

func (m *Mount) finish() {
	// Lazily, because a child that another test has just forked still shares our open files.
	result := Run(m.t, "umount", "--lazy", m.Dir)
	if result.Status != 0 && !strings.Contains(result.Stderr, "not a modelfs mount") {
		m.t.Errorf("umount: %s", result.Stderr)
	}
	Eventually(m.t, "the daemon ends", func() bool { return m.PID() == 0 })
	for line := range strings.Lines(m.Log()) {
		if m.expected == nil || !m.expected.MatchString(line) {
			m.t.Errorf("the daemon logged: %s", line)
		}
	}
}
