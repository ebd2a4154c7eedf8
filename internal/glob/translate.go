package glob

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"modelfs/internal/once"
)

// Limits on the braces of one pattern. Several braces add up, and are never multiplied out.
const (
	maxChoices = 256
	maxNumbers = 10_000
)

// A part is a piece of a pattern, with the regular expression that it stands for.
type part struct {
	text, expression string
	// options are the choices of {a,b}.
	options []part
}

// A translator splits a pattern into parts, and keeps its first fault.
type translator struct {
	choices, numbers int
	err              error
}

func (t *translator) fail(format string, args ...any) {
	t.err = cmp.Or(t.err, fmt.Errorf(format, args...))
}

func (t *translator) parts(text []rune) (parts []part) {
	for len(text) > 0 && t.err == nil {
		p, length := t.first(text)
		parts = append(parts, p)
		text = text[length:]
	}
	return parts
}

// first translates the start of text. As in a shell, a bracket or brace that is not closed is plain.
func (t *translator) first(text []rune) (p part, length int) {
	switch text[0] {
	case '*':
		return part{expression: ".*"}, 1
	case '?':
		return part{expression: "."}, 1
	case '\\':
		if len(text) > 1 {
			return part{expression: literal(text[1])}, 2
		}
	case '[':
		p.expression, length = t.set(text)
	case '{':
		p, length = t.braces(text)
	}
	if length == 0 {
		return part{expression: literal(text[0])}, 1
	}
	return p, length
}

func literal(r rune) string { return fmt.Sprintf(`\x{%x}`, r) }

// set translates the set at the start of text, or returns the length 0.
func (t *translator) set(text []rune) (class string, length int) {
	class, first := "[", 1
	if len(text) > 1 && (text[1] == '!' || text[1] == '^') {
		class, first = "[^", 2
	}
	for i := first; i < len(text); i++ {
		if text[i] == '\\' {
			i++
		} else if text[i] == ']' && i > first {
			if members := string(text[first:i]); meantAsNumbers(members) {
				t.fail("has the set %s, which stands for one character; write numbers in braces, as in %s",
					string(text[:i+1]), asBraces(members))
			}
			return class + classMembers(text[first:i]) + "]", i + 1
		}
	}
	return "", 0
}

// classMembers translates the inside of a set, which does not end in a lone backslash.
func classMembers(text []rune) string {
	var members strings.Builder
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '-':
			members.WriteString("-")
		case '\\':
			i++
			fallthrough
		default:
			members.WriteString(literal(text[i]))
		}
	}
	return members.String()
}

// The expressions are compiled on first use, to add nothing to the program's start.
var (
	digitRanges = once.Regexp(`^(\d-\d)+$`)
	oneNumber   = once.Regexp(`^\d{2,3}$`)
	// risingDigits is how a set of digits is written, and few numbers are.
	risingDigits = once.Regexp(`^0?1?2?3?4?5?6?7?8?9?$`)
	// numberLists finds a range or list with a number of several digits, an open range, Python's
	// slice, and the range of braces.
	numberLists    = once.Regexp(`\d\d\W+\d|\d\W+\d\d|^\d\d+-$|^-\d\d+$|\d(\.\.|:)|:\d`)
	numberSequence = once.Regexp(`^(\d{1,9})\.\.(\d{1,9})(?:\.\.([1-9]\d{0,8}))?$`)
)

// meantAsNumbers tells [20-29], which is the digits 0, 1, 2 and 9, and [10] from sets such as
// [0-35-9] and [024].
func meantAsNumbers(set string) bool {
	if oneNumber().MatchString(set) {
		return !risingDigits().MatchString(set)
	}
	return numberLists().MatchString(set) && !digitRanges().MatchString(set)
}

// asBraces returns what a set of numbers most likely meant or, if that is not plain, an example.
func asBraces(set string) string {
	sequence := strings.Replace(set, "-", "..", 1)
	if numberSequence().MatchString(sequence) {
		return "{" + sequence + "}"
	}
	return "{20..29} or {3,12}"
}

// braces translates the braces at the start of text. It returns the length 0 unless they hold a
// comma or a sequence of numbers.
func (t *translator) braces(text []rune) (p part, length int) {
	choices, length := splitBraces(text)
	switch len(choices) {
	case 0:
		return part{}, 0
	case 1:
		bounds := numberSequence().FindStringSubmatch(string(choices[0]))
		if bounds == nil {
			return part{}, 0
		}
		return part{expression: t.sequence(bounds[1], bounds[2], cmp.Or(bounds[3], "1"))}, length
	}
	t.choices += len(choices)
	if t.choices > maxChoices {
		t.fail("has more than the limit of %d choices", maxChoices)
	}
	for _, choice := range choices {
		p.options = append(p.options, part{text: string(choice), expression: joined(t.parts(choice), "")})
	}
	p.expression = "(?:" + joined(p.options, "|") + ")"
	return p, length
}

// splitBraces returns what is between the commas of the braces at the start of text, if they are closed.
func splitBraces(text []rune) (choices [][]rune, length int) {
	depth, start := 0, 1
	for i := 1; i < len(text); i++ {
		switch r := text[i]; {
		case r == '\\':
			i++
		case r == '{':
			depth++
		case r == '}' && depth > 0:
			depth--
		case r == '}':
			return append(choices, text[start:i]), i + 1
		case r == ',' && depth == 0:
			choices = append(choices, text[start:i])
			start = i + 1
		}
	}
	return nil, 0
}

// sequence returns the expression for {FIRST..LAST..STEP}. As in bash, it may run backwards, and a
// leading zero makes all numbers as wide as the wider bound.
func (t *translator) sequence(firstText, lastText, stepText string) string {
	first, _ := strconv.Atoi(firstText) // numberSequence admits only numbers that fit
	last, _ := strconv.Atoi(lastText)
	step, _ := strconv.Atoi(stepText)
	width := 0
	if firstText != strconv.Itoa(first) || lastText != strconv.Itoa(last) {
		width = max(len(firstText), len(lastText))
	}
	if last < first {
		step = -step
	}
	count := (last-first)/step + 1
	t.numbers += count
	if t.numbers > maxNumbers {
		t.fail("has more than the limit of %d numbers", maxNumbers)
		return ""
	}
	numbers := make([]string, count)
	for i := range numbers {
		numbers[i] = fmt.Sprintf("%0*d", width, first+i*step)
	}
	return "(?:" + strings.Join(numbers, "|") + ")"
}
