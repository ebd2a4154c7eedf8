package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"modelfs/formats/source"
	"modelfs/internal/glob"
)

// maxListBytes bounds a file of names. It is room for a few hundred thousand.
const maxListBytes = 16 << 20

// readPattern returns the pattern that a GLOB argument stands for, reading the names of @FILE.
// What the argument means never depends on which files exist.
func readPattern(arg string) (string, error) {
	path, isList := strings.CutPrefix(arg, "@")
	if !isList || strings.HasPrefix(path, "@") {
		return path, nil
	}
	file, err := os.Open(expandHome(path))
	if err != nil {
		return "", fmt.Errorf("a list of names: %w; write @@ for a name that starts with @", err)
	}
	defer file.Close()
	saved, err := io.ReadAll(io.LimitReader(file, maxListBytes+1))
	if len(saved) > maxListBytes {
		err = fmt.Errorf("it is larger than the limit of %d MiB", maxListBytes>>20)
	}
	pattern, errList := glob.List(arg, saved)
	if err := cmp.Or(err, errList); err != nil {
		return "", fmt.Errorf("the list %s: %w", path, err)
	}
	return pattern, nil
}

// explainPathAsGlob replaces the error of a pattern that matched no tensor if the pattern is a path.
func explainPathAsGlob(err error) error {
	unmatched, ok := errors.AsType[*glob.NoMatchError](err)
	if !ok {
		return err
	}
	if _, absent := os.Lstat(unmatched.Pattern); absent != nil && !source.IsURL(unmatched.Pattern) {
		return err
	}
	return fmt.Errorf("%.200q is a path, where a glob of tensor names belongs; give one model at a time, "+
		"quote a glob so that the shell leaves it alone, or write @FILE for a list of names", unmatched.Pattern)
}

func readPatterns(args []string) (patterns []string, _ error) {
	for _, arg := range args {
		pattern, err := readPattern(arg)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, pattern)
	}
	return patterns, nil
}
