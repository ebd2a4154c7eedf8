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
	"modelfs/formats/catalog"
	"modelfs/formats/codec"
	"modelfs/formats/layout"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
)

var packTypes = []string{"f16", "bf16", "f32"}

type packFlags struct {
	format, floats string
	force          bool
	edits          *editFlags
}

func newPackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pack SOURCE OUT",
		Short: "Write a model from another, or from a directory of tensor files",
		Long: `Write SOURCE, with any edits, to the one file OUT. SOURCE is a model, a copy of a mount, or a
folder of .npy files. Stored bytes are copied where the format has their type; other tensors
are written from their values, without loss.

OUT appears only when it is whole and on the disk.`,
		Example: `  modelfs pack model.gguf fixed.gguf --set tokenizer.chat_template=@chat.jinja
  modelfs pack q4.gguf mixed.gguf --take 'blk.0.*=q8.gguf'
  modelfs pack model-00001-of-00003.gguf merged.gguf
  modelfs pack model.gguf model.safetensors --type f16
  modelfs pack copied-directory/ new.gguf`,
		Args: wants(cobra.ExactArgs(2)),
	}
	addStoredFlag(cmd)
	flags := packFlags{edits: addEditFlags(cmd)}
	cmd.Flags().StringVar(&flags.format, "format", "", "write this `format`, whatever OUT's extension: "+strings.Join(formats.OutputNames(), ", "))
	cmd.Flags().StringVar(&flags.floats, "type", "", "convert float and quantized tensors to this `type`: "+strings.Join(packTypes, ", "))
	cmd.Flags().BoolVar(&flags.force, "force", false, "replace OUT if it exists")
	completeFrom(cmd, "format", formats.OutputNames()...)
	completeFrom(cmd, "type", packTypes...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		from, out := args[0], args[1]
		files := source.NewSet()
		defer files.Close()
		contents, err := flags.contents(files, from, out)
		if err != nil {
			return err
		}
		if files.Holds(out) {
			return fmt.Errorf("%s is one of the sources, which are never written to; pack to another name, then rename it", out)
		}
		return flags.save(cmd, out, contents)
	}
	return cmd
}

func (f *packFlags) output(out string) (formats.Format, error) {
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
	return formats.Format{}, fmt.Errorf("%s: its extension names no format that pack writes; add --format with one of %s", out, choices)
}

func (f *packFlags) contents(files *source.Set, from, out string) (blob.Blob, error) {
	output, err := f.output(out)
	if err != nil {
		return nil, err
	}
	f.edits.edits.For = output.Name
	if f.floats != "" {
		if !slices.Contains(packTypes, strings.ToLower(f.floats)) {
			return nil, fmt.Errorf("--type %q: choose from %s; to quantize, use a tool such as llama-quantize", f.floats, strings.Join(packTypes, ", "))
		}
		f.edits.edits.Type, _ = codec.ByName(strings.ToUpper(f.floats))
	}
	edit, err := f.edits.transform()
	if err != nil {
		return nil, err
	}
	c, err := openModel(files, from)
	if err != nil {
		return nil, err
	}
	if c.Format == layout.NPYSuffix && isFolder(from) && !isTensorDirectory(from) {
		return nil, fmt.Errorf("%s has more in it than .npy files, and only one array would be packed; name that file, or put the arrays in one folder of their own", from)
	}
	// The members of a group are complete files in a directory, so its own format gets them back.
	grouped := slices.ContainsFunc(c.Tensors, func(t *tensor.Tensor) bool { return len(t.Members) > 0 })
	stored := storedFlag(grouped && c.Format == output.Name && isTensorDirectory(from))
	if c, err = chain(edit, stored.transform)(c, files); err != nil {
		return nil, fmt.Errorf("%s: %w", from, err)
	}
	contents, err := output.Write(c)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be written as %s: %w", from, output.Name, err)
	}
	warnOfPackOddities(from, c)
	return contents, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func isTensorDirectory(path string) bool {
	model, err := new(catalog.Catalog).One(path)
	return err == nil && model.IsDirectory
}

// warnOfPackOddities shows what OUT will lack, such as trailing bytes or a stray file.
func warnOfPackOddities(from string, c *tensor.Container) {
	const most = 10
	for _, oddity := range c.Oddities[:min(len(c.Oddities), most)] {
		warn(fmt.Errorf("%s: %s", from, oddity))
	}
	if len(c.Oddities) > most {
		warn(fmt.Errorf("%s: modelfs verify lists %d more such oddities", from, len(c.Oddities)-most))
	}
}

func (f *packFlags) save(cmd *cobra.Command, out string, contents blob.Blob) error {
	// A signal that is ignored, as under nohup, stays so.
	endings := slices.DeleteFunc([]os.Signal{syscall.SIGINT, syscall.SIGHUP}, signal.Ignored)
	ctx, stop := signal.NotifyContext(cmd.Context(), append(endings, syscall.SIGTERM)...)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends even a read that hangs
	progress := term.StartProgress(cmd.ErrOrStderr(), filepath.Base(out), contents.Size())
	defer progress.Stop()
	err := formats.Save(ctx, out, contents, formats.SaveOptions{Replace: f.force, Progress: progress.Add})
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists; add --force to replace it", out)
	}
	return err
}
