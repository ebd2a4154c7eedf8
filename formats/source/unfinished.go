package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// Downloaders set a file's size first and fill it in any order, so that an unfinished one can have
// a sound header, its full length, and zeros for weights. Only their markers give it away.
var (
	// temporarySuffixes end a file's name until it is whole: those of browsers, the Hugging Face
	// libraries, Ollama, llama.cpp, rclone, lftp, WinSCP and torrent clients.
	temporarySuffixes = []string{
		".part", ".crdownload", ".download", ".incomplete", "-partial", ".downloadInProgress",
		".partial", ".lftp", ".filepart", ".!qB", ".!ut",
	}
	// controlSuffixes name the file that aria2, axel or lftp keeps beside one that is not whole.
	controlSuffixes = []string{".aria2", ".st", ".lftp-pget-status"}
)

// longestName is the limit on a file's name. Asking for a longer one is an error.
const longestName = 255

// FinalName returns the name that a download will have when it is whole.
func FinalName(name string) string {
	for _, suffix := range temporarySuffixes {
		if final, ok := strings.CutSuffix(name, suffix); ok {
			return final
		}
	}
	return name
}

// Peek is [Set.Open] for telling what a file is: it opens an unfinished download too.
func (s *Set) Peek(path string) (Input, error) { return s.input(path, path) }

// finishedInput opens a file unless a marker says that it is still being downloaded.
// The set goes stale when a control file goes. It does not look out for one that comes, since that
// download will change the file itself.
func (s *Set) finishedInput(file, shownAs string) (Input, error) {
	in, err := s.input(file, shownAs)
	if err != nil {
		return Input{}, err
	}
	for _, name := range s.namesOf(file) {
		if err := s.checkFinished(name); err != nil {
			return Input{}, fmt.Errorf("%s: %w", shownAs, err)
		}
	}
	return in, nil
}

// namesOf returns a file's path and, if that is a link, its target's.
func (s *Set) namesOf(file string) []string {
	disk, hasLinks := s.storage.(interface {
		Resolve(path string) (string, Stamp, error)
	})
	if hasLinks {
		target, _, err := disk.Resolve(file)
		if err == nil && !strings.HasSuffix(target, path.Clean("/"+file)) {
			return []string{file, target}
		}
	}
	return []string{file}
}

func (s *Set) checkFinished(file string) error {
	name := path.Base(file)
	if final := FinalName(name); final != name {
		return fmt.Errorf("the download is unfinished, as the ending %s shows; finish it, or rename it if it is whole",
			name[len(final):])
	}
	if IsURL(file) { // nobody downloads onto a server, and each look would cost a request
		return nil
	}
	for _, suffix := range controlSuffixes {
		if len(name)+len(suffix) > longestName {
			continue
		}
		stamp, err := s.storage.Stat(file + suffix)
		if err == nil {
			s.remember(file+suffix, stamp)
			return fmt.Errorf("the download is unfinished, as %s beside it shows; finish it, or delete that marker",
				name+suffix)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return storageError(file+suffix, err)
		}
	}
	return nil
}
