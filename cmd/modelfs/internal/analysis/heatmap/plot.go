package heatmap

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/go-analyze/charts"

	"modelfs/internal/text"
)

const (
	plotRows, plotColumns = 96, 129
	maxTitleLen           = 120
	onLogScale            = ", on a logarithmic scale"
)

// The measures of a picture, in pixels.
const (
	cellSide    = 28
	margin      = 24
	gap         = 8
	lineHeight  = 24
	swatchSide  = 14
	legendWidth = 360
)

// palette runs from pale to dark as the error grows: ColorBrewer's YlGnBu, by Cynthia Brewer.
var palette = [...]string{"edf8b1", "c7e9b4", "7fcdbb", "41b6c4", "1d91c0", "225ea8", "253494", "081d58"}

const (
	sameColour   = "eeeeee"
	beyondColour = "e31a1c"
	textColour   = "333333"
)

// FormatOf returns the format of picture that a file's name asks for.
func FormatOf(path string) (string, error) {
	format := strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
	if format != charts.ChartOutputPNG && format != charts.ChartOutputSVG {
		return "", errors.New("a plot's name must end in .png or .svg")
	}
	return format, nil
}

// Plot returns a picture of the map, in a format from [FormatOf].
//
// It uses the library's painter rather than its heat map chart, which has one hue, no legend, and
// labels that drift from their columns when there are many.
func Plot(entries []Entry, measure Measure, title, format string) ([]byte, error) {
	g := newGrid(entries, plotRows, plotColumns)
	title = text.Shorten(text.Printable(title), maxTitleLen)
	c := canvas{charts.NewPainter(charts.PainterOptions{OutputFormat: format, Width: 1, Height: 1})} // to measure with
	left := margin + lineHeight + c.widest(g.roles...) + gap
	top := margin + 2*lineHeight
	legendTop := top + cellSide*len(g.roles) + 3*lineHeight
	width := left + margin + max(
		cellSide*len(g.columns),
		c.widest(title)*titleSize/labelSize,
		max(c.widest(beyondMeasure, measure.Long+onLogScale), legendWidth)+lineHeight,
	)
	keys := g.keys()
	height := legendTop + (3+len(keys))*lineHeight + margin/2

	c = canvas{charts.NewPainter(charts.PainterOptions{OutputFormat: format, Width: width, Height: height})}
	c.box(0, 0, width, height, charts.ColorWhite)
	c.Text(title, left, margin+lineHeight/2, 0, font(titleSize))
	c.drawCells(g, left, top)
	c.drawAxes(g, left, top)
	c.drawScale(g, measure.Long, left, legendTop)
	for i, key := range keys {
		y := legendTop + (3+i)*lineHeight
		c.box(left, y-swatchSide/2, swatchSide, swatchSide, key.colour)
		c.label(key.meaning, left+swatchSide+gap, y, alignLeft)
	}
	return c.Bytes()
}

// A key explains a colour that is not on the scale.
type key struct {
	colour  charts.Color
	meaning string
}

func (g *grid) keys() (keys []key) {
	if g.has(0) {
		keys = append(keys, key{g.colour(0), "same"})
	}
	if g.has(math.Inf(1)) {
		keys = append(keys, key{g.colour(math.Inf(1)), beyondMeasure})
	}
	if g.omitted > 0 {
		keys = append(keys, key{charts.ColorWhite, fmt.Sprintf("%d roles with less error are left out", g.omitted)})
	}
	return keys
}

func (g *grid) colour(e float64) charts.Color {
	switch {
	case e == 0:
		return charts.ColorFromHex(sameColour)
	case math.IsInf(e, 1):
		return charts.ColorFromHex(beyondColour)
	}
	return shadeOf(g.heat(e))
}

func shadeOf(heat float64) charts.Color {
	at := heat * float64(len(palette)-1)
	step := min(int(at), len(palette)-2)
	from, to := charts.ColorFromHex(palette[step]), charts.ColorFromHex(palette[step+1])
	mix := func(a, b uint8) uint8 { return uint8(float64(a) + (at-float64(step))*(float64(b)-float64(a))) }
	return charts.ColorRGB(mix(from.R, to.R), mix(from.G, to.G), mix(from.B, to.B))
}

type canvas struct{ *charts.Painter }

// Font sizes, in points.
const labelSize, titleSize = 11, 14

func font(size float64) charts.FontStyle {
	return charts.FontStyle{FontSize: size, FontColor: charts.ColorFromHex(textColour), Font: charts.GetDefaultFont()}
}

func (c canvas) widest(labels ...string) (width int) {
	for _, label := range labels {
		width = max(width, c.MeasureText(label, 0, font(labelSize)).Width())
	}
	return width
}

// An alignment is the part of a label's width that lies left of its place.
type alignment float64

const alignLeft, alignCentre, alignRight alignment = 0, 0.5, 1

// label writes s with the middle of its letters at y.
func (c canvas) label(s string, x, y int, align alignment) {
	c.Text(s, x-int(float64(align)*float64(c.widest(s))), y+labelSize/2, 0, font(labelSize))
}

func (c canvas) box(x, y, width, height int, colour charts.Color) {
	c.FilledRect(x, y, x+width, y+height, colour, colour, 0)
}

func (c canvas) drawCells(g *grid, left, top int) {
	for row, cells := range g.cells {
		for column, e := range cells {
			if e != absent {
				c.box(left+column*cellSide, top+row*cellSide, cellSide-1, cellSide-1, g.colour(e))
			}
		}
	}
}

func (c canvas) drawAxes(g *grid, left, top int) {
	right, bottom := left+cellSide*len(g.columns), top+cellSide*len(g.roles)
	for row, role := range g.roles {
		c.label(role, left-gap, top+row*cellSide+cellSide/2, alignRight)
	}
	every := 1 + c.widest(g.columns...)/cellSide
	for column := 0; column < len(g.columns); column += every {
		c.label(g.columns[column], left+column*cellSide+cellSide/2, bottom+lineHeight/2, alignCentre)
	}
	c.label("layer", (left+right)/2, bottom+lineHeight*3/2, alignCentre)
	c.Text("role", margin+gap, (top+bottom+c.widest("role"))/2, -math.Pi/2, font(labelSize))
}

func (c canvas) drawScale(g *grid, measure string, left, top int) {
	const sliver, ticks = 4, 4
	switch {
	case g.most == 0:
		c.label("no tensor has an error to scale", left, top, alignLeft)
		return
	case g.least == g.most:
		c.label(measure, left, top, alignLeft)
		c.box(left, top+lineHeight/2, cellSide, swatchSide, shadeOf(1))
		c.label(g.errorAt(1), left, top+lineHeight*3/2+gap/2, alignLeft)
		return
	}
	c.label(measure+onLogScale, left, top, alignLeft)
	for x := 0; x < legendWidth; x += sliver {
		c.box(left+x, top+lineHeight/2, sliver, swatchSide, shadeOf(float64(x)/(legendWidth-sliver)))
	}
	for tick := range ticks + 1 {
		c.label(g.errorAt(float64(tick)/ticks), left+legendWidth*tick/ticks, top+lineHeight*3/2+gap/2, alignCentre)
	}
}
