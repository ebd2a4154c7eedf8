package shards

import "slices"

// A library loads weights of certain names from a folder that has its configuration file.
type library struct {
	config string
	// stems start the names of its weights, by their extension.
	stems map[string]string
	// prefersIndex is its choice where a folder has both shards and one whole file.
	prefersIndex bool
}

const modelConfig = "config.json"

// libraries are transformers, diffusers and PEFT.
var libraries = []library{
	{modelConfig, map[string]string{"safetensors": "model", "bin": "pytorch_model"}, false},
	{modelConfig, map[string]string{"safetensors": "diffusion_pytorch_model", "bin": "diffusion_pytorch_model"}, true},
	{"adapter_config.json", map[string]string{"safetensors": "adapter_model", "bin": "adapter_model"}, false},
}

// Main returns, among the names in a folder, the weights that its config.json or
// adapter_config.json describes: a file, an index, or the first of some shards without one.
// It reports false if there are none, or if the names leave a doubt.
func Main(names []string) (name string, ok bool) {
	var found []string
	for _, l := range libraries {
		if slices.Contains(names, l.config) {
			found = append(found, l.weightsAmong(names)...)
		}
	}
	if len(found) != 1 {
		return "", false
	}
	return found[0], true
}

// IsWeights reports whether one of the libraries loads weights from a file of that name.
func IsWeights(name string) bool {
	c, ok := checkpointOf(name)
	return ok && slices.ContainsFunc(libraries, func(l library) bool { return l.loads(c) })
}

func (l library) loads(c checkpoint) bool {
	stem, ok := l.stems[c.extension]
	return ok && c.stem == stem
}

// weightsAmong returns the library's first choice, or several that it has no way to choose from.
func (l library) weightsAmong(names []string) (best []string) {
	bestRanks := map[string]int{}
	byVariant := map[string][]string{}
	for _, name := range firstOfEachSeries(names) {
		variant, rank, ok := l.rank(name)
		if !ok {
			continue
		}
		switch earlier, known := bestRanks[variant]; {
		case !known || rank < earlier:
			bestRanks[variant], byVariant[variant] = rank, []string{name}
		case rank == earlier:
			byVariant[variant] = append(byVariant[variant], name)
		}
	}
	if plain, ok := byVariant[""]; ok {
		return plain
	}
	for _, names := range byVariant {
		best = append(best, names...)
	}
	return best
}

// rank tells whether the library loads a file. Within a variant, it prefers the lowest rank.
func (l library) rank(name string) (variant string, rank int, ok bool) {
	const preferredForm, otherForm, bareShards, pickled = 0, 1, 2, 3
	c, ok := checkpointOf(name)
	if !ok || !l.loads(c) {
		return "", 0, false
	}
	if c.extension == "bin" {
		rank = pickled
	}
	if _, numbered := seriesOf(name); numbered {
		return c.variant, rank + bareShards, true
	}
	if IsIndex(name) == l.prefersIndex {
		return c.variant, rank + preferredForm, true
	}
	return c.variant, rank + otherForm, true
}
