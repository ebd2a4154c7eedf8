package catalog

import (
	"slices"
	"strings"
	"time"

	"modelfs/formats/source"
)

// Modified returns the time of a file or a folder. It is zero if that cannot be had within the
// catalog's Patience.
func (c *Catalog) Modified(path string) time.Time {
	return withTimeout(c, question{topic: "time", path: path}, time.Time{}, func() time.Time {
		stamp, _ := c.storage().Stat(path)
		return stamp.Modified
	})
}

// Access returns who can read all the paths. Those that do not answer within the catalog's
// Patience are private.
func (c *Catalog) Access(paths ...string) source.Access {
	private := source.OwnAccess()
	private.Group, private.Others = false, false
	q := question{topic: "access", path: strings.Join(paths, "\x00")}
	storage := source.Anywhere{Disk: &c.Disk}
	if c.Storage != nil && slices.ContainsFunc(paths, source.IsURL) { // they are not the network's
		return private
	}
	return withTimeout(c, q, private, func() source.Access { return storage.Access(paths...) })
}
