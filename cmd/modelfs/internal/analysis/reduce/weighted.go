package reduce

// Weights give each column of a matrix, or of each matrix in a stack of experts, its importance.
type Weights struct {
	// ByColumn has Columns weights for each expert.
	ByColumn []float32
	// Rows and Columns are those of one expert.
	Rows, Columns int64
}

// Experts returns the number of matrices.
func (w *Weights) Experts() int { return len(w.ByColumn) / int(w.Columns) }

// ExpertAt returns the matrix that has the value at a flat index.
func (w *Weights) ExpertAt(index int64) int { return int(index / (w.Rows * w.Columns)) }

// run returns the weights of the n values from index on, which lie in one expert. They are written
// to room if they span rows.
func (w *Weights) run(index int64, n int, room []float32) []float32 {
	row := w.ByColumn[int64(w.ExpertAt(index))*w.Columns:][:w.Columns]
	rest := row[index%w.Columns:]
	if len(rest) >= n {
		return rest[:n]
	}
	for filled := copy(room, rest); filled < n; {
		filled += copy(room[filled:n], row)
	}
	return room[:n]
}

// WeightedSums are the sums of w·a² and w·(a-b)² over the places where both values are finite.
type WeightedSums struct{ Size, Error float64 }

// Add takes in the sums of more places.
func (s *WeightedSums) Add(more WeightedSums) {
	s.Size += more.Size
	s.Error += more.Error
}

// CompareWeighted is [Compare] for runs that start at a flat index of their tensors. It also returns
// the sums of each expert that they touch.
func CompareWeighted(a, b Values, weights *Weights, index int64) (Difference, []WeightedSums) {
	firstExpert, expertLen := weights.ExpertAt(index), weights.Rows*weights.Columns
	sums := make([]WeightedSums, weights.ExpertAt(index+int64(a.Len)-1)-firstExpert+1)
	d := compareEachTile(a, b, func(a, b Values, spaceA, spaceB *tileSpace) {
		var exactA, exactB []Number
		for at := 0; at < a.Len; {
			n := int(min(int64(a.Len-at), expertLen-index%expertLen))
			w, sum := weights.run(index, n, spaceA.weights[:]), &sums[weights.ExpertAt(index)-firstExpert]
			if spaceA.compared != nil && n%lanes == 0 {
				out := &spaceA.weighted
				kernels().weighted(out, spaceA.compared[at:at+n], spaceB.compared[at:at+n], w)
				sum.Add(WeightedSums{total(&out.aa), total(&out.dd)})
			} else {
				if exactA == nil {
					exactA, exactB = a.numbers(spaceA), b.numbers(spaceB)
				}
				sum.Add(weighNumbers(exactA[at:], exactB[at:], w))
			}
			at, index = at+n, index+int64(n)
		}
	})
	return d, sums
}

func weighNumbers(a, b []Number, weights []float32) (sums WeightedSums) {
	for i, w := range weights {
		if x, y := a[i], b[i]; x.isFinite() && y.isFinite() {
			gap := x.minus(y)
			sums.Add(WeightedSums{float64(float64(w) * x.dot(x)), float64(float64(w) * gap.dot(gap))})
		}
	}
	return sums
}
