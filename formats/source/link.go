package source

// Target returns the path at which the file really lies, if links lead there, or "".
func (in Input) Target() string {
	f, inSet := in.Siblings.(folder)
	if !inSet {
		return ""
	}
	if names := f.set.namesOf(f.prefix + in.Name); len(names) > 1 {
		return names[1]
	}
	return ""
}
