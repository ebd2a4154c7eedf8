package glob

// Set is a list of patterns.
type Set []string

// Compile returns the set of the given patterns.
func Compile(patterns ...string) (Set, error) { return patterns, nil }

// Select is the function of that name.
func (s Set) Select(names []string) ([]bool, error) { return Select(names, s...) }
