package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats"
	"modelfs/formats/blob"
	"modelfs/formats/source"
)

type packFlags struct {
	*pipeline
	format string
	force  bool
	edits  *editFlags
}

func newPackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack SOURCE OUT",
		Short: "Write a model from another, or from a directory of tensor files",
		Long: `Write SOURCE, with any edits, to the one file OUT. SOURCE is a model, a copy of a mount, or a
folder of .npy files. Stored bytes are copied where the format has their type; other tensors
are written from their values, without loss. A transformers checkpoint that goes to a .gguf
file is converted for llama.cpp, with its settings and tokenizer.

OUT appears only when it is whole and on the disk.`,
		Example: `  modelfs pack model.gguf fixed.gguf --set tokenizer.chat_template=@chat.jinja
  modelfs pack model.gguf q4.gguf --type Q4_K_M --imatrix imatrix.gguf
  modelfs pack q4.gguf mixed.gguf --take 'blk.0.*=q8.gguf'
  modelfs pack model-00001-of-00003.gguf merged.gguf
  modelfs pack model.gguf model.safetensors --type f16
  modelfs pack copied-directory/ new.gguf`,
		Args: wants(cobra.ExactArgs(2)),
	}
	flags := packFlags{pipeline: addReadFlags(cmd), edits: addEditFlags(cmd)}
	cmd.Flags().StringVar(&flags.format, "format", "",
		"write this `FORMAT`, whatever OUT's extension: "+strings.Join(formats.OutputNames(), ", "))
	cmd.Flags().BoolVar(&flags.force, "force", false, "replace OUT if it exists")
	completeFrom(cmd, "format", formats.OutputNames()...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return flags.pack(cmd, args[0], args[1]) }
	return cmd
}

func (f *packFlags) pack(cmd *cobra.Command, from, out string) error {
	if source.IsURL(out) {
		return fmt.Errorf("%s: pack writes local files only; upload the file afterwards", out)
	}
	output, err := f.output(out)
	if err != nil {
		return err
	}
	if err := f.addSteps(output); err != nil {
		return err
	}
	var report editReport
	f.steps.Report = report.add
	model, err := f.open(from)
	if err != nil {
		return err
	}
	defer model.Close()
	contents, err := asFile(model, output)
	if err != nil {
		return fmt.Errorf("%s cannot be written as %s: %w", from, output.Name, err)
	}
	if model.Files.Holds(out) {
		return fmt.Errorf("%s is one of the sources, which are never written to; pack to another name, then rename it",
			out)
	}
	report.addConversions(model.Container, output)
	report.addUndecodableCodes(model.Container, output, out)
	report.say()
	warnOfOddities(from, model.Oddities)
	model.Files.Advise(source.Advice{Whole: !f.edits.changeFlags.any(), Once: true})
	_, absent := os.Lstat(out) // a file that is replaced keeps its mode
	err = f.save(cmd, out, contents, model.Files)
	if err == nil && absent != nil {
		f.explainPrivacy(model, out)
	}
	return err
}

func (f *packFlags) output(out string) (formats.Format, error) {
	if info, err := os.Stat(out); strings.HasSuffix(out, "/") || err == nil && info.IsDir() {
		return formats.Format{}, fmt.Errorf("%s is a folder, and pack writes one file; name that file. %s",
			out, folderHint(out))
	}
	choices := strings.Join(formats.OutputNames(), ", ")
	if f.format != "" {
		if output, ok := formats.OutputNamed(f.format); ok {
			return output, nil
		}
		return formats.Format{}, fmt.Errorf("pack does not write %q: choose from %s", f.format, choices)
	}
	if output, ok := formats.OutputFor(out); ok {
		return output, nil
	}
	err := fmt.Errorf("%s: its extension names no format that pack writes; add --format with one of %s", out, choices)
	if !formats.NamedLikeModel(out) { // a folder's name may have a dot too, as Qwen2.5-tuned does
		err = fmt.Errorf("%w. %s", err, folderHint(out))
	}
	return formats.Format{}, err
}

// folderHint has a command that fills out whether or not it exists.
func folderHint(out string) string {
	return "For a transformers folder, copy hf/ from a mount with the same edits: cp -r MOUNT/hf/. " + shellWord(out)
}

func (f *packFlags) addSteps(output formats.Format) error {
	f.steps.For = output.Name
	if err := f.edits.addTo(&f.steps); err != nil {
		return err
	}
	if f.edits.imatrix != "" && !quantizes(f.steps) {
		return errors.New("--imatrix serves only to quantize; add a type, as with --type Q4_K_M")
	}
	return nil
}

func asFile(model *openedModel, output formats.Format) (blob.Blob, error) {
	if !model.Model.IsDirectory || model.Format != output.Name {
		return output.Write(model.Container)
	}
	// The members of a group are complete files in a directory, so its own format gets them back.
	stored, err := model.Stored()
	if err != nil {
		return nil, err
	}
	return output.Write(stored)
}

// warnOfOddities shows what OUT will lack, such as trailing bytes or a stray file.
func warnOfOddities(from string, oddities []string) {
	const most = 10
	for _, oddity := range oddities[:min(len(oddities), most)] {
		warn(fmt.Errorf("%s: %s", from, oddity))
	}
	if len(oddities) > most {
		warn(fmt.Errorf("%s: modelfs verify lists %d more such oddities", from, len(oddities)-most))
	}
}

func (f *packFlags) save(cmd *cobra.Command, out string, contents blob.Blob, sources *source.Set) error {
	// A signal that is ignored, as under nohup, stays so.
	endings := slices.DeleteFunc([]os.Signal{syscall.SIGINT, syscall.SIGHUP}, signal.Ignored)
	ctx, stop := signal.NotifyContext(cmd.Context(), append(endings, syscall.SIGTERM)...)
	defer stop()
	context.AfterFunc(ctx, func() {
		stop()          // a second signal ends even a read that hangs
		sources.Close() // and this a wait for the network
	})
	progress := term.StartProgress(cmd.ErrOrStderr(), filepath.Base(out), contents.Size())
	defer progress.Stop()
	options := formats.SaveOptions{Replace: f.force, Sources: sources, Progress: progress.Add}
	err := formats.Save(ctx, out, contents, options)
	if errors.Is(err, fs.ErrClosed) && ctx.Err() != nil {
		return fmt.Errorf("cannot write %s: %w", out, context.Cause(ctx))
	}
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists; add --force to replace it", out)
	}
	return err
}
