package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/blob"
	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf/checkpoint"
	"modelfs/internal/near"
	"modelfs/internal/parallel"
	"modelfs/internal/text"
)

// What info shows of the metadata without --all, so that it fits a screen or two.
const (
	maxInfoKeys  = 80
	maxInfoValue = 72
)

func newInfoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "info MODEL",
		Short: "Summarise a model, its views and its metadata",
		Long: `Show a model's size and types, its metadata, and its views: the files that a mount and cat
open by name, although no listing has them. For a view that it lacks, info says why.`,
		Example: `  modelfs info model.gguf
  modelfs info model.gguf --get tokenizer.chat_template > chat.jinja
  modelfs info Qwen3-8B --get config.rope_theta`,
		Args: wants(cobra.ExactArgs(1)),
	}
	asJSON, pipeline := addJSONFlag(cmd), addPipelineFlags(cmd)
	key := cmd.Flags().String("get", "", "print the value of one `KEY`: a string as it is, anything else as JSON")
	all := cmd.Flags().Bool("all", false, "show every key, however many there are")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		model, err := pipeline.open(args[0])
		if err != nil {
			return err
		}
		defer model.Close()
		out := cmd.OutOrStdout()
		if cmd.Flags().Changed("get") {
			return writeKey(out, model, args[0], *key, *asJSON)
		}
		s := summarise(model.Container, model.Files)
		s.Adapter = adapterOf(model.Container)
		views, metadata, err := describe(model.Container)
		if err != nil {
			return err
		}
		if *asJSON {
			return writeInfoJSON(out, s, views, model.Version, metadata)
		}
		return writeInfo(out, s, views, model.Version, metadata, *all)
	}
	return cmd
}

// describe finds the views and the metadata side by side, since each may parse a large tokenizer.
func describe(c *tensor.Container) (views *viewsInfo, metadata meta.Map, err error) {
	var unread error
	err = parallel.Each(2, 2, func(job int) (err error) {
		if job == 0 {
			views, err = describeViews(c)
		} else {
			metadata, unread = withDescription(c)
		}
		return err
	})
	if err != nil || source.IsTransient(unread) {
		return nil, metadata, cmp.Or(err, unread)
	}
	if unread != nil {
		warn(fmt.Errorf("not all the settings beside the model are shown: %w", unread))
	}
	return views, metadata, nil
}

// withDescription returns a model's own metadata, followed by a checkpoint's settings, templates and
// vocabulary. With an error it returns as much as could be read.
func withDescription(c *tensor.Container) (meta.Map, error) { return withSettings(c, true) }

// withSettings is [withDescription], with the choice of sparing the parse of the vocabulary.
func withSettings(c *tensor.Container, withVocabulary bool) (meta.Map, error) {
	description, err := checkpoint.Describe(c)
	if !withVocabulary {
		description = description.WithoutVocabulary()
	}
	if len(description) == 0 {
		return c.Metadata, err
	}
	described, errRead := description.Metadata()
	all := c.Metadata.Clone()
	for key, value := range described.All() {
		if _, isOwn := c.Metadata.Lookup(key); !isOwn {
			all.Set(key, value)
		}
	}
	return all, cmp.Or(errRead, err)
}

func writeKey(out io.Writer, model *openedModel, path, key string, asJSON bool) error {
	value, ok := model.Metadata.Lookup(key)
	if ok {
		return writeValue(out, value, asJSON)
	}
	var known []string
	for _, withVocabulary := range []bool{false, true} {
		all, err := withSettings(model.Container, withVocabulary)
		if err != nil {
			return withPath(path, err)
		}
		if value, ok := all.Lookup(key); ok {
			return writeValue(out, value, asJSON)
		}
		known = keysOf(all)
	}
	return fmt.Errorf("%s has no key %q%s", path, key, near.Hint(key, known, "; modelfs info lists the keys"))
}

func keysOf(metadata meta.Map) (keys []string) {
	for key := range metadata.All() {
		keys = append(keys, key)
	}
	return keys
}

func writeValue(out io.Writer, value meta.Value, asJSON bool) error {
	s, isText := value.Text()
	switch {
	case !isText || asJSON:
		encoded, err := layout.JSON(value)
		if err != nil {
			return err
		}
		return blob.Copy(context.Background(), out, blob.Concat(encoded, blob.Bytes("\n")))
	case term.Width(out) > 0:
		return term.CopyText(out, strings.NewReader(s))
	}
	_, err := io.WriteString(out, s)
	return err
}

func writeInfoJSON(out io.Writer, s *summary, views *viewsInfo, version int, metadata meta.Map) error {
	info := struct {
		*summary
		Version int          `json:"version,omitzero"`
		DTypes  []dtypeShare `json:"dtypes"`
		*viewsInfo
		Metadata term.Rows `json:"metadata"`
	}{summary: s, Version: version, DTypes: s.shares, viewsInfo: views}
	info.Metadata = func(yield func(string, any) bool) {
		for key, value := range metadata.All() {
			if !yield(key, term.Abridged(value)) {
				return
			}
		}
	}
	return term.WriteJSON(out, info)
}

func summaryTable(s *summary, views *viewsInfo, version int) *term.Table {
	format := s.Format
	if version != 0 {
		format += fmt.Sprintf(", version %d", version)
	}
	table := term.NewTable("", "")
	for _, row := range slices.Concat([][]string{
		{"format", format},
		{"name", text.Shorten(s.Name, maxInfoValue)},
		{"architecture", text.Shorten(s.Architecture, maxInfoValue)},
		{"parameters", fmt.Sprintf("%s in %d tensors", term.Count(s.Parameters), s.Tensors)},
		{"size", term.Size(s.Bytes)},
	}, s.Adapter.rows(), views.rows()) {
		if row[1] != "" {
			table.Add(row...)
		}
	}
	return table
}

func writeInfo(out io.Writer, s *summary, views *viewsInfo, version int, metadata meta.Map, all bool) error {
	tables := []*term.Table{summaryTable(s, views, version)}
	if len(s.shares) > 0 {
		tables = append(tables, dtypeTable(s.shares))
	}
	if metadata.Len() > 0 {
		keys, err := metadataTable(metadata, all)
		if err != nil {
			return err
		}
		tables = append(tables, keys)
	}
	for i, table := range tables {
		if i > 0 {
			fmt.Fprintln(out)
		}
		if err := table.Write(out); err != nil {
			return err
		}
	}
	return nil
}

func dtypeTable(shares []dtypeShare) *term.Table {
	table := term.NewTable("DTYPE", ">TENSORS", ">PARAMS", ">STORED", ">BITS/VALUE")
	for _, share := range shares {
		bits := 8 * float64(share.StoredBytes) / float64(max(share.Parameters, 1))
		table.Add(share.DType, strconv.Itoa(share.Tensors), term.Count(share.Parameters),
			term.Size(share.StoredBytes), fmt.Sprintf("%.2f", bits))
	}
	return table
}

func metadataTable(metadata meta.Map, all bool) (*term.Table, error) {
	table, shown := term.NewTable("KEY", "TYPE", "VALUE"), 0
	for key, value := range metadata.All() {
		shown++
		if shown > maxInfoKeys && !all {
			table.Add(fmt.Sprintf("… and %d more keys, which --all shows", metadata.Len()-maxInfoKeys))
			break
		}
		preview, err := value.Preview(maxInfoValue)
		if err != nil {
			return nil, err
		}
		table.Add(key, text.Shorten(value.Type(), 16), preview)
	}
	return table, nil
}
