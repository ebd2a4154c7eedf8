package verify

import (
	"fmt"
	"slices"
	"strings"

	"modelfs/formats/blob"
	"modelfs/internal/once"
)

// A downloader gives a file its full size first, so what has not arrived reads as zeros. Sound
// models have zeros too, and cp --sparse or a compressing file system turns those into holes. What
// tells the two apart is that sound zeros follow the model's structure: they fill whole rows, or
// single tensors of certain roles. A gap in a download starts anywhere, and takes all in its way.
// Where a gap happens to fit the structure, it still fits its hole, which sound zeros overhang.

// mayBeZero matches the names of tensors that start training as zeros, or that are no weights.
var mayBeZero = once.Regexp(`(?i)bias|zero|mask|cache|controlnet_|exp_avg|moment|grad|running_mean|` +
	`lora.?(b|up|embedding_a)|lora.*[._]up\b|lokr_|hada_|oft_|\b(mu|nu)\b|\.[mv]$`)

// mayHaveZeroRows matches the names of tables with a row for each token, used or not.
var mayHaveZeroRows = once.Regexp(`(?i)emb|\b(wte|wpe|shared|lm_head)\b|^output\.`)

// Most of PEFT's methods start from zeros, under names of their own. LoRA's first factor never does.
func isOfAdapter(name string) bool { return strings.HasPrefix(name, "base_model.model.") }

func isFirstFactor(name string) bool { return strings.Contains(name, ".lora_A.") }

// A judge decides which zeros of one model were never written.
type judge struct {
	// results are the tensors in question, in the file's order.
	results []*Result
	// isArray says that the model is a single tensor, which need not be a weight.
	isArray bool
	// isSparseCopy says that some of the holes were made of sound zeros, so any may have been.
	isSparseCopy bool
}

// markUnwritten fills in [Result.Unwritten].
func markUnwritten(results []*Result, isArray bool) {
	// A CRC settles whether zeros were written.
	results = slices.DeleteFunc(slices.Clone(results), func(r *Result) bool {
		return r.Raw.Size() == 0 || blob.HasCRC(r.Raw)
	})
	j := judge{results, isArray, slices.ContainsFunc(results, (*Result).overhangsHole)}
	for first := 0; first < len(results); {
		end := first
		for end < len(results) && results[end].isAllZeros() {
			end++
		}
		if end == first {
			results[first].Unwritten = j.describeGap(results[first])
			end++
		} else {
			j.markStretch(first, end)
		}
		first = end
	}
}

// markStretch marks neighbouring tensors that are all zeros, if they were never written.
func (j judge) markStretch(first, end int) {
	followsCut := first > 0 && j.results[first-1].endsInCutRow()
	stretch := j.results[first:end]
	if !j.isGap(stretch, followsCut, end == len(j.results)) {
		return
	}
	if followsCut && j.results[first-1].Unwritten == "" {
		j.results[first-1].Unwritten = "ends in zeros"
	}
	for _, r := range stretch {
		r.Unwritten = "all zeros" + r.holeNote()
	}
}

// isGap judges a stretch. followsCut says that its zeros start within a row of the tensor before it.
func (j judge) isGap(stretch []*Result, followsCut, endsModel bool) bool {
	// Initialising and pruning seldom zero this many weights side by side: a whole layer, or most of
	// a small model.
	const layerWeights, layerMatrices, smallModelWeights = 8, 2, 4
	weights, matrices, hasHoledMatrix := 0, 0, false
	for _, r := range stretch {
		switch {
		case !r.isWeight():
		case followsCut, r.isQuantized() && r.hasOnlyZeroBytes(), isFirstFactor(r.Name) && r.hasHoles():
			return true
		case isOfAdapter(r.Name) && !isFirstFactor(r.Name):
		case r.isMatrix():
			weights++
			matrices++
			hasHoledMatrix = hasHoledMatrix || r.hasHoles()
		default:
			weights++
		}
	}
	if hasHoledMatrix && !j.isArray && (!j.isSparseCopy || endsModel && weights > 1) {
		return true
	}
	return weights >= layerWeights && matrices >= layerMatrices ||
		weights >= smallModelWeights && 2*len(stretch) > len(j.results)
}

// describeGap describes the first run of zeros that was never written, in a tensor that also has
// other values, or returns "".
func (j judge) describeGap(r *Result) string {
	if r.Err != nil {
		return ""
	}
	runs := r.longRuns()
	// Codes of zero need not decode to zeros.
	if len(runs) == 0 && r.isGrouped() && r.hasHoles() && r.isWeight() {
		return "its codes are partly zeros" + r.holeNote()
	}
	for _, run := range runs {
		if j.isGapIn(r, run) {
			percent := func(offset int64) float64 { return 100 * float64(offset) / float64(r.data.Size()) }
			return fmt.Sprintf("zeros from %.4g%% to %.4g%% of its data%s",
				percent(run.start), percent(run.end), r.holeNote())
		}
	}
	return ""
}

func (j judge) isGapIn(r *Result, run span) bool {
	cutAtStart, cutAtEnd := r.cutsRow(run.start, 1), r.cutsRow(run.end, -1)
	isCut := cutAtStart || cutAtEnd
	switch {
	case r.hasRows() && run.size() < r.rowBytes(): // padding would reach an end of its row
		return cutAtStart && cutAtEnd && r.hasHoles()
	case r.hasRows() && isCut:
		return r.isWeight() || r.hasHoles()
	case j.isSparseCopy || !r.hasHoles():
		return false
	case isCut:
		return true
	}
	mustBeDense := r.isWeight() && !j.isArray && !mayHaveZeroRows().MatchString(r.endOfName())
	return mustBeDense && (r.isDense(run.start, -sampleBytes) || r.isDense(run.end, sampleBytes))
}
