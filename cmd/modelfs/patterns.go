package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"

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
