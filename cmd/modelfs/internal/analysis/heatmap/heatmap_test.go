package heatmap

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"image/png"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

var relL2 = Measure{"rel L2", "relative L2 error"}

func TestTerminalMap(t *testing.T) {
	got := strings.Join(Terminal([]Entry{
		{Name: "embed.weight", Error: 0.001},
		{Name: "layers.0.norm.weight", Error: 0},
		{Name: "layers.10.norm.weight", Error: math.Inf(1)},
		{Name: "layers.0.experts.0.up.weight", Error: 0.001},
		{Name: "layers.0.experts.1.up.weight", Error: 0.1},
		{Name: "layers.2.experts.0.up.weight", Error: 0.005},
	}, relL2, 80, false), "\n")
	want := `       layer  0  2  10 -
experts.*.up  ███▒▒▒
        norm  ·     !!!
       embed           ░░░
              rel L2 0.001 ░░░▒▒▒▓▓▓███ 0.1   · same
              ! no figure: NaN, zeros in A, unpaired or undecodable`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestALargeMapFitsAndKeepsTheWorst(t *testing.T) {
	var entries []Entry
	for layer := range 200 {
		for role := range 50 {
			entries = append(entries, Entry{Name: fmt.Sprintf("h.%d.r%02d", layer, role), Error: 1e-3})
		}
	}
	entries = append(entries, Entry{Name: "h.199.worst", Error: 1})
	lines := Terminal(entries, relL2, 60, false)
	tooWide := func(line string) bool { return utf8.RuneCountInString(line) > 60 }
	worst := func(line string) bool { return strings.HasPrefix(line, "worst") && strings.HasSuffix(line, "█") }
	if len(lines) > 40 || slices.ContainsFunc(lines, tooWide) || !slices.ContainsFunc(lines, worst) {
		t.Errorf("got\n%s", strings.Join(lines, "\n"))
	}
}

func TestNamesStayText(t *testing.T) {
	const name = "<b>&amp;\x1b[2J\xff"
	entries := []Entry{
		{Name: "h.0." + name, Error: 0.5}, {Name: "h.1." + name, Error: 5e-324}, {Name: "", Error: 0},
	}
	shown := strings.Join(Terminal(entries, relL2, 80, false), "")
	if strings.Contains(shown, "\x1b") || !utf8.ValidString(shown) {
		t.Errorf("the terminal gets %q", shown)
	}
	picture, err := Plot(entries, relL2, "</svg>", "svg")
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err != nil || xml.Unmarshal(picture, &svg) != nil {
		t.Fatalf("%v in %s", err, picture)
	}
	for _, want := range []string{"</svg>", `<b>&amp;\x1b[2J\xff`, "layer", "role", "0.5", "same"} {
		if !slices.Contains(svg.Texts, want) {
			t.Errorf("the picture lacks %q: %q", want, svg.Texts)
		}
	}
}

func TestAnyMapCanBePlotted(t *testing.T) {
	for _, entries := range [][]Entry{
		nil, {{Name: "a", Error: 0}}, {{Name: "a", Error: 1}},
		{{Name: "0", Error: math.Inf(1)}},
		{{Name: "a.1", Error: 5e-324}, {Name: "a.2", Error: math.MaxFloat64}},
	} {
		picture, err := Plot(entries, relL2, "title", "png")
		if _, bad := png.Decode(bytes.NewReader(picture)); err != nil || bad != nil {
			t.Errorf("%v: %v, %v", entries, err, bad)
		}
	}
}
