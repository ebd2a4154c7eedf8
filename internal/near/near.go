// Package near finds the name that a mistyped one was meant to be.
package near

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Hint returns `; did you mean "NAME"?`, to end a message with, or otherwise if there is no [Suggestion].
func Hint(typed string, known []string, otherwise string) string {
	if meant := Suggestion(typed, known); meant != "" {
		return fmt.Sprintf("; did you mean %.200q?", meant)
	}
	return otherwise
}

// Choices ends a message about a word that is not among a few known ones.
func Choices(typed string, known []string) string {
	choices := "choose from " + strings.Join(known, ", ")
	if meant := Suggestion(typed, known); meant != "" {
		return fmt.Sprintf("did you mean %q? Or %s", meant, choices)
	}
	return choices
}

// Suggestion is [Likely] for a name that is certainly wrong, so it guesses more freely: it also takes
// a name with one word less, as a is for a.f32, or the first that goes on from it, as a.weight does from a.
func Suggestion(typed string, known []string) string {
	const lettersPerSlip, maxSlips = 3, 2
	if likely := Likely(typed, known, min(len(typed)/lettersPerSlip, maxSlips)); likely != "" {
		return likely
	}
	if dot := strings.LastIndexByte(typed, '.'); dot > 0 && slices.Contains(known, typed[:dot]) {
		return typed[:dot]
	}
	for _, candidate := range known {
		if typed != "" && strings.HasPrefix(candidate, typed+".") {
			return candidate
		}
	}
	return ""
}

// Likely returns the known name that typed misspells by the fewest slips, in any letter case, or else
// the one that ends in the most of its words. It returns "" if none is near.
func Likely(typed string, known []string, maxSlips int) string {
	typed = strings.ToLower(strings.TrimSpace(typed))
	misspelt, fewestSlips := "", maxSlips+1
	misplaced, longestEnding := "", 0
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		if n := slips(typed, lower, fewestSlips); n < fewestSlips {
			misspelt, fewestSlips = candidate, n
		}
		// A plain word, such as "name", is too common to tell.
		if ending := sharedEnding(typed, lower); strings.ContainsAny(ending, "._") && len(ending) > longestEnding {
			misplaced, longestEnding = candidate, len(ending)
		}
	}
	return cmp.Or(misspelt, misplaced)
}

// sharedEnding returns the whole words, between dots, that two names end in.
func sharedEnding(a, b string) string {
	a, b = "."+a, "."+b
	shared := 0
	for shared < min(len(a), len(b)) && a[len(a)-1-shared] == b[len(b)-1-shared] {
		shared++
	}
	_, words, _ := strings.Cut(a[len(a)-shared:], ".")
	return words
}

// slips returns how many bytes must be added, removed, changed or swapped with a neighbour to make b
// of a, or limit if that is as many or more. It takes time in proportion to the length.
func slips(a, b string, limit int) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" || limit <= 1 {
		return min(len(a)+len(b), limit)
	}
	rest := min(slips(a[1:], b, limit-1), slips(a, b[1:], limit-1), slips(a[1:], b[1:], limit-1))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		rest = min(rest, slips(a[2:], b[2:], limit-1))
	}
	return 1 + rest
}
