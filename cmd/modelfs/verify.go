package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/analysis/pieces"
	"modelfs/cmd/modelfs/internal/analysis/report"
	"modelfs/cmd/modelfs/internal/analysis/verify"
	"modelfs/formats/catalog"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/family"
	"modelfs/internal/parallel"
)

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify MODEL|FOLDER [TENSOR-GLOB]...",
		Short: "Read whole models, and report damage, NaN and Inf",
		Long: `Read every tensor of a model, or of every model below a folder. Report faults of
structure such as overlaps and trailing bytes, tensors that cannot be read or fail a CRC,
the zeros of an unfinished download, and NaN or Inf with the index of the first. Of a known
family, and without globs, also report what would keep it from loading: a missing layer,
a wrong shape, embeddings that do not fit the vocabulary, a special token out of range.

The exit status is 1 if there is any of these, or a model is too damaged to open.`,
		Example: `  modelfs verify model.gguf
  modelfs verify model.gguf '*_exps.*'
  modelfs verify run/checkpoint-500`,
		Args: wants(cobra.MinimumNArgs(1)),
	}
	asJSON := addJSONFlag(cmd)
	v := &verifier{cmd: cmd, pipeline: addPipelineFlags(cmd)}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		v.selection, err = newSelection(args[1:])
		if err != nil {
			return err
		}
		models, unlisted := v.models.All(args[0])
		if len(models) == 0 {
			return unlisted
		}
		if models[0].Place == "." && v.changes.any() { // edits are not meant for the trainer's state beside it
			models = models[:1]
		}
		if len(models) > 1 || unlisted != nil {
			return v.verifyFolder(args[0], models, unlisted, *asJSON)
		}
		section := v.verify(models[0])
		if section.Report != nil {
			if err := writeReport(cmd, section.Report, *asJSON); err != nil {
				return err
			}
		}
		if section.Outcome == report.Damaged {
			return errFound
		}
		return section.Err
	}
	return cmd
}

// A verifier is one run of verify.
type verifier struct {
	*pipeline
	cmd       *cobra.Command
	selection *selection
}

// verifyFolder verifies the models below path. unlisted, unless nil, says why there may be more.
func (v *verifier) verifyFolder(path string, models []*catalog.Model, unlisted error, asJSON bool) error {
	if err := v.resolveGlobs(models); err != nil {
		return err
	}
	main, _ := v.models.One(path) // a folder need not have one
	return writeFolder(v.cmd, nil, func(yield func(report.Section) bool) {
		for _, model := range inNaturalOrder(models, func(m *catalog.Model) string { return m.Place }) {
			section := v.verify(model)
			section.IsMain = isMain(model, main)
			if !yield(section) {
				return
			}
		}
		if unlisted != nil {
			yield(report.Section{Place: ".", Outcome: report.Unreadable, Err: unlisted})
		}
	}, asJSON)
}

// resolveGlobs reads the headers of all models, since a glob need match in only one.
func (v *verifier) resolveGlobs(models []*catalog.Model) error {
	if len(v.selection.globs) == 0 {
		return nil
	}
	var names []string
	var unopened error
	for _, found := range models {
		model, err := v.load(found)
		if err != nil {
			unopened = cmp.Or(unopened, err)
			continue
		}
		names = append(names, tensor.Names(model.Tensors)...)
		model.Close()
	}
	return v.selection.resolve(names, unopened)
}

// verify checks one model. A source that changes or a failing disk is trouble, not damage: it says
// nothing of the model.
func (v *verifier) verify(found *catalog.Model) report.Section {
	section := report.Section{Place: found.Place, Outcome: report.Unreadable}
	verdict, err := v.read(found)
	if err != nil {
		section.Err = err
		return section
	}
	section.Report = verdict
	section.Err = firstFailure(verdict.Tensors, func(r *verify.Result) error {
		if source.IsTransient(r.Err) {
			return unreadableTensor(r.Name, r.Err)
		}
		return nil
	})
	if section.Err == nil {
		section.Outcome = verdict.Outcome()
	}
	return section
}

func (v *verifier) read(found *catalog.Model) (*report.Verdict, error) {
	model, err := v.load(found)
	if catalog.IsDamage(err) {
		return &report.Verdict{Refusal: err}, nil
	}
	if err != nil {
		return nil, err
	}
	defer model.Close()
	check := func(progress pieces.Progress, tensors []*tensor.Tensor) []*verify.Result {
		return verify.Tensors(progress, model.Container, tensors)
	}
	verdict := &report.Verdict{Oddities: model.Oddities}
	return verdict, parallel.Each(2, 2, func(job int) (err error) { // a checkpoint's fitness takes a large tokenizer
		if job == 0 {
			verdict.Tensors, err = analyseTensors(v.cmd, model, v.selection, check)
		} else if len(v.selection.globs) == 0 {
			verdict.Fitness, err = family.Check(model.Container)
		}
		return err
	})
}
