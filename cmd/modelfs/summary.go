package main

import (
	"cmp"
	"slices"

	"modelfs/cmd/modelfs/internal/term"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
	"modelfs/internal/text"
)

// maxNameLen is far above any real name of a model or an architecture.
const maxNameLen = 4096

// A summary is what ls and info say of a whole model.
type summary struct {
	Format       string `json:"format"`
	Architecture string `json:"architecture"`
	Name         string `json:"name"`
	Tensors      int    `json:"tensor_count"`
	Parameters   int64  `json:"parameters"`
	// DType is the type that holds the most parameters.
	DType string `json:"dtype"`
	// Bytes is the size of the model's files.
	Bytes int64 `json:"size"`
	// Adapter is set by info alone.
	Adapter *adapterInfo `json:"adapter,omitempty"`

	shares []dtypeShare
}

func summarise(c *tensor.Container, files *source.Set) *summary {
	s := &summary{
		Format:     c.Format,
		Tensors:    len(c.Tensors),
		Parameters: c.Parameters(),
		Bytes:      files.Tally().Bytes, // before config.json is opened, which is no part of the size
		shares:     dtypeShares(c),
	}
	s.Architecture = cmp.Or(c.Metadata.Text("general.architecture"), c.Metadata.Text("model"), hf.Inspect(c).ModelType)
	s.Name = cmp.Or(c.Metadata.Text("general.name"), c.Metadata.Text("model_id"), c.Metadata.Text("graph.name"))
	s.Architecture, s.Name = text.Shorten(s.Architecture, maxNameLen), text.Shorten(s.Name, maxNameLen)
	if len(s.shares) > 0 {
		s.DType = s.shares[0].DType
	}
	return s
}

// A dtypeShare is the tensors of one type.
type dtypeShare struct {
	DType       string `json:"dtype"`
	Tensors     int    `json:"tensor_count"`
	Parameters  int64  `json:"parameters"`
	StoredBytes int64  `json:"stored_bytes"`
}

// dtypeShares returns the types by their number of parameters, the largest first.
func dtypeShares(c *tensor.Container) []dtypeShare {
	shares, index := []dtypeShare{}, map[string]int{}
	for _, t := range c.Tensors {
		i, seen := index[t.DType]
		if !seen {
			i = len(shares)
			index[t.DType] = i
			shares = append(shares, dtypeShare{DType: term.DType(t)})
		}
		shares[i].Tensors++
		shares[i].Parameters += t.Elements()
		for _, stored := range t.Stored() {
			shares[i].StoredBytes += stored.Raw.Size()
		}
	}
	slices.SortStableFunc(shares, func(a, b dtypeShare) int { return cmp.Compare(b.Parameters, a.Parameters) })
	return shares
}
