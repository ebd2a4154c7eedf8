package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// releaseInherited closes the inherited descriptors past the standard three, which would keep the
// caller's locks held and its pipes open. Those that an argument names are opened anew instead:
// the path still works, and a lock stays with the caller.
func releaseInherited(named map[int]bool) {
	open, _ := os.ReadDir("/dev/fd") // without it, none can be found
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		switch {
		case err != nil, flags&unix.FD_CLOEXEC != 0: // our own
		case named[fd]:
			reopen(fd)
		case fd > unix.Stderr:
			unix.Close(fd)
		}
	}
}

// reopen leaves alone what cannot be opened twice to the same effect, such as a pipe.
func reopen(fd int) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	kind := st.Mode & unix.S_IFMT
	if err != nil || kind != unix.S_IFREG && kind != unix.S_IFDIR || fd == unix.Stderr {
		return
	}
	if again, err := unix.Open(fmt.Sprint("/dev/fd/", fd), unix.O_RDONLY, 0); err == nil {
		_ = unix.Dup2(again, fd)
		unix.Close(again)
	}
}

// namedDescriptors returns those that arguments such as /dev/fd/3, KEY=@/dev/stdin or a link to
// one of these lead through.
func namedDescriptors(args []string) map[int]bool {
	named := map[int]bool{}
	for _, arg := range args {
		for _, path := range []string{arg, arg[strings.LastIndexAny(arg, "=@")+1:]} {
			if fd, ok := descriptorOf(path); ok {
				named[fd] = true
			}
		}
	}
	return named
}

func descriptorOf(path string) (int, bool) {
	const maxLinks = 40
	for range maxLinks {
		for _, folder := range []string{"/dev/fd/", "self/fd/"} {
			_, rest, _ := strings.Cut(filepath.Clean(path), folder)
			number, _, _ := strings.Cut(rest, "/")
			if fd, err := strconv.Atoi(number); err == nil {
				return fd, true
			}
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Dir(path) + "/" + target
		}
		path = target
	}
	return 0, false
}
