package catalog

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"modelfs/formats"
	"modelfs/formats/meta"
	"modelfs/formats/tensor"
)

// The rules in this file, and the list of families, are those of Unsloth Studio.

// A Pairing is the projector that suits a model: the separate file that lets it take images or audio.
type Pairing struct {
	Projector *Model
	// Score is 100 for the same base repository, 80 for the same base name and organization,
	// 60 for the same base name, and 0 when only the file names could be compared.
	Score int
}

// Projector returns the best projector for the model, whose container is c.
func (m *Model) Projector(c *tensor.Container) (Pairing, bool) {
	if m.pair == nil || formats.Of(c).Runtime != formats.LlamaCpp {
		return Pairing{}, false
	}
	return m.pair(c.Metadata)
}

// GuestProjector is the unlisted name, inside a model, of a projector that has no place of its own.
const GuestProjector = ".mmproj"

// ProjectorPlace returns where the model's projector is found below the root.
func (m *Model) ProjectorPlace(p Pairing) string {
	return cmp.Or(p.Projector.Place, path.Join(m.Place, GuestProjector))
}

// An identity is what pairing knows of a GGUF file.
type identity struct {
	// stem is the file's name in lower case, without its extension.
	stem                        string
	isProjector                 bool
	url, basename, organization string
}

type candidate struct {
	identity
	model *Model
}

func namedLikeProjector(name string) bool { return strings.Contains(strings.ToLower(name), "mmproj") }

func identify(name string, metadata meta.Map) identity {
	general := func(key string) string { return metadata.Text("general." + key) }
	name = strings.ToLower(name)
	id := identity{
		stem:         strings.TrimSuffix(name, filepath.Ext(name)),
		isProjector:  namedLikeProjector(name),
		url:          general("base_model.0.repo_url"),
		basename:     strings.ToLower(general("basename")),
		organization: strings.ToLower(cmp.Or(general("base_model.0.organization"), general("organization"))),
	}
	if kind := general("type"); kind != "" {
		id.isProjector = strings.EqualFold(kind, "mmproj")
	}
	return id
}

// mismatch is the score of a projector that does not suit.
const mismatch = -1

func score(model, projector identity) int {
	verdict := func(same bool, score int) int {
		if same {
			return score
		}
		return mismatch
	}
	trimmed := func(url string) string { return strings.TrimRight(strings.TrimSpace(url), "/") }
	switch {
	case model.url != "" && projector.url != "":
		return verdict(trimmed(model.url) == trimmed(projector.url), 100)
	case model.basename == "" || projector.basename == "":
		a, b := family(model.stem), family(projector.stem)
		return verdict(a == b || a == "" || b == "", 0)
	case model.organization != "" && projector.organization != "":
		return verdict(model.basename == projector.basename && model.organization == projector.organization, 80)
	}
	return verdict(model.basename == projector.basename, 60)
}

var families = []string{
	"apriel", "command-r", "cosmos", "deepseek", "devstral", "gemma", "glm", "granite", "internvl", "kimi",
	"lfm", "llama", "llava", "magistral", "mimo", "minicpm", "ministral", "mistral", "molmo", "moondream",
	"nanonets", "nemotron", "ovis", "phi", "pixtral", "qwen", "smolvlm", "yi",
}

// family returns the leftmost family that stands in a lower-case name as a word, or "".
func family(name string) string {
	isLetter := func(at int) bool { return 0 <= at && at < len(name) && 'a' <= name[at] && name[at] <= 'z' }
	for at := range len(name) {
		for _, word := range families {
			if !isLetter(at-1) && strings.HasPrefix(name[at:], word) && !isLetter(at+len(word)) {
				return word
			}
		}
	}
	return ""
}

func choose(model identity, candidates []candidate) (Pairing, bool) {
	if model.isProjector {
		return Pairing{}, false
	}
	var best Pairing
	bestRank := []int{mismatch}
	modelStem := []rune(model.stem)
	for _, c := range candidates {
		stem := []rune(c.stem)
		shared := 0
		for shared < min(len(stem), len(modelStem)) && stem[shared] == modelStem[shared] {
			shared++
		}
		rank := []int{score(model, c.identity), shared, -len(stem)}
		if rank[0] != mismatch && slices.Compare(rank, bestRank) > 0 {
			best = Pairing{c.model, rank[0]}
			bestRank = rank
		}
	}
	return best, best.Projector != nil
}
