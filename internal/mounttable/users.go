package mounttable

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Users names the other processes that have a file open or mapped below a mount point, or their working
// directory there, as in "python3 (pid 412)". It finds those that /proc shows to this user.
func Users(point string) (users []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		pid := filepath.Base(process)
		if pid != strconv.Itoa(os.Getpid()) && uses(process, point+"/") {
			name, _ := os.ReadFile(process + "/comm")
			users = append(users, fmt.Sprintf("%s (pid %s)", strings.TrimSpace(string(name)), pid))
		}
	}
	return users
}

// uses reads links without following them, which would ask the mount.
func uses(process, prefix string) bool {
	descriptors, _ := filepath.Glob(process + "/fd/*")
	for _, link := range append(descriptors, process+"/cwd") {
		if target, _ := os.Readlink(link); strings.HasPrefix(target+"/", prefix) {
			return true
		}
	}
	mappings, _ := os.ReadFile(process + "/maps")
	return strings.Contains(string(mappings), " "+prefix)
}
