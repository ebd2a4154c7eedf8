package compare

import (
	"math"
	"sync"

	"modelfs/cmd/modelfs/internal/analysis/reduce"
	"modelfs/formats/imatrix"
)

// Weigh has [Measure] weight the error of each pair that has an entry in the imatrix.
func Weigh(pairs []*Pair, m *imatrix.Matrix) {
	for _, p := range pairs {
		if p.Status == unmeasured {
			p.importance = m.For(p.A)
		}
	}
}

// IsWeighted reports whether the imatrix has an entry for the pair.
func (p *Pair) IsWeighted() bool { return p.importance != nil }

// weightsOnce reads the pair's entry when a worker first needs it. The pair does not keep it.
func (p *Pair) weightsOnce() func() (*reduce.Weights, error) {
	return sync.OnceValues(func() (*reduce.Weights, error) {
		shape := append([]int64{1}, p.A.Shape...) // a vector is one row
		w := &reduce.Weights{Rows: shape[len(shape)-2], Columns: shape[len(shape)-1]}
		w.ByColumn = make([]float32, p.A.Elements()/w.Rows)
		for expert := range int64(w.Experts()) {
			if err := p.importance.Read(w.ByColumn[expert*w.Columns:][:w.Columns], expert); err != nil {
				return nil, err
			}
		}
		return w, nil
	})
}

// addExperts takes in a piece's sums. The first of them may continue the last that the pair has.
func (p *Pair) addExperts(first int, sums []reduce.WeightedSums) {
	for i, sum := range sums {
		if first+i == len(p.experts) {
			p.experts = append(p.experts, reduce.WeightedSums{})
		}
		p.experts[first+i].Add(sum)
	}
}

// weightedError is the relative error of what the matrix computes. Without an entry all columns
// count alike, which makes it the relative L2 error.
func (p *Pair) weightedError(relL2 float64) float64 {
	if !p.IsWeighted() || p.Difference.NonFinite.Count > 0 {
		return relL2
	}
	var all reduce.WeightedSums
	for _, expert := range p.experts {
		all.Add(expert)
	}
	return relative(all)
}

// ExpertErrors returns the weighted error of each expert of a changed stack, over its finite values.
// It is nil for any other pair.
func (p *Pair) ExpertErrors() (errors []float64) {
	if p.Status != Changed || len(p.experts) < 2 {
		return nil
	}
	for _, expert := range p.experts {
		errors = append(errors, relative(expert))
	}
	return errors
}

func relative(sums reduce.WeightedSums) float64 {
	if sums.Error == 0 {
		return 0
	}
	return math.Sqrt(sums.Error / sums.Size)
}
