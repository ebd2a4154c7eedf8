package main

import (
	"cmp"
	"math"
	"slices"

	"modelfs/cmd/modelfs/internal/analysis/heatmap"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/formats/catalog"
)

// diffFolders compares several pairs of models. Globs leave out those without a chosen tensor.
func (d *differ) diffFolders(pathA, pathB string, pairs []catalog.Pair, asJSON bool) (err error) {
	if len(d.selection.globs) > 0 {
		pairs, err = d.withChosenTensors(pairs)
		if err != nil {
			return err
		}
	}
	mainA, _ := d.models.One(pathA) // a folder need not have one
	mainB, _ := d.models.One(pathB)
	closeMain := func() {}
	defer func() { closeMain() }()
	outcome := writeFolder(d.cmd, []string{pathA, pathB}, func(yield func(report.Section) bool) {
		for _, pair := range inNaturalOrder(pairs, func(p catalog.Pair) string { return cmp.Or(p.A, p.B).Place }) {
			section, closeModels := d.section(pair)
			section.IsMain = isMain(pair.A, mainA) && isMain(pair.B, mainB)
			goesOn := yield(section)
			if section.IsMain { // the JSON ends with it once more
				closeMain = closeModels
			} else {
				closeModels()
			}
			if !goesOn {
				return
			}
		}
	}, asJSON)
	return cmp.Or(d.plot.write(d.options.HeatMeasure(), pathA, pathB), outcome)
}

// withChosenTensors resolves the globs, each of which need match in only one model, and drops the
// pairs that are known to have no chosen tensor.
func (d *differ) withChosenTensors(pairs []catalog.Pair) ([]catalog.Pair, error) {
	namesIn := map[catalog.Pair][]string{}
	var all []string
	var unopened error
	for _, pair := range pairs {
		// A model without a partner is matched with itself, for its names.
		opened, err := d.openPair(catalog.Pair{A: cmp.Or(pair.A, pair.B), B: cmp.Or(pair.B, pair.A)})
		if err != nil {
			unopened = cmp.Or(unopened, err)
			continue
		}
		namesIn[pair] = namesOf(opened.Pairs, pairName)
		all = append(all, namesIn[pair]...)
		opened.close()
	}
	err := d.selection.resolve(all, unopened)
	return slices.DeleteFunc(pairs, func(pair catalog.Pair) bool {
		names, known := namesIn[pair]
		return known && !slices.ContainsFunc(names, func(name string) bool { return d.selection.chosen[name] })
	}), err
}

// section compares a pair of models, which must stay open until it has been written.
func (d *differ) section(pair catalog.Pair) (section report.Section, closeModels func()) {
	closeModels = func() {}
	section = report.Section{Place: cmp.Or(pair.A, pair.B).Place}
	entries := []heatmap.Entry{{Name: "all", Error: math.Inf(1)}}
	switch {
	case pair.B == nil:
		section.Outcome = report.OnlyA
	case pair.A == nil:
		section.Outcome = report.OnlyB
	default:
		opened, err := d.openCompared(pair)
		if err == nil {
			diff := opened.Diff
			closeModels = opened.close
			d.warnIfDisjoint(diff)
			section.Report, section.Outcome, entries = diff, diff.Outcome(), diff.HeatEntries()
			err = unreadablePairs(diff)
		}
		if err != nil {
			section.Outcome, section.Err = report.Unreadable, err
		}
		if pair.A.Place != pair.B.Place {
			section.Partner = pair.B.Place
		}
	}
	d.plot.add(section.Place, entries)
	return section, closeModels
}
