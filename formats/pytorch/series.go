package pytorch

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"modelfs/formats/internal/shards"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/once"
)

// The ranks of a training run write one checkpoint as a series of files, which their names give away.

const (
	// maxRanks bounds the count that a name or a file claims.
	maxRanks = 1 << 16
	// parallelFiles hides the latency of network storage.
	parallelFiles = 8
)

type seriesKind int

const (
	dcpFiles seriesKind = iota
	dcpSafetensors
	rankFiles
	zeroFiles
)

// A series is what the names of one checkpoint's files have in common.
type series struct {
	kind seriesKind
	// prefix and suffix surround the rank, and ranks is their count, where the names tell that.
	prefix, suffix string
	ranks          int
}

var (
	rankName        = once.Regexp(`^(.*world_size_([1-9]\d{0,5})_rank_)(0|[1-9]\d{0,5})(\.(?:pt|pth|bin))$`)
	zeroName        = once.Regexp(`^((?:b?fp?16_)?zero_pp_rank_)\d+_mp_rank_\d+_optim_states\.pt$`)
	safetensorsName = once.Regexp(`^shard-(\d{5})-model-(\d{5})-of-(\d{5})\.safetensors$`)
	// sideName matches what trainers save beside the weights.
	sideName = once.Regexp(`^((zero_pp_rank_\d+_)?mp_rank_00_model_states\.pt|` +
		`(common|data|extra_state|optim|random_state|rng_state|scaler|scheduler|train)\w*\.(pt|pth|bin))$`)
)

func seriesOf(name string) (series, bool) {
	switch {
	case name == dcpIndexName, strings.HasSuffix(name, pieceExtension):
		return series{kind: dcpFiles}, true
	case strings.HasPrefix(name, "shard-"):
		return series{kind: dcpSafetensors}, safetensorsName().MatchString(name)
	case !strings.Contains(name, "_rank_"):
		return series{}, false
	}
	if parts := zeroName().FindStringSubmatch(name); parts != nil {
		return series{kind: zeroFiles, prefix: parts[1], suffix: "_mp_rank_00_optim_states.pt"}, true
	}
	parts := rankName().FindStringSubmatch(name)
	if parts == nil {
		return series{}, false
	}
	ranks, _ := strconv.Atoi(parts[2])
	rank, _ := strconv.Atoi(parts[3])
	return series{rankFiles, parts[1], parts[4], ranks}, rank < ranks && ranks <= maxRanks
}

func (s series) name(rank int) string { return s.prefix + strconv.Itoa(rank) + s.suffix }

// IsRankFile reports whether a file is named as a part of a training checkpoint.
func IsRankFile(name string) bool {
	_, ok := seriesOf(name)
	return ok
}

// RankFiles returns those of a folder's names that belong to the same training checkpoint as name.
func RankFiles(name string, names []string) []string {
	own, ok := seriesOf(name)
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool {
		s, isPart := seriesOf(other)
		return !ok || !isPart || s != own
	})
}

// Leaders maps each file of a training checkpoint, among a folder's sorted names, to the first of
// them, which stands for all.
func Leaders(names []string) map[string]string { return shards.Firsts(names, seriesOf) }

// IsSideState reports whether a file is named as what trainers save beside the weights, such as
// the optimizer's state.
func IsSideState(name string) bool { return sideName().MatchString(name) }

// MainCheckpoint returns the file, among a folder's sorted names, that stands for the weights of a
// training checkpoint. It returns "" if there are none, or those of several.
func MainCheckpoint(names []string) (first string) {
	var main series
	for _, name := range names {
		s, ok := seriesOf(name)
		switch {
		case !ok, first != "" && s == main, IsSideState(name):
		case name == dcpIndexName && len(RankFiles(name, names)) == 1: // other programs use that name too
		case first != "":
			return ""
		default:
			first, main = name, s
		}
	}
	return first
}

// ParseRanks reads the whole training checkpoint that a file is a part of, as [IsRankFile] tells.
func ParseRanks(in source.Input, evidence Evidence) (c *tensor.Container, err error) {
	s, _ := seriesOf(in.Name)
	switch f := (folder{named: in}); s.kind {
	case dcpFiles:
		c, err = readDCP(f)
	case dcpSafetensors:
		c, err = readDCPSafetensors(f, evidence)
	case rankFiles:
		c, err = readRankFiles(f, s)
	case zeroFiles:
		c, err = readZero(f, s)
	}
	switch {
	case err == nil:
		c.Siblings = in.Siblings
	case s.kind != dcpFiles && !source.IsTransient(err):
		err = fmt.Errorf("%w (--one-shard opens one file alone)", err)
	}
	return c, err
}

// A folder opens the files of a checkpoint.
type folder struct {
	// named is the one that the user has named, which the store need not hold.
	named source.Input
	// count is how many files there are to open.
	count int
}

// parse opens a file for a look at its headers, and names it in any error.
func (f folder) parse(name string, look func(source.Input) error) error {
	if name == f.named.Name {
		return inFile(name, look(f.named))
	}
	in, err := f.named.Siblings.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return missingError(name)
	}
	if err != nil {
		return err
	}
	err = inFile(name, look(in))
	// The headers are read, so the same file may now let go of its descriptor.
	_, _ = source.OpenAmong(f.named.Siblings, name, f.count)
	return err
}

// A missingError is the name of an absent file.
type missingError string

func (e missingError) Error() string {
	return fmt.Sprintf("%.200q is missing; put the files of all the ranks in one folder", string(e))
}

// Is keeps it an absent file for callers who ask.
func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

// inFile and inTensor say where a failure was, if there is one.
func inFile(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%.200s: %w", name, err)
}

func inTensor(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tensor %.100q: %w", name, err)
}
