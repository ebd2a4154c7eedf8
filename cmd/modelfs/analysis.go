package main

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/glob"
	"modelfs/internal/text"
)

// This file holds what diff, stats, verify and hash share.

func writeReport(cmd *cobra.Command, result report.Report, asJSON bool) error {
	if asJSON {
		return term.WriteJSON(cmd.OutOrStdout(), result.JSON())
	}
	return result.WriteText(cmd.OutOrStdout())
}

// writeFolder has the folder's models read, and returns the command's outcome. Trouble with one
// model leaves the others to be read.
func writeFolder(cmd *cobra.Command, paths []string, sections iter.Seq[report.Section], asJSON bool) (err error) {
	var troubles []error
	folder := &report.Folder{Paths: paths, Sections: func(yield func(report.Section) bool) {
		for section := range sections {
			troubles = append(troubles, section.Err)
			if !yield(section) {
				return
			}
		}
	}}
	if asJSON {
		err = term.WriteJSON(cmd.OutOrStdout(), folder.JSON())
	} else {
		err = folder.WriteText(cmd.OutOrStdout())
	}
	err = cmp.Or(err, firstFailure(troubles, func(err error) error { return err }))
	if err == nil && folder.Failed() {
		return errFound
	}
	return err
}

// isMain reports whether a model is the one that its folder stands for, given what [catalog.Catalog.One] found.
func isMain(model, one *catalog.Model) bool {
	return model != nil && one != nil && model.Place == one.Place
}

// A selection is the tensors that a command's globs choose. Without globs that is all.
type selection struct {
	globs  []string
	chosen map[string]bool
}

// newSelection takes a command's arguments, among which may be @FILE.
func newSelection(args []string) (*selection, error) {
	globs, err := readPatterns(args)
	return &selection{globs: globs}, err
}

// resolve matches the globs against the names in all the models. Each glob must match one.
// unopened, unless nil, says why some names are missing.
func (s *selection) resolve(names []string, unopened error) error {
	matched, err := glob.Select(names, s.globs...)
	if err != nil && unopened != nil {
		return fmt.Errorf("%w (but one model cannot be opened: %w)", err, unopened)
	}
	s.chosen = map[string]bool{}
	for i, is := range matched {
		s.chosen[names[i]] = is
	}
	return err
}

// selected returns the chosen items. Unless the selection is resolved, they are those of the only model.
func selected[T any](s *selection, items []T, name func(T) string) ([]T, error) {
	if len(s.globs) == 0 {
		return items, nil
	}
	if s.chosen == nil {
		if err := s.resolve(namesOf(items, name), nil); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !s.chosen[name(item)] }), nil
}

func namesOf[T any](items []T, name func(T) string) (names []string) {
	for _, item := range items {
		names = append(names, name(item))
	}
	return names
}

// inNaturalOrder returns a copy of items in which blk.2 comes before blk.10.
func inNaturalOrder[T any](items []T, name func(T) string) []T {
	sorted := slices.Clone(items)
	slices.SortFunc(sorted, func(a, b T) int { return text.CompareNatural(name(a), name(b)) })
	return sorted
}

func tensorName(t *tensor.Tensor) string { return t.Name }

// analyseTensors runs analyse on the chosen tensors, showing its progress.
func analyseTensors[R any](
	cmd *cobra.Command, model *openedModel, s *selection, analyse func(pieces.Progress, []*tensor.Tensor) []R,
) ([]R, error) {
	tensors, err := selected(s, model.Tensors, tensorName)
	if err != nil {
		return nil, err
	}
	model.Files.Advise(source.Advice{Whole: len(tensors) == len(model.Tensors)})
	progress := term.StartProgress(cmd.ErrOrStderr(), cmd.Name(), pieces.TotalBytes(tensors))
	defer progress.Stop()
	return analyse(progress, tensors), nil
}

// firstFailure returns the first of the results' errors with a count of the others, or nil.
func firstFailure[R any](results []R, failure func(R) error) (first error) {
	others := 0
	for _, result := range results {
		err := failure(result)
		if first == nil {
			first = err
		} else if err != nil {
			others++
		}
	}
	if others > 0 {
		return fmt.Errorf("%w (and %d more)", first, others)
	}
	return first
}

// unreadableTensor names the tensor in an error, if there is one.
func unreadableTensor(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("tensor %.100q cannot be read: %w", name, err)
}
