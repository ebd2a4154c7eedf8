package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync/atomic"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/catalog"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/internal/parallel"
	"modelfs/internal/text"
)

type modelRow struct {
	Path  string `json:"path"`
	Error string `json:"error,omitempty"`
	*summary
	Projector *projectorRow `json:"projector"`
	General   term.Object   `json:"general,omitempty"`

	failure error
}

type projectorRow struct {
	Path  string `json:"path"`
	Score int    `json:"score"`
	// Audio is null when the projector does not say.
	Audio *bool `json:"audio"`
}

func listModels(out io.Writer, p *pipeline, folder catalog.Folder, asJSON bool) error {
	var models []*catalog.Model
	var troubles []error
	progress := p.showScan()
	for model, err := range catalog.Models(folder) {
		if err != nil {
			troubles = append(troubles, err)
		} else {
			models = append(models, model)
		}
	}
	progress.Stop()
	rows := make([]modelRow, len(models))
	var read atomic.Int64
	progress = term.StartStatus(os.Stderr, func() string {
		return fmt.Sprintf("reading models: %d of %d", read.Load(), len(models))
	})
	err := parallel.Each(len(models), 2*runtime.GOMAXPROCS(0), func(i int) error {
		rows[i] = describeModel(p, models[i], asJSON)
		models[i] = nil
		read.Add(1)
		return nil
	})
	progress.Stop()
	if err != nil {
		return err
	}
	var damage error
	for _, row := range rows {
		if source.IsTransient(row.failure) {
			troubles = append(troubles, row.failure)
		} else if row.failure != nil {
			damage = errFound
		}
	}
	if len(rows) > 0 || len(troubles) == 0 {
		err = writeModels(out, rows, asJSON)
	}
	if err != nil || len(troubles) == 0 {
		return cmp.Or(err, damage)
	}
	for _, trouble := range troubles[:len(troubles)-1] {
		warn(trouble)
	}
	return troubles[len(troubles)-1]
}

func writeModels(out io.Writer, rows []modelRow, asJSON bool) error {
	if asJSON {
		return term.WriteJSON(out, rows)
	}
	table := term.NewTable("MODEL", "FORMAT", "ARCH", "NAME", ">PARAMS", "DTYPE", ">SIZE", "PROJECTOR")
	for _, row := range inNaturalOrder(rows, func(row modelRow) string { return row.Path }) {
		switch {
		case source.IsTransient(row.failure):
			table.Add(row.Path, "unreadable: "+row.Error)
		case row.failure != nil:
			table.Add(row.Path, "refused: "+row.Error)
		default:
			architecture := cmp.Or(text.Shorten(row.Architecture, 24), "-")
			name := cmp.Or(text.Shorten(row.Name, 40), "-")
			table.Add(row.Path, row.Format, architecture, name,
				term.Count(row.Parameters), cmp.Or(row.DType, "-"), term.Size(row.Bytes), row.Projector.String())
		}
	}
	return table.Write(out)
}

func describeModel(p *pipeline, model *catalog.Model, withGeneral bool) modelRow {
	m, err := p.load(model)
	if err != nil {
		return modelRow{Path: model.Place, Error: strings.TrimPrefix(err.Error(), model.Path+": "), failure: err}
	}
	defer m.Close()
	row := modelRow{Path: model.Place, summary: summarise(m.Container, m.Files)}
	for key, value := range m.Metadata.All() {
		if withGeneral && strings.HasPrefix(key, "general.") && value.Kind() == meta.String {
			row.General = append(row.General, term.Member{Name: key, Value: value})
		}
	}
	if pairing, ok := model.Projector(m.Container); ok {
		row.Projector = &projectorRow{Path: model.ProjectorPlace(pairing), Score: pairing.Score}
		if c, err := pairing.Projector.Load(m.Files); err == nil {
			if audio, ok := c.Metadata.Get("clip.has_audio_encoder").Bool(); ok {
				row.Projector.Audio = &audio
			}
		}
	}
	return row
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
