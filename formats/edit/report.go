package edit

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/tensor"
	"modelfs/internal/text"
)

func (e Edits) report(format string, args ...any) {
	if e.Report != nil {
		e.Report(fmt.Sprintf(format, args...))
	}
}

// describe says in a line which tensors a pattern matched: how many, which layers, and the first few names.
func describe(tensors []*tensor.Tensor) string {
	const mostNames, longestName, longestLayers = 3, 80, 80
	var names []string
	var layers []int
	for _, t := range tensors {
		if len(names) < mostNames {
			names = append(names, text.Shorten(t.Name, longestName))
		}
		if layer, ok := firstNumber(t.Name); ok {
			layers = append(layers, layer)
		}
	}
	switch len(tensors) {
	case 1:
		return "1 tensor: " + names[0]
	case len(names):
		return fmt.Sprintf("%d tensors: %s", len(tensors), strings.Join(names, ", "))
	}
	where := ""
	if len(layers) > 0 {
		where = fmt.Sprintf(" (layers %s)", text.Shorten(asRanges(layers), longestLayers))
	}
	return fmt.Sprintf("%d tensors%s: %s, …", len(tensors), where, strings.Join(names, ", "))
}

// firstNumber returns the first part of a dotted name that is a number, which is usually its layer.
func firstNumber(name string) (int, bool) {
	for word := range strings.SplitSeq(name, ".") {
		if n, err := strconv.Atoi(word); err == nil {
			return n, true
		}
	}
	return 0, false
}

// asRanges returns numbers as in "1, 10-19".
func asRanges(numbers []int) string {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	var ranges []string
	for len(numbers) > 0 {
		run := 1
		for run < len(numbers) && numbers[run] == numbers[0]+run {
			run++
		}
		if run == 1 {
			ranges = append(ranges, strconv.Itoa(numbers[0]))
		} else {
			ranges = append(ranges, fmt.Sprintf("%d-%d", numbers[0], numbers[run-1]))
		}
		numbers = numbers[run:]
	}
	return strings.Join(ranges, ", ")
}
