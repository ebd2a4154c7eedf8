package catalog

// Main returns the model that a folder's own config.json or adapter_config.json describes, or nil.
func (c *Catalog) Main(folder Folder) (*Model, error) {
	entries, err := folder.Entries()
	if err != nil {
		return nil, err
	}
	return c.described(folder.Path(), entries)
}
