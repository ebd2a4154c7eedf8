package once

import (
	"regexp"
	"sync"
)

// Regexp compiles an expression on first use, which most commands never come to.
func Regexp(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
