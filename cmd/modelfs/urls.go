package main

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/source"
)

// locateURLs takes the secrets out of a command's arguments before any message can quote them.
func locateURLs(_ *cobra.Command, args []string) {
	for i, arg := range args {
		args[i] = source.Locate(arg)
	}
	term.Remark = fetchRemark
}

// withoutSecrets is for a message that quotes a URL which was typed where none belongs.
func withoutSecrets(message string) string {
	urls := regexp.MustCompile(`(?i)\b(https?|s3|hf)://[^\s"]*[?@][^\s"]*[^\s":;,]`)
	return urls.ReplaceAllStringFunc(message, func(url string) string {
		typed := url[:strings.IndexAny(url, "?@")] // what follows may have been shortened
		wasTyped := slices.ContainsFunc(os.Args, func(arg string) bool { return strings.Contains(arg, typed) })
		scheme, rest, _ := strings.Cut(url, "://")
		located := source.Locate(strings.ToLower(scheme) + "://" + rest)
		if !wasTyped || !strings.Contains(located, "://hidden-") {
			return url
		}
		return scheme + located[len(scheme):]
	})
}

func fetchRemark() string {
	bytes, wait := source.Fetching()
	switch {
	case wait > 0:
		return fmt.Sprintf("  (waiting %v for the server's rate limit)", wait.Round(time.Second))
	case bytes > 0:
		return fmt.Sprintf("  (%s fetched)", term.Size(bytes))
	}
	return ""
}

// showFetching shows on a terminal that work goes on, if one of the paths is a URL.
func showFetching(paths ...string) *term.Progress {
	if !slices.ContainsFunc(paths, source.IsURL) {
		return new(term.Progress)
	}
	return term.StartStatus(os.Stderr, func() string { return "reading from the network" })
}
