package grouped

import (
	"cmp"
	"strconv"
	"strings"
)

// Ollama keeps MLX's codes under names of its own, and their settings in the file's metadata:
// quant_type and group_size, either for the whole file or behind a weight's name.

func isOllama(l layer) bool { return l.is("U32") && l.has(l.role+".scale") }

func readOllama(l layer) *weight {
	expectMatrices(l.main, words)
	w := l.readMLXMode(l.ollamaSettings(), l.role+".scale", l.role+".bias")
	if bias := l.find(l.role + ".bias"); bias != nil && len(w.others) < 2 {
		refuse("%q is no part of any known variant of %s", bias.Name, w.dtype)
	}
	if global := l.find(l.role + ".global_scale"); global != nil {
		w.values = timesSecond(w.values, w.shape, global)
		w.layout, w.others = w.layout+layoutWithGlobal, append(w.others, global)
	}
	return w
}

// ollamaSettings returns the weight's settings as MLX spells them.
func (l layer) ollamaSettings() settings {
	number := func(text string) float64 {
		n, _ := strconv.Atoi(text) // a 0 fits no weight
		return float64(n)
	}
	described := func(key string) string {
		return strings.ToLower(cmp.Or(l.Metadata.Text(l.main.Name+"."+key), l.Metadata.Text(key)))
	}
	kind, groupSize := described("quant_type"), described("group_size")
	s := settings{"mode": kind}
	if groupSize != "" {
		s["group_size"] = number(groupSize)
	}
	if bits, isAffine := strings.CutPrefix(kind, "int"); isAffine {
		s["mode"], s["bits"] = "affine", number(bits)
	}
	if kind == "" || s["mode"] == "affine" && groupSize == "" {
		refuse("it needs Ollama's quant_type and group_size in the metadata, as its shapes fit several")
	}
	return s
}
