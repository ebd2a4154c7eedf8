// Package naming tells apart things that a format would give the same name.
package naming

import "strconv"

// A Space is the names given so far, each with how often it was asked for.
type Space map[string]int

// Claim returns name if it is free, and otherwise the first that is free of name~2, name~3 and so on.
func (s Space) Claim(name string) string {
	claimed := name
	for s[claimed] > 0 {
		s[name]++
		claimed = name + "~" + strconv.Itoa(s[name])
	}
	s[claimed] = 1
	return claimed
}
