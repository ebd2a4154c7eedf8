package main

import (
	"cmp"
	"slices"

	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/formats/transform/hf"
)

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
}

func summarise(c *tensor.Container, files *source.Set) *summary {
	s := &summary{
		Format:       c.Format,
		Architecture: cmp.Or(c.Metadata.Text("general.architecture"), c.Metadata.Text("model")),
		Name:         cmp.Or(c.Metadata.Text("general.name"), c.Metadata.Text("model_id"), c.Metadata.Text("graph.name")),
		Tensors:      len(c.Tensors),
		Parameters:   c.Parameters(),
		Bytes:        files.Tally().Bytes,
	}
	s.Architecture = cmp.Or(s.Architecture, hf.ModelType(c)) // only now, or config.json would count as the model's bytes
	if shares := dtypeShares(c); len(shares) > 0 {
		s.DType = shares[0].DType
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
			i, index[t.DType] = len(shares), len(shares)
			shares = append(shares, dtypeShare{DType: dtypeName(t)})
		}
		shares[i].Tensors++
		shares[i].Parameters += t.Elements()
		shares[i].StoredBytes += t.Raw.Size()
		for _, extra := range t.Members[min(1, len(t.Members)):] {
			shares[i].StoredBytes += extra.Raw.Size()
		}
	}
	slices.SortStableFunc(shares, func(a, b dtypeShare) int { return cmp.Compare(b.Parameters, a.Parameters) })
	return shares
}
