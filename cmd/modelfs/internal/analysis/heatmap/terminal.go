package heatmap

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

const terminalRows = 32

// ramp runs from dark violet through red to yellow, in xterm's 256 colours.
var ramp = [...]uint8{17, 54, 55, 91, 126, 162, 167, 203, 209, 214, 220, 227}

// A brush paints the cells of one terminal.
type brush struct {
	*grid
	colour bool
	width  int
}

func (b brush) shade(heat float64) string {
	pick := func(steps int) int { return min(int(heat*float64(steps)), steps-1) }
	if b.colour {
		return fmt.Sprintf("\x1b[38;5;%dm%s\x1b[0m", ramp[pick(len(ramp))], strings.Repeat("▇", b.width))
	}
	shades := []rune("░▒▓█")
	return strings.Repeat(string(shades[pick(len(shades))]), b.width)
}

func (b brush) cell(e float64) string {
	switch {
	case e == absent:
		return strings.Repeat(" ", b.width)
	case e == 0:
		return fmt.Sprintf("%-*s", b.width, "·")
	case math.IsInf(e, 1):
		return strings.Repeat("!", b.width)
	}
	return b.shade(b.heat(e))
}

// axis labels every so many columns, as far as there is room, and always the one for no layer.
func (b brush) axis() string {
	every := 1
	for _, label := range b.columns {
		every = max(every, (len(label)+b.width)/b.width)
	}
	if every > 1 {
		every = max(every, 5)
	}
	line := []byte(strings.Repeat(" ", b.width*len(b.columns)))
	for i, label := range b.columns {
		at := i * b.width
		fits := i%every == 0 && at+len(label) < len(line)
		if fits || label == "-" {
			copy(line[at:], label)
		}
	}
	return string(line)
}

func (b brush) legend(measure string) (parts []string) {
	if b.most > 0 {
		scale := b.shade(1)
		if b.least < b.most {
			b.width, scale = 1, b.errorAt(0)+" "
			for step := range ramp {
				scale += b.shade((float64(step) + 0.5) / float64(len(ramp)))
			}
		}
		parts = append(parts, measure+" "+scale+" "+b.errorAt(1))
	}
	if b.has(0) {
		parts = append(parts, "· same")
	}
	return parts
}

// Terminal returns the lines of a map for a terminal so many columns wide.
func Terminal(entries []Entry, measure Measure, width int, colour bool) []string {
	const gap, axisTitle = 2, "layer"
	margin := len(axisTitle)
	for _, label := range newGrid(entries, terminalRows, 1).roles {
		margin = max(margin, utf8.RuneCountInString(label))
	}
	room := max(width-margin-gap-1, 8)
	g := newGrid(entries, terminalRows, room)
	b := brush{g, colour, max(min(room/max(len(g.columns), 1), 3), 1)}

	var lines []string
	add := func(label, rest string) {
		lines = append(lines, strings.TrimRight(fmt.Sprintf("%*s%*s%s", margin, label, gap, "", rest), " "))
	}
	add(axisTitle, b.axis())
	for i, row := range g.cells {
		var cells strings.Builder
		for _, e := range row {
			cells.WriteString(b.cell(e))
		}
		add(g.roles[i], cells.String())
	}
	if g.omitted > 0 {
		add("", fmt.Sprintf("… and %d roles with less error", g.omitted))
	}
	add("", strings.Join(b.legend(measure.Short), "   "))
	if g.has(math.Inf(1)) {
		add("", "! "+beyondMeasure)
	}
	return lines
}
