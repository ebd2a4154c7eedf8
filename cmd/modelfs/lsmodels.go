package main

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/catalog"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/internal/text"
)

type modelRow struct {
	Path  string `json:"path"`
	Error string `json:"error,omitempty"`
	*summary
	Projector *projectorRow `json:"projector"`
	General   term.Object   `json:"general,omitempty"`
}

type projectorRow struct {
	Path  string `json:"path"`
	Score int    `json:"score"`
	// Audio is null when the projector does not say.
	Audio *bool `json:"audio"`
}

func listModels(out io.Writer, folder catalog.Folder, asJSON bool) error {
	if _, err := folder.Entries(); err != nil {
		return err
	}
	rows := []*modelRow{}
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	var unreadable error
	for model, err := range catalog.Models(folder) {
		if err != nil {
			if unreadable != nil {
				warn(unreadable) // the last one is the command's own error
			}
			unreadable = err
			continue
		}
		row := &modelRow{Path: model.Place}
		rows = append(rows, row)
		group.Go(func() error { return row.describe(model) })
	}
	outcome := cmp.Or(unreadable, group.Wait())
	if asJSON {
		return cmp.Or(term.WriteJSON(out, rows), outcome)
	}
	table := term.NewTable("MODEL", "FORMAT", "ARCH", "NAME", ">PARAMS", "DTYPE", ">SIZE", "PROJECTOR")
	for _, row := range rows {
		if row.summary == nil {
			table.Add(row.Path, "damaged: "+row.Error)
			continue
		}
		table.Add(row.Path, row.Format, cmp.Or(text.Shorten(row.Architecture, 24), "-"), cmp.Or(text.Shorten(row.Name, 40), "-"),
			term.Count(row.Parameters), cmp.Or(row.DType, "-"), term.Size(row.Bytes), row.Projector.String())
	}
	return cmp.Or(table.Write(out), outcome)
}

// describe fills the row, and returns errFound if the model is damaged.
func (row *modelRow) describe(model *catalog.Model) error {
	files := source.NewSet()
	defer files.Close()
	c, err := model.Load(files)
	if err != nil {
		row.Error = strings.TrimPrefix(err.Error(), model.Path+": ")
		return errFound
	}
	row.summary = summarise(c, files)
	for key, value := range c.Metadata.All() {
		if strings.HasPrefix(key, "general.") && value.Kind() == meta.String {
			row.General = append(row.General, term.Member{Name: key, Value: value})
		}
	}
	if pairing, ok := model.Projector(c); ok {
		row.Projector = &projectorRow{Path: model.ProjectorPlace(pairing), Score: pairing.Score}
		if c, err := pairing.Projector.Load(files); err == nil {
			if audio, ok := c.Metadata.Get("clip.has_audio_encoder").Bool(); ok {
				row.Projector.Audio = &audio
			}
		}
	}
	return nil
}

func (p *projectorRow) String() string {
	switch {
	case p == nil:
		return "-"
	case p.Audio == nil:
		return fmt.Sprintf("%s (score %d)", p.Path, p.Score)
	case *p.Audio:
		return fmt.Sprintf("%s (score %d, audio)", p.Path, p.Score)
	}
	return fmt.Sprintf("%s (score %d, no audio)", p.Path, p.Score)
}
