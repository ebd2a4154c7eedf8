package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/transform/hf"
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
		Short: "Summarise a model and its metadata",
		Example: `  modelfs info model.gguf
  modelfs info model.gguf --get tokenizer.chat_template > chat.jinja`,
		Args: wants(cobra.ExactArgs(1)),
	}
	asJSON, pipeline := addJSONFlag(cmd), addPipelineFlags(cmd)
	key := cmd.Flags().String("get", "", "print the value of one `key`: a string as it is, anything else as JSON")
	all := cmd.Flags().Bool("all", false, "show every key, however many there are")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		model, err := pipeline.open(args[0])
		if err != nil {
			return err
		}
		defer model.Close()
		out := cmd.OutOrStdout()
		if cmd.Flags().Changed("get") {
			value, ok := model.Metadata.Lookup(*key)
			if !ok {
				return fmt.Errorf("%s has no key %q; modelfs info lists the keys", args[0], *key)
			}
			return writeValue(out, value, *asJSON)
		}
		info := modelInfo{summary: summarise(model.Container, model.Files), Version: model.Version}
		if err := hf.Check(model.Container); err != nil {
			info.NoHF = err.Error()
		}
		if *asJSON {
			return info.writeJSON(out, model.Metadata)
		}
		return info.writeText(out, model.Metadata, *all)
	}
	return cmd
}

func writeValue(out io.Writer, value meta.Value, asJSON bool) error {
	s, isText := value.Text()
	switch {
	case !isText || asJSON:
		encoded, err := value.AppendJSON(nil)
		if err != nil {
			return err
		}
		s = string(encoded) + "\n"
	case term.Width(out) > 0:
		return term.CopyText(out, strings.NewReader(s))
	}
	_, err := io.WriteString(out, s)
	return err
}

// modelInfo is what info says of a model, besides its metadata.
type modelInfo struct {
	*summary
	Version int
	// NoHF says why the model has no hf/ folder, if it has none.
	NoHF string
}

func (info modelInfo) writeJSON(out io.Writer, metadata meta.Map) error {
	object := struct {
		*summary
		Version  int          `json:"version,omitzero"`
		DTypes   []dtypeShare `json:"dtypes"`
		NoHF     string       `json:"no_hf,omitempty"`
		Metadata term.Object  `json:"metadata"`
	}{info.summary, info.Version, info.shares, info.NoHF, nil}
	for key, value := range metadata.All() {
		member := term.Member{Name: key, Value: value}
		if list, long := layout.LongArray(value); long {
			member.Value = map[string]int{"count": list.Len()}
		}
		object.Metadata = append(object.Metadata, member)
	}
	return term.WriteJSON(out, object)
}

func (info modelInfo) headTable() *term.Table {
	format, huggingFace := info.Format, "available"
	if info.Version != 0 {
		format += fmt.Sprintf(", version %d", info.Version)
	}
	if info.NoHF != "" {
		huggingFace = "none: " + info.NoHF
	}
	table := term.NewTable("", "")
	for _, row := range [][]string{
		{"format", format},
		{"name", text.Shorten(info.Name, maxInfoValue)},
		{"architecture", text.Shorten(info.Architecture, maxInfoValue)},
		{"parameters", fmt.Sprintf("%s in %d tensors", term.Count(info.Parameters), info.Tensors)},
		{"size", term.Size(info.Bytes)},
		{"hf/", huggingFace},
	} {
		if row[1] != "" {
			table.Add(row...)
		}
	}
	return table
}

func (info modelInfo) writeText(out io.Writer, metadata meta.Map, all bool) error {
	tables := []*term.Table{info.headTable()}
	if len(info.shares) > 0 {
		tables = append(tables, dtypeTable(info.shares))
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
