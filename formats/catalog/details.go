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
	if c.hasStalled(path) {
		return time.Time{}
	}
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
	if slices.ContainsFunc(paths, c.hasStalled) {
		return private
	}
	q := question{topic: "access", path: strings.Join(paths, "\x00")}
	storage := source.Anywhere{Disk: &c.Disk}
	if c.Storage != nil && slices.ContainsFunc(paths, source.IsURL) { // they are not the network's
		return private
	}
	return withTimeout(c, q, private, func() source.Access { return storage.Access(paths...) })
}

// hasStalled reports whether a listing has given up on a file. A listing waits for many files at
// once, while their details are asked for one after another.
func (c *Catalog) hasStalled(path string) bool {
	pending, ok := c.pending.Load(question{topic: targetTopic, path: path})
	return ok && !time.Now().Before(pending.(*pendingAnswer).deadline)
}
