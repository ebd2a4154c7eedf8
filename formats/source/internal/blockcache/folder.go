//go:build linux || darwin

package blockcache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	sizeVariable = "MODELFS_CACHE_SIZE"
	defaultSize  = "10GiB"
	// A process measures the folder again each time it has written one share of the limit.
	shares = 16
	// fullInterval is how long a cache without room is left alone.
	fullInterval = 10 * time.Second
)

// A Cache is a folder of blocks with a limit on its size.
type Cache struct {
	Folder string
	Limit  int64

	isUsable func() bool

	mu sync.Mutex
	// room may be written before the folder is measured again.
	room int64
	// foundFull is when there last was none, for writes that may and may not displace others.
	foundFull map[bool]time.Time
}

var caches sync.Map // of *Cache, by folder and limit

// Open returns the cache that the environment names. It touches nothing until the cache is used.
func Open() (*Cache, error) {
	size := cmp.Or(os.Getenv(sizeVariable), defaultSize)
	limit, err := humanize.ParseBytes(size)
	if err != nil || limit > math.MaxInt64 {
		return nil, fmt.Errorf("%s is %q; write a size such as 50GB, or 0 for no cache", sizeVariable, size)
	}
	c := &Cache{Limit: int64(limit), foundFull: map[bool]time.Time{}}
	if home := Home(); home != "" {
		c.Folder = filepath.Join(home, "modelfs", "blocks")
	}
	c.isUsable = sync.OnceValue(func() bool { return c.Limit > 0 && c.prepare() == nil })
	shared, _ := caches.LoadOrStore([2]string{c.Folder, size}, c)
	return shared.(*Cache), nil
}

// Home returns the user's folder of caches, or "" if there is none.
func Home() string {
	if home := os.Getenv("XDG_CACHE_HOME"); filepath.IsAbs(home) {
		return home
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".cache")
}

// prepare makes the folder, and makes sure that no other user can read it or put blocks in it.
func (c *Cache) prepare() error {
	if err := os.MkdirAll(c.Folder, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(c.Folder)
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user, so it is not used; set XDG_CACHE_HOME", c.Folder)
	}
	return os.Chmod(c.Folder, 0o700)
}

// reserve reports whether so many bytes may be written.
func (c *Cache) reserve(bytes int64, sparing bool) bool {
	if !c.isUsable() {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.room < bytes && time.Since(c.foundFull[sparing]) > fullInterval {
		c.room = c.makeRoom(bytes, sparing)
		if c.room < bytes {
			c.foundFull[sparing] = time.Now()
		}
	}
	if c.room < bytes {
		return false
	}
	c.room -= bytes
	return true
}

// makeRoom drops the least recently used files, unless sparing, and returns how much may be written.
func (c *Cache) makeRoom(atLeast int64, sparing bool) int64 {
	var disk syscall.Statfs_t
	if c.prepare() != nil || syscall.Statfs(c.Folder, &disk) != nil {
		return 0
	}
	files, used, err := c.files()
	// The cache never takes more of a disk than it leaves.
	limit := min(c.Limit, (used+int64(disk.Bavail)*int64(disk.Bsize))/2) //nolint:unconvert // types differ by platform
	wanted := max(limit/shares, atLeast)
	if err != nil || wanted > limit {
		return 0
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return lastUse(a).Compare(lastUse(b)) })
	for _, file := range files {
		if sparing || used+wanted <= limit {
			break
		}
		if c.remove(file) == nil {
			used -= diskBytes(file)
		}
	}
	return min(limit-used, wanted)
}

// files returns the cache's own files, and the space that they take.
func (c *Cache) files() (files []fs.FileInfo, used int64, _ error) {
	entries, err := os.ReadDir(c.Folder)
	for _, entry := range entries {
		key, _, _ := strings.Cut(entry.Name(), "-")
		if len(key) != len(nameOf("")) || strings.Trim(key, "0123456789abcdef") != "" {
			continue
		}
		if info, err := entry.Info(); err == nil { // else another process has removed it
			files = append(files, info)
			used += diskBytes(info)
		}
	}
	return files, used, ignoreAbsence(err)
}

func lastUse(file fs.FileInfo) time.Time {
	if strings.HasSuffix(file.Name(), spareSuffix) {
		return time.Time{}
	}
	return file.ModTime()
}

func diskBytes(file fs.FileInfo) int64 { return file.Sys().(*syscall.Stat_t).Blocks * 512 }

func (c *Cache) remove(file fs.FileInfo) error {
	return ignoreAbsence(os.Remove(filepath.Join(c.Folder, file.Name())))
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Used returns the space that the cache takes, or why it cannot be used.
func (c *Cache) Used() (int64, error) {
	if c.Folder == "" {
		return 0, errors.New("there is no folder for a cache; set XDG_CACHE_HOME or HOME")
	}
	if err := c.prepare(); err != nil {
		return 0, err
	}
	_, used, err := c.files()
	return used, err
}

// Clear empties the cache. Processes that are using it go on.
func (c *Cache) Clear() error {
	files, _, err := c.files()
	for _, file := range files {
		err = cmp.Or(err, c.remove(file))
	}
	return err
}
