package ops

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/tensor"
)

// A progression is the entries start, start+step and so on of one axis, count of them.
type progression struct{ start, step, count int64 }

func wholeAxis(length int64) progression { return progression{0, 1, length} }

// ascending returns the same entries from the lowest.
func (p progression) ascending() progression {
	if p.step > 0 {
		return p
	}
	return progression{p.start + (p.count-1)*p.step, -p.step, p.count}
}

// of returns the entries that p picks from those of outer.
func (p progression) of(outer progression) progression {
	if p.count < 2 { // so that a huge step never becomes a stride
		return progression{outer.start + p.start*outer.step, 1, p.count}
	}
	return progression{outer.start + p.start*outer.step, p.step * outer.step, p.count}
}

// A selection is what subscripts pick from a tensor.
type selection struct {
	// axes has one progression for each axis of the tensor.
	axes []progression
	// shape lacks the axes that an integer picked from, and has those that None added.
	shape []int64
	// origins gives for each axis of shape its place in axes, or noOrigin.
	origins []int
}

const noOrigin = -1

func selectAll(shape []int64) selection {
	s := selection{shape: shape}
	for i, length := range shape {
		s.axes = append(s.axes, wholeAxis(length))
		s.origins = append(s.origins, i)
	}
	return s
}

// The entries of a subscript that take no axis of their own.
const (
	ellipsis = "..."
	newAxis  = "None"
)

// narrow applies what stands between one pair of brackets.
func (s selection) narrow(subscript string) (selection, error) {
	entries, err := splitSubscript(subscript, len(s.shape))
	if err != nil {
		return s, err
	}
	next, axis := selection{axes: slices.Clone(s.axes)}, 0
	for _, entry := range entries {
		if entry == newAxis {
			next.shape, next.origins = append(next.shape, 1), append(next.origins, noOrigin)
			continue
		}
		var picked progression
		origin := s.origins[axis]
		if strings.Contains(entry, ":") {
			picked, err = parseRange(entry, s.shape[axis])
			next.shape, next.origins = append(next.shape, picked.count), append(next.origins, origin)
		} else {
			picked, err = parseIndex(entry, axis, s.shape[axis])
		}
		if err != nil {
			return s, err
		}
		if origin != noOrigin {
			next.axes[origin] = picked.of(s.axes[origin])
		}
		axis++
	}
	_, err = tensor.CheckShape(next.shape)
	return next, err
}

// splitSubscript returns the entries, with ":" for each axis that is left to an ellipsis or unnamed.
func splitSubscript(subscript string, rank int) ([]string, error) {
	entries := strings.Split(subscript, ",")
	for i := range entries {
		entries[i] = strings.Trim(entries[i], " ")
	}
	if last := len(entries) - 1; last > 0 && entries[last] == "" { // as in w[1,]
		entries = entries[:last]
	}
	rest := slices.Index(entries, ellipsis)
	if rest < 0 {
		rest = len(entries)
	} else {
		entries = slices.Delete(entries, rest, rest+1)
	}
	if slices.Contains(entries, ellipsis) {
		return nil, errors.New("there can be only one ellipsis")
	}
	named := 0
	for _, entry := range entries {
		if entry != newAxis {
			named++
		}
	}
	if named > rank {
		return nil, fmt.Errorf("too many indexes: %d for a rank of %d", named, rank)
	}
	return slices.Insert(entries, rest, slices.Repeat([]string{":"}, rank-named)...), nil
}

func parseIndex(entry string, axis int, length int64) (progression, error) {
	index, err := parseInteger(entry)
	if err != nil {
		return progression{}, err
	}
	if index < -length || index >= length {
		return progression{}, fmt.Errorf("index %s is out of bounds for axis %d of length %d", entry, axis, length)
	}
	return progression{(index + length) % length, 1, 1}, nil
}

// parseRange reads START:STOP:STEP as Python does: an end beyond the axis is moved to the axis' own.
func parseRange(entry string, length int64) (progression, error) {
	var given [3]*int64
	for i, field := range strings.SplitN(entry, ":", len(given)) {
		field = strings.Trim(field, " ")
		if field == "" || field == newAxis {
			continue
		}
		n, err := parseInteger(field)
		if err != nil {
			return progression{}, err
		}
		given[i] = &n
	}
	step := int64(1)
	if given[2] != nil {
		step = *given[2]
	}
	if step == 0 {
		return progression{}, errors.New("a step cannot be zero")
	}
	ends := [2]int64{0, length}
	if step < 0 {
		ends = [2]int64{length - 1, -1}
	}
	lowest, highest := slices.Min(ends[:]), slices.Max(ends[:])
	for i, end := range given[:len(ends)] {
		if end != nil && *end < 0 {
			ends[i] = max(*end+length, lowest)
		} else if end != nil {
			ends[i] = min(*end, highest)
		}
	}
	distance := ends[1] - ends[0]
	if distance == 0 || (distance < 0) != (step < 0) {
		return progression{0, 1, 0}, nil
	}
	return progression{ends[0], step, (max(distance, -distance)-1)/max(step, -step) + 1}, nil
}

// parseInteger takes a number of any size. One that no axis reaches is moved to where sums cannot overflow.
func parseInteger(field string) (int64, error) {
	const bits = 62
	n, err := strconv.ParseInt(field, 10, bits)
	isDigits := strings.Trim(field[min(1, len(field)):], "0123456789") == "" // ParseInt stops at an overflow
	if errors.Is(err, strconv.ErrSyntax) || !isDigits {
		return 0, fmt.Errorf("%.40q is not an integer, START:STOP:STEP, %s or %s", field, ellipsis, newAxis)
	}
	return n, nil
}
