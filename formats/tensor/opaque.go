package tensor

// WithoutValues returns a copy of t that is stored as t is, but whose values are unknown for the reason given.
func (t *Tensor) WithoutValues(why error) *Tensor {
	opaque := *t
	opaque.data, opaque.undecodable = Data{}, why
	return &opaque
}
