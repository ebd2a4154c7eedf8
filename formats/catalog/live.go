package catalog

func (c *Catalog) mounted(path, resolved, place string) (Entry, bool, error) {
	return Entry{}, false, nil
}
