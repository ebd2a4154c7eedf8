package verify

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	"modelfs/formats/blob"
)

// A downloader gives a file its full size first, so what has not arrived reads as zeros. Sound
// models have zeros too, and cp --sparse or a compressing file system turns those into holes. What
// tells the two apart is that sound zeros follow the model's structure: they fill whole rows, or
// single tensors of certain roles. A gap in a download starts anywhere, and takes all in its way.

// mayBeZero matches the names of tensors that start training as zeros, or that are no weights.
var mayBeZero = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)bias|zero|mask|cache|controlnet_|exp_avg|moment|grad|running_mean|` +
		`lora.?(b|up|embedding_a)|lora.*[._]up\b|lokr_|hada_|oft_|\b(mu|nu)\b`)
})

// mayHaveZeroRows matches the names of tables with a row for each token, used or not.
var mayHaveZeroRows = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)emb|\b(wte|wpe|shared|lm_head)\b|^output\.`)
})

// markUnwritten fills in [Result.Unwritten]. isArray says that the model is a single tensor, which
// need not be a weight.
func markUnwritten(results []*Result, isArray bool) {
	// A CRC settles whether zeros were written.
	results = slices.DeleteFunc(slices.Clone(results), func(r *Result) bool {
		return r.Raw.Size() == 0 || blob.HasCRC(r.Raw)
	})
	var previous *Result
	for rest := results; len(rest) > 0; {
		count := 0
		for count < len(rest) && rest[count].isAllZeros() {
			count++
		}
		if count == 0 {
			previous, rest = rest[0], rest[1:]
			previous.Unwritten = previous.describeGap(isArray)
			continue
		}
		stretch := rest[:count]
		if isGap(stretch, previous, len(results), isArray) {
			if previous != nil && previous.Unwritten == "" && previous.endsInCutRow() {
				previous.Unwritten = "ends in zeros"
			}
			for _, r := range stretch {
				r.Unwritten = "all zeros" + r.holeNote()
			}
		}
		rest = rest[count:]
	}
}

// isGap reports whether a stretch of neighbouring tensors that are all zeros was never written.
// previous, unless nil, is the tensor before it, and total the number of all.
func isGap(stretch []*Result, previous *Result, total int, isArray bool) bool {
	// No way of initialising or pruning zeroes this many weights side by side: a whole layer, or
	// most of a small model.
	const layerWeights, layerMatrices, smallModelWeights = 8, 2, 4
	weights, matrices := 0, 0
	for _, r := range stretch {
		if !r.isWeight() {
			continue
		}
		if r.isQuantized() && r.hasOnlyZeroBytes() || r.isMatrix() && r.hasHoles() && !isArray {
			return true
		}
		weights++
		if r.isMatrix() {
			matrices++
		}
	}
	return weights >= layerWeights && matrices >= layerMatrices ||
		weights >= smallModelWeights && 2*len(stretch) > total ||
		weights > 0 && previous != nil && previous.endsInCutRow()
}

// describeGap describes the first run of zeros that was never written, in a tensor that also has
// other values, or returns "".
func (r *Result) describeGap(isArray bool) string {
	if r.Err != nil {
		return ""
	}
	runs := slices.DeleteFunc(slices.Clone(r.zeroRuns), func(run span) bool { return run.size() < minRun })
	if len(runs) == 0 {
		if r.isGrouped() && r.hasHoles() && r.isWeight() { // codes of zero need not decode to zeros
			return "its codes are partly zeros" + r.holeNote()
		}
		return ""
	}
	hasHoles, isWeight, row := r.hasHoles(), r.isWeight(), r.rowBytes()
	holesMayBeSound := !isWeight || isArray || mayHaveZeroRows().MatchString(r.Name)
	for _, run := range runs {
		cutAtStart, cutAtEnd := r.cutsRow(run.start, 1), r.cutsRow(run.end, -1)
		isCut := cutAtStart || cutAtEnd
		// A run that is shorter than a row and reaches one of its ends may be padding.
		mayBePadding := run.size() < row && row < r.data.Size() && (!cutAtStart || !cutAtEnd)
		switch {
		case mayBePadding:
		case isCut && (hasHoles || isWeight && run.size() > row),
			hasHoles && !holesMayBeSound && (r.isDense(run.start, -sampleBytes) || r.isDense(run.end, sampleBytes)):
			percent := func(offset int64) float64 { return 100 * float64(offset) / float64(r.data.Size()) }
			return fmt.Sprintf("zeros from %.4g%% to %.4g%% of its data%s",
				percent(run.start), percent(run.end), r.holeNote())
		}
	}
	return ""
}
