package shards

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"modelfs/internal/once"
)

// isShardExtension leaves out the indexes of Flax and TensorFlow, whose shards cannot be read.
func isShardExtension(word string) bool {
	return slices.Contains([]string{"safetensors", "bin", "pt", "pth"}, word)
}

// IsIndex reports whether a file is named like an index of shards: model.safetensors.index.json,
// pytorch_model.bin.index.json, or a variant such as model.safetensors.index.fp16.json.
func IsIndex(name string) bool {
	stem, isJSON := strings.CutSuffix(strings.ToLower(name), ".json")
	if !isJSON {
		return false
	}
	words := strings.Split(stem, ".")[1:]
	return slices.Contains(words, "index") && slices.ContainsFunc(words, isShardExtension)
}

// MayBeShard reports whether a file is of a format that indexes list, going by its name.
func MayBeShard(name string) bool {
	_, ok := checkpointOf(name)
	return ok && !IsIndex(name)
}

// A series is what the names of a model's numbered files have in common. For
// model-00002-of-00003.safetensors that is everything but the 2.
type series struct {
	prefix, suffix string
	count          int
}

var numberedName = once.Regexp(`^(.*[-_.]|)(\d{1,6})(-of-(\d{1,6})(\D.*)?\.([^.]+))$`)

// seriesOf returns the series of a numbered shard.
func seriesOf(name string) (series, bool) {
	if !strings.Contains(name, "-of-") {
		return series{}, false
	}
	parts := numberedName().FindStringSubmatch(name)
	if parts == nil || !isShardExtension(strings.ToLower(parts[6])) {
		return series{}, false
	}
	// More text after the count is likelier a remark, as in epoch-3-of-10_best.pt, unless it is a
	// variant or the count is written as the libraries write it.
	const libraryDigits = 5
	if more := parts[5]; more != "" && more[0] != '.' && len(parts[4]) < libraryDigits {
		return series{}, false
	}
	number, _ := strconv.Atoi(parts[2])
	count, _ := strconv.Atoi(parts[4])
	return series{prefix: parts[1], suffix: parts[3], count: count}, number <= count && count <= maxShards
}

// name pads the number with zeros to that many digits.
func (s series) name(number, digits int) string {
	return fmt.Sprintf("%s%0*d%s", s.prefix, digits, number, s.suffix)
}

// A checkpoint is what the names of an index, of its shards and of the unsharded file have in common.
type checkpoint struct{ stem, variant, extension string }

// checkpointOf reads a name such as model.fp16.safetensors, model.safetensors.index.fp16.json or
// model.fp16-00001-of-00002.safetensors. It reports false for a file of another format.
func checkpointOf(name string) (checkpoint, bool) {
	isIndex := IsIndex(name)
	if s, numbered := seriesOf(name); numbered {
		_, rest, _ := strings.Cut(s.suffix, ".")
		name = strings.TrimRight(s.prefix, "-_.") + "." + rest
	}
	words := strings.Split(name, ".")
	c := checkpoint{stem: words[0]}
	var variant []string
	for _, word := range words[1:] {
		switch {
		case isShardExtension(strings.ToLower(word)):
			c.extension = word
		case !isIndex || word != "index" && word != "json":
			variant = append(variant, word)
		}
	}
	c.variant = strings.Join(variant, ".")
	return c, isIndex || len(words) > 1 && c.extension == words[len(words)-1]
}

// indexNames returns the names under which the index of a shard is looked for, the likeliest first.
// Trying a few names costs less than listing a large folder for each of its files.
func (c checkpoint) indexNames() (names []string) {
	const longestName = 255
	add := func(words ...string) {
		name := strings.Join(words, ".") + ".json"
		if len(name) <= longestName && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if c.variant != "" {
		add(c.stem, c.extension, "index", c.variant)
		add(c.stem, c.variant, c.extension, "index")
	}
	add(c.stem, c.extension, "index")
	if end := strings.IndexAny(c.stem, "-_"); end > 0 {
		add(c.stem[:end], c.extension, "index")
	}
	for _, l := range libraries {
		if stem, ok := l.stems[c.extension]; ok && l.config == modelConfig {
			add(stem, c.extension, "index")
		}
	}
	return names
}
