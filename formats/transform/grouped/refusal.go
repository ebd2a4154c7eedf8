package grouped

import "fmt"

// A scheme is a list of checks, and the first that fails ends it. As in go/parser, such a check
// panics with a private type, and [attempt] makes an error of that. So nothing that runs after
// grouping, as the function behind a blob does, may refuse.
type refusal struct{ why error }

// refuse ends the reading of a weight.
func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

// check is [refuse] for an error, if there is one.
func check(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

// attempt returns what read does, or why it refused.
func attempt[In, Out any](read func(In) Out, in In) (_ Out, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = cause.why
		default:
			panic(cause)
		}
	}()
	return read(in), nil
}
