package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/cmd/modelfs/internal/analysis/stats"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/codec"
	"modelfs/formats/meta"
)

// Stats is the result of the stats command.
type Stats struct {
	Results []*stats.Result
	// Order is empty if none was asked for. Top, unless 0, limits the tensors shown.
	Order stats.Order
	Top   int
}

// shown goes by the usual order unless another one, or a limit, was asked for.
func (s Stats) shown(usual stats.Order) []*stats.Result {
	if s.Top == 0 {
		return stats.Sorted(s.Results, cmp.Or(s.Order, usual))
	}
	return stats.Sorted(s.Results, cmp.Or(s.Order, stats.ByMaxAbs))[:min(s.Top, len(s.Results))]
}

// WriteText writes a table for a person.
func (s Stats) WriteText(w io.Writer) error {
	droppable := []string{"SHAPE", "DTYPE", "HISTOGRAM"}
	if !slices.ContainsFunc(s.Results, (*stats.Result).HasNonFinite) {
		droppable = append([]string{"INF", "NAN"}, droppable...)
	}
	table := term.NewTable(
		"TENSOR", "DTYPE", "SHAPE", ">MIN", ">MAX", ">MEAN", ">STD", ">ZEROS", ">NAN", ">INF", "HISTOGRAM")
	shown := s.shown(stats.ByName)
	for _, r := range shown {
		table.Add(append([]string{r.Name, term.DType(r.Tensor), term.Shape(r.Shape)}, statsCells(r)...)...)
	}
	if left := len(s.Results) - len(shown); left > 0 {
		table.Add(fmt.Sprintf("… and %d more", left))
	}
	table.Fit(term.Width(w), droppable...)
	return table.Write(w)
}

func statsCells(r *stats.Result) []string {
	switch {
	case r.Err != nil:
		return []string{"unreadable: " + r.Err.Error()}
	case r.Undecodable != nil:
		return []string{term.Undecodable(r.Undecodable)}
	case r.Len == 0:
		return []string{"empty"}
	}
	return []string{
		extreme(r, r.Min).String(), extreme(r, r.Max).String(),
		digits(r.Mean()), digits(r.Std()), percent(zeroShare(r)),
		humanize.Comma(r.NaN.Count), humanize.Comma(r.Inf.Count), sparkline(r.Histogram.Counts()),
	}
}

// extreme returns a least or greatest value: an exact integer if the type is one, and else a figure.
func extreme(r *stats.Result, x reduce.Number) fmt.Stringer {
	data, _ := r.Data()
	switch {
	case r.Finite == 0:
		return figure(math.NaN())
	case data.IsFloat() || data.Type.Class == codec.Complex:
		return figure(x.Re + 0) // which turns -0 into 0
	}
	return x.Int()
}

func zeroShare(r *stats.Result) float64 { return float64(r.Zeros) / float64(r.Len) }

// sparkline draws counts on a logarithmic scale, on which the tails of weights can be seen.
// Only an empty bin is blank.
func sparkline(counts []int64) string {
	bars, line := []rune("▁▂▃▄▅▆▇█"), make([]rune, len(counts))
	for i, n := range counts {
		line[i] = ' '
		if n > 0 {
			height := math.Log1p(float64(n)) / math.Log1p(float64(slices.Max(counts)))
			line[i] = bars[int(math.Ceil(height*float64(len(bars))))-1]
		}
	}
	return string(line)
}

type tensorJSON struct {
	DType       meta.Value `json:"dtype"`
	Shape       *[]int64   `json:"shape"`
	Undecodable string     `json:"undecodable,omitzero"`
	Error       string     `json:"error,omitzero"`
}

func newTensorJSON(r *stats.Result) tensorJSON {
	return tensorJSON{dtypeJSON(r.Tensor), shapeJSON(r.Tensor), cause(r.Undecodable), message(r.Err)}
}

type histogramJSON struct {
	Start  figure  `json:"start"`
	Width  figure  `json:"width"`
	Counts []int64 `json:"counts"`
}

func statsRow(r *stats.Result) (string, any) {
	if r.Err != nil || r.Undecodable != nil {
		return r.Name, newTensorJSON(r)
	}
	var histogram *histogramJSON
	if h := &r.Histogram; r.Finite > 0 {
		histogram = &histogramJSON{figure(h.Start()), figure(h.Width()), h.Counts()}
	}
	return r.Name, struct {
		tensorJSON
		Count     int64          `json:"count"`
		Min       any            `json:"min"`
		Max       any            `json:"max"`
		Mean      figure         `json:"mean"`
		Std       figure         `json:"std"`
		Zeros     int64          `json:"zeros"`
		ZeroShare figure         `json:"zero_share"`
		NaN       int64          `json:"nan"`
		Inf       int64          `json:"inf"`
		Histogram *histogramJSON `json:"histogram"`
	}{
		newTensorJSON(r), r.Len, extreme(r, r.Min), extreme(r, r.Max), figure(r.Mean()), figure(r.Std()),
		r.Zeros, figure(zeroShare(r)), r.NaN.Count, r.Inf.Count, histogram,
	}
}

// JSON returns the figures.
func (s Stats) JSON() term.Object {
	return term.Object{{Name: "tensors", Value: term.RowsOf(s.shown(stats.ByFile), statsRow)}}
}
