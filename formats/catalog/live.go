package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/layout"
	"modelfs/formats/meta"
	"modelfs/formats/source"
	"modelfs/formats/tensor"
	"modelfs/internal/mounttable"
)

// maxMountDepth bounds a chain of mounts of mounts, which a changed link may turn into a circle.
const maxMountDepth = 8

// A liveDirectory is a model or a folder in a running mount. It stands for its source, not for the
// decoded files in it: those have lost the stored types, and lack what lies beside the model.
type liveDirectory struct {
	*origin
	// catalog finds models as the daemon does.
	catalog *Catalog
	// path is as the user wrote it, and place is where the directory is below the user's root.
	path, place string
	// began is the time of the file at originPath. It tells this mount from a later one there.
	originPath string
	began      time.Time
}

// mounted returns what a directory stands for, if it is a model or a folder in a running mount.
func (c *Catalog) mounted(path, resolved, place string) (Entry, bool, error) {
	live, err := c.liveDirectoryAt(resolved, maxMountDepth)
	if err != nil {
		return Entry{}, false, fmt.Errorf("%s: %w", path, err)
	}
	if live == nil {
		return Entry{}, false, nil
	}
	live.path, live.place = path, place
	entry, err := live.find()
	if err != nil {
		return Entry{}, false, fmt.Errorf("%s: the source of the mount: %w", path, err)
	}
	return live.adopt(entry), true, nil
}

// liveDirectoryAt returns nil for a path that stands for itself. It follows the mounts behind this
// one too, up to depth of them, so that a circle is refused before a model is loaded through it.
func (c *Catalog) liveDirectoryAt(resolved string, depth int) (*liveDirectory, error) {
	if !c.isOnDisk(resolved) {
		return nil, nil
	}
	device, _ := mounttable.DeviceOf(resolved) // no mount has the device 0
	mount, ok := mounttable.OnDevice(device)
	if !ok {
		return nil, nil
	}
	refuse := func(cause error) (*liveDirectory, error) {
		return nil, fmt.Errorf("cannot use the mount of %s, since %w; name that source, "+
			"or a whole-model file in the mount such as model.gguf", mount.Source, cause)
	}
	originPath := resolved + "/" + OriginName
	stamp, err := c.storage().Stat(originPath)
	switch {
	case errors.Is(err, fs.ErrNotExist) && c.exists(resolved+"/"+layout.IndexName):
		return refuse(errOtherVersion)
	case errors.Is(err, fs.ErrNotExist), err == nil && stamp.Size == 0:
		return nil, nil
	case err != nil:
		return nil, err
	case mount.Owner != 0 && mount.Owner != os.Geteuid():
		// Any user can serve a mount, and make it name files that only we can read.
		return refuse(fmt.Errorf("it belongs to another user (%d)", mount.Owner))
	case depth == 0:
		return refuse(errors.New("too many mounts lead one to another"))
	}
	o, err := c.readOrigin(originPath, stamp)
	if err != nil {
		return refuse(err)
	}
	for _, path := range o.paths() {
		next, stamp, _ := c.resolve(path) // whoever opens it reports a failure
		if !stamp.IsDir() {
			continue
		}
		_, err := c.liveDirectoryAt(next, depth-1)
		if err != nil {
			return nil, err
		}
	}
	if o.OneShard != c.OneShard || o.Ranks != c.Ranks {
		c = &Catalog{Storage: c.storage(), OneShard: o.OneShard, Ranks: o.Ranks, Patience: c.Patience}
	}
	return &liveDirectory{origin: o, catalog: c, originPath: originPath, began: stamp.Modified}, nil
}

func (c *Catalog) readOrigin(path string, stamp source.Stamp) (*origin, error) {
	file, err := c.storage().Open(path, stamp)
	if err != nil {
		return nil, fmt.Errorf("its description cannot be read: %w", err)
	}
	defer file.Close()
	text, err := blob.ReadAll(file)
	if err != nil {
		return nil, fmt.Errorf("its description cannot be read: %w", err)
	}
	return parseOrigin(text)
}

// find returns the entry that the daemon shows, before its steps.
func (d *liveDirectory) find() (Entry, error) {
	entry, err := d.catalog.Root(d.Sources...)
	for name := range strings.SplitSeq(d.Place, "/") {
		if err == nil && name != "." {
			entry, err = d.catalog.below(entry, name)
		}
	}
	if err != nil || entry.Model != nil || !d.IsModel {
		return entry, err
	}
	folder := entry.Folder.Path()
	entry, err = d.catalog.modelOrFolder(folder) // loose tensor files
	if err == nil && entry.Model == nil {
		err = fmt.Errorf("%s is no longer a model", folder)
	}
	return entry, err
}

// below returns an entry of a folder, or a model's [GuestProjector].
func (c *Catalog) below(entry Entry, name string) (Entry, error) {
	if entry.Folder != nil {
		return entry.Folder.Lookup(name)
	}
	files := c.NewSet()
	defer files.Close()
	container, err := entry.Model.Load(files)
	if err != nil {
		return Entry{}, err
	}
	pairing, ok := entry.Model.Projector(container)
	if !ok || name != GuestProjector {
		return Entry{}, fs.ErrNotExist
	}
	projector := *pairing.Projector
	projector.Place = path.Join(entry.Model.Place, name)
	return Entry{Model: &projector}, nil
}

// adopt makes an entry of the source what the mount shows of it.
func (d *liveDirectory) adopt(entry Entry) Entry {
	if entry.Folder != nil {
		return Entry{Name: entry.Name, Folder: liveFolder{entry.Folder, d}}
	}
	return Entry{Name: entry.Name, Model: d.adoptModel(entry.Model)}
}

func (d *liveDirectory) adoptModel(original *Model) *Model {
	model := *original
	model.Variant = d.originPath + "\x00" + original.Variant // the steps make it another model
	model.imatrix = cmp.Or(d.Steps.Imatrix, original.imatrix)
	model.Place = ""
	if below, inside := relativeTo(d.Place, original.Place); inside && original.Place != "" {
		model.Place = path.Join(d.place, below)
	}
	model.mounted = func(files *source.Set) (*tensor.Container, error) {
		stamp, err := files.Depend(d.originPath)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if !stamp.Modified.Equal(d.began) {
			return nil, &source.Error{Path: d.path, Err: errors.New("the mount that was there is gone")}
		}
		return d.catalog.Load(original, files, d.Steps)
	}
	model.guests = map[string]*Model{}
	for name, guest := range original.guests {
		model.guests[name] = d.adoptModel(guest)
	}
	if original.pair != nil {
		model.pair = func(metadata meta.Map) (Pairing, bool) {
			pairing, ok := original.pair(metadata)
			if ok {
				pairing.Projector = d.adoptModel(pairing.Projector)
			}
			return pairing, ok
		}
	}
	return &model
}

// A liveFolder is a folder of the source, found through a mount.
type liveFolder struct {
	Folder
	mount *liveDirectory
}

func (f liveFolder) Entries() ([]Entry, error) {
	entries, err := f.Folder.Entries()
	adopted := make([]Entry, len(entries))
	for i, entry := range entries {
		adopted[i] = f.mount.adopt(entry)
	}
	return adopted, err
}

func (f liveFolder) Lookup(name string) (Entry, error) {
	entry, err := f.Folder.Lookup(name)
	if err != nil {
		return Entry{}, err
	}
	return f.mount.adopt(entry), nil
}
