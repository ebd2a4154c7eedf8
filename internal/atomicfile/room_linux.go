package atomicfile

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// reserve makes a file that cannot fit fail at once. It asks before it allocates, since a fallocate
// that fails has taken all the free space first, and since some file systems have none.
func reserve(f *os.File, size int64) error {
	room, refusal := roomFor(f)
	var limit unix.Rlimit
	err := unix.Getrlimit(unix.RLIMIT_FSIZE, &limit)
	switch {
	case err == nil && uint64(size) > limit.Cur:
		return fmt.Errorf("%w: the file takes %d bytes, and ulimit -f allows %d", unix.EFBIG, size, limit.Cur)
	case size > room && chargesInFull(f):
		return fmt.Errorf("%w: the file takes %d bytes, and there is room for %d", refusal, size, room)
	case size > room:
		return nil // it may fit all the same, but allocating would count it uncompressed
	}
	err = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
	if isOutOfRoom(err) {
		return fmt.Errorf("%w: the file takes %d bytes", err, size)
	}
	return nil // any other failure only means that the file system does not reserve
}

func isOutOfRoom(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.EFBIG)
}

// roomFor returns how much the file system says that f may grow, and the error that lies beyond.
func roomFor(f *os.File) (room int64, refusal error) {
	room, refusal = math.MaxInt64, unix.ENOSPC
	isRoot := os.Geteuid() == 0
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(f.Fd()), &disk); err == nil && disk.Blocks > 0 && disk.Frsize > 0 {
		blocks := disk.Bavail
		// Root may use the reserve, but what btrfs counts as only free is not for data.
		if isRoot && uint32(disk.Type) != unix.BTRFS_SUPER_MAGIC {
			blocks = max(blocks, disk.Bfree)
		}
		room = int64(min(blocks, math.MaxInt64/uint64(disk.Frsize)) * uint64(disk.Frsize))
	}
	if left := quotaLeft(f); left < room && !isRoot {
		return left, unix.EDQUOT
	}
	return room, refusal
}

// quotaLeft returns what the enforced hard limits of the file's owner and group leave.
// A project's quota shows in statfs. The numbers are those of linux/quota.h and linux/dqblk_xfs.h.
func quotaLeft(f *os.File) int64 {
	const getQuota, getState, limitUnit = 0x800007, 'X'<<8 + 5, 1024
	ask := func(command, kind uintptr, id uint32, answer unsafe.Pointer) bool {
		_, _, errno := unix.Syscall6(unix.SYS_QUOTACTL_FD, f.Fd(), command<<8|kind, uintptr(id), uintptr(answer), 0, 0)
		return errno == 0
	}
	left := int64(math.MaxInt64)
	var file unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &file); err != nil {
		return left
	}
	for kind, owner := range []struct {
		id       uint32
		enforced uint16
	}{{file.Uid, 1 << 1}, {file.Gid, 1 << 3}} {
		var state struct {
			_, flags uint16
			_        [10]uint64
		}
		var quota struct {
			hard, _, used int64
			_             [6]uint64
		}
		if ask(getState, uintptr(kind), 0, unsafe.Pointer(&state)) && state.flags&owner.enforced != 0 &&
			ask(getQuota, uintptr(kind), owner.id, unsafe.Pointer(&quota)) && quota.hard > 0 {
			left = min(left, max(quota.hard*limitUnit-quota.used, 0))
		}
	}
	return left
}

// chargesInFull reports whether each byte written to the empty file f takes a byte of its room.
// Where the type of the file system does not tell, as over a network, it tries with bytes that
// would compress.
func chargesInFull(f *os.File) bool {
	var disk unix.Statfs_t
	_ = unix.Fstatfs(int(f.Fd()), &disk) // a failure shows as an unknown type
	switch uint32(disk.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC:
		return true
	}
	const leastSample, mostSample = 64 << 10, 8 << 20
	settledRoom := func() int64 {
		_ = unix.Syncfs(int(f.Fd())) // btrfs and ZFS count only what they have committed
		room, _ := roomFor(f)
		return room
	}
	room := settledRoom()
	sample := bytes.Repeat([]byte{1}, int(min(max(room/4, leastSample), mostSample)))
	_, err := f.WriteAt(sample, 0)
	err = errors.Join(err, f.Sync())
	left := settledRoom()
	if f.Truncate(0) != nil { // the sample must not stay in the file
		return true
	}
	return isOutOfRoom(err) || room-left >= int64(len(sample))*7/8
}
