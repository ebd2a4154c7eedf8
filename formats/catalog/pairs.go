package catalog

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"modelfs/formats/internal/shards"
	"modelfs/internal/once"
)

// A Pair is a model of one folder and its counterpart in another. One side is nil if there is none.
type Pair struct{ A, B *Model }

// Pairs matches the models of two folders, as [Catalog.All] gives them, and leaves a trainer's
// state out. Models pair by their places, and the main models of a subfolder whatever their names,
// which change with the format and the sharding. If nothing pairs so, the places are taken from
// the deepest folder that holds all models of a side.
func Pairs(a, b []*Model) []Pair {
	a, b = withoutTrainerState(a), withoutTrainerState(b)
	pairs := match(byPlace(a, ""), byPlace(b, ""))
	if len(pairs) == len(a)+len(b) {
		pairs = match(byPlace(a, commonFolder(a)), byPlace(b, commonFolder(b)))
	}
	slices.SortFunc(pairs, func(p, q Pair) int {
		return strings.Compare(cmp.Or(p.A, p.B).Place, cmp.Or(q.A, q.B).Place)
	})
	return pairs
}

func byPlace(models []*Model, below string) map[string]*Model {
	places := map[string]*Model{}
	for _, model := range models {
		places[strings.TrimPrefix(model.Place, below)] = model
	}
	return places
}

// match pairs models by their places. It empties b.
func match(a, b map[string]*Model) (pairs []Pair) {
	mainsOfA, mainsOfB := mainPlaces(a), mainPlaces(b)
	for place, model := range a {
		folder := path.Dir(place)
		if other := mainsOfB[folder]; b[place] == nil && mainsOfA[folder] == place && a[other] == nil {
			place = other
		}
		pairs = append(pairs, Pair{model, b[place]})
		delete(b, place)
	}
	for _, model := range b {
		pairs = append(pairs, Pair{B: model})
	}
	return pairs
}

// mainPlaces returns, for each folder that has one, the place of its only model apart from
// projectors, or else of the weights that a library would load.
func mainPlaces(models map[string]*Model) map[string]string {
	namesIn := map[string][]string{}
	for place := range models {
		if folder, name := path.Dir(place), path.Base(place); !namedLikeProjector(name) {
			namesIn[folder] = append(namesIn[folder], name)
		}
	}
	mains := map[string]string{}
	for folder, names := range namesIn {
		if len(names) == 1 {
			mains[folder] = path.Join(folder, names[0])
		} else if name, ok := shards.Main(append(names, configNames...)); ok {
			mains[folder] = path.Join(folder, name)
		}
	}
	return mains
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
var trainerState = once.Regexp(`^(rank\d+-of-\d+-)?` +
	`(optimizer|scheduler|scaler|sampler|rng_state|random_states|training_args)` +
	`(_\d+)*\.(pt|pth|bin|pkl)$|_optim_states\.pt$`)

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
