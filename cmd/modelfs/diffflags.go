package main

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"

	"modelfs/cmd/modelfs/internal/analysis/compare"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/formats/transform/quantize"
)

func (d *differ) addFlags() {
	flags, options := d.cmd.Flags(), &d.options
	flags.IntVar(&options.Top, "top", 0, "show only `N` changed tensors: the worst, or the first by --sort")
	addSortFlag(d.cmd, (*string)(&options.Order), compare.Orders)
	flags.BoolVar(&options.All, "all", false, "list every tensor, also those that are the same")
	flags.Float64Var(&d.tolerance, "tolerance", 0, "accept tensors whose relative L2 error is at most `X`")
	flags.Var(&d.plot, "plot", "write a heat map of the error by layer and role to a .png or .svg file")
	flags.StringVar(&d.imatrix, "imatrix", "", "also weight the error by a `FILE` of llama-imatrix")
	flags.IntVar(&d.axis, "axis", 0, "name the indexes along axis `N` that changed; 0 gives experts or rows")
	by := choice{(*string)(&options.By), report.Groupings, "KIND"}
	by.addTo(d.cmd, "by", "sum up tensors by role, layer or dtype")
	flags.Func("upgrade", "rank tensors by their error for each byte that they would add as `TYPE`", d.setUpgrade)
	flags.Func("budget", "show only the upgrades that fit in `SIZE`, such as 200MB", d.setBudget)
	flags.BoolVar(&d.namesOnly, "names", false, "write only the names of the changed tensors, as a list for @FILE")
}

func (d *differ) setUpgrade(name string) (err error) {
	d.options.Upgrade, err = quantize.TypeNamed(name)
	return err
}

func (d *differ) setBudget(size string) error {
	bytes, err := humanize.ParseBytes(size)
	// The parser drops commas, which would make 1,5GB ten times too much.
	if err != nil || bytes > math.MaxInt64 || strings.Contains(size, ",") {
		return errors.New("write a size such as 4096, 200MB or 1.5GiB")
	}
	d.options.Budget = new(int64(bytes))
	return nil
}

// settleFlags refuses flags that contradict each other, and fills in what they imply.
func (d *differ) settleFlags() error {
	options, given := &d.options, d.cmd.Flags().Changed
	if options.Top < 0 || !(d.tolerance >= 0) {
		return errors.New("--top and --tolerance take a number of 0 or more")
	}
	if options.Top > 0 && options.All {
		return errors.New("give --top or --all, not both")
	}
	for _, pair := range [][2]string{
		{"budget", "all"}, {"budget", "by"}, {"budget", "top"}, {"names", "by"}, {"names", "json"},
		{"names", "axis"},
	} {
		if given(pair[0]) && given(pair[1]) {
			return fmt.Errorf("give --%s or --%s, not both", pair[0], pair[1])
		}
	}
	options.Weighted = given("imatrix")
	if options.Weighted && d.imatrix == "" || !options.Weighted && options.Order == compare.ByWeighted {
		return errors.New("the weighted error needs --imatrix FILE")
	}
	if options.Upgrade == nil && (options.Budget != nil || options.Order == compare.ByPerByte) {
		return errors.New("--budget and --sort per_byte need --upgrade TYPE, such as Q8_0")
	}
	if given("axis") {
		options.Axis = &d.axis
	}
	if given("tolerance") {
		options.Tolerance = &d.tolerance
	}
	return nil
}
