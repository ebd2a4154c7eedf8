package catalog

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A Pair is a model of one folder and its counterpart in another. One side is nil if there is none.
type Pair struct{ A, B *Model }

// Pairs matches the models of two folders, as [Catalog.All] gives them, and leaves a trainer's
// state out. Models pair by their places. So that a model pairs with itself under another name or
// sharding, two that are left over pair if each is the only one left in the same subfolder.
// If nothing pairs so, the places are taken from the deepest folder that holds all of a side.
func Pairs(a, b []*Model) []Pair {
	a, b = withoutTrainerState(a), withoutTrainerState(b)
	partners := match(a, "", b, "")
	if len(partners) == 0 {
		partners = match(a, commonFolder(a), b, commonFolder(b))
	}
	var pairs []Pair
	taken := map[*Model]bool{}
	for _, model := range a {
		pairs = append(pairs, Pair{model, partners[model]})
		taken[partners[model]] = true
	}
	for _, model := range b {
		if !taken[model] {
			pairs = append(pairs, Pair{B: model})
		}
	}
	slices.SortStableFunc(pairs, func(p, q Pair) int {
		return strings.Compare(cmp.Or(p.A, p.B).Place, cmp.Or(q.A, q.B).Place)
	})
	return pairs
}

// match returns the partners in b of the models in a, going by their places below two folders.
func match(a []*Model, folderA string, b []*Model, folderB string) map[*Model]*Model {
	partners, paired := map[*Model]*Model{}, map[*Model]bool{}
	for _, keyOf := range []func(place string) string{path.Clean, path.Dir} {
		unpaired := func(models []*Model, folder string) map[string][]*Model {
			byKey := map[string][]*Model{}
			for _, model := range models {
				if key := keyOf(strings.TrimPrefix(model.Place, folder)); !paired[model] {
					byKey[key] = append(byKey[key], model)
				}
			}
			return byKey
		}
		inB := unpaired(b, folderB)
		for key, inA := range unpaired(a, folderA) {
			if len(inA) == 1 && len(inB[key]) == 1 {
				partners[inA[0]] = inB[key][0]
				paired[inA[0]], paired[inB[key][0]] = true, true
			}
		}
	}
	return partners
}

// commonFolder returns the place of the deepest folder that holds all models, with its last slash.
func commonFolder(models []*Model) (folder string) {
	for i, model := range models {
		if i == 0 {
			folder, _ = path.Split(model.Place)
		}
		for !strings.HasPrefix(model.Place, folder) {
			folder, _ = path.Split(strings.TrimSuffix(folder, "/"))
		}
	}
	return folder
}

// trainerState matches what the trainers of transformers, Accelerate and DeepSpeed save in order
// to resume. Some of the names take the number of a rank.
var trainerState = sync.OnceValue(func() *regexp.Regexp {
	const words = `optimizer|scheduler|scaler|sampler|rng_state|random_states|training_args`
	return regexp.MustCompile(`^(rank\d+-of-\d+-)?(` + words + `)(_\d+)*\.(pt|pth|bin|pkl)$|_optim_states\.pt$`)
})

// withoutTrainerState drops a trainer's state, unless there is nothing else.
func withoutTrainerState(models []*Model) []*Model {
	kept := slices.DeleteFunc(slices.Clone(models), func(m *Model) bool {
		return trainerState().MatchString(path.Base(m.Place))
	})
	if len(kept) == 0 {
		return models
	}
	return kept
}
