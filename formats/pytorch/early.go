package pytorch

import (
	"errors"
	"fmt"
	"strconv"

	"modelfs/formats/blob"
	"modelfs/formats/internal/diagnose"
	"modelfs/formats/internal/pickle"
	"modelfs/formats/internal/scan"
	"modelfs/formats/tensor"
)

// PyTorch 0.1 saved a tar archive with a table of storages, a table of tensors, and a pickle that
// refers to their rows by key. Each row is turned into what a later pickle has in its place.

// isEarlyTar recognises that form, whose first member may follow a pax header.
func isEarlyTar(head []byte) bool {
	const afterPaxHeader, first = 1024, "sys_info\x00"
	return diagnose.IsTar(head) && (diagnose.HasAt(head, 0, first) || diagnose.HasAt(head, afterPaxHeader, first))
}

// earlyVariable returns the data of a Parameter or a Variable, which had it first of five in its state.
func earlyVariable(o *pickle.Object) (data any, ok bool) {
	const stateFields = 5
	class, _ := callOf(o)
	state := tupleOf(o.State)
	return state.at(0), len(state) == stateFields && (lastName(class) == "Parameter" || lastName(class) == "Variable")
}

type earlyTables struct {
	// rows holds a *pickle.Reference for each storage, and a call for each tensor.
	rows     map[int64]any
	storages map[string]blob.Blob
}

func readEarlyTar(file blob.Blob) (*contents, error) {
	members, err := readTar(file)
	if err != nil {
		return nil, err
	}
	t := earlyTables{rows: map[int64]any{}, storages: map[string]blob.Blob{}}
	var object *pickle.Pickle
	for _, step := range []struct {
		member string
		read   func(c *scan.Cursor)
	}{
		{"storages", t.readStorages},
		{"tensors", t.readTensors},
		{"pickle", func(c *scan.Cursor) { object = loadNext(c) }},
	} {
		member, ok := members[step.member]
		if !ok {
			return nil, fmt.Errorf("the member %q is missing from the tar archive, so it is %w or damaged",
				step.member, blob.ErrTruncated)
		}
		c := scan.NewCursor(member, 0)
		step.read(c)
		if c.Err() != nil {
			return nil, fmt.Errorf("the tar member %q: %w", step.member, c.Err())
		}
	}
	if err := t.resolve(object.References); err != nil {
		return nil, err
	}
	return options{isEarly: true}.readContents(file, nil, fillerOf(object, t.storages))
}

// loadNext reads a pickle, leaving any failure in the cursor.
func loadNext(c *scan.Cursor) *pickle.Pickle {
	p, err := pickle.Load(c, c.Left())
	if err != nil {
		return new(pickle.Pickle)
	}
	return p
}

// eachRow reads a count, and then calls read with the tuple that starts each row.
func eachRow(c *scan.Cursor, read func(fields tuple)) {
	count := tuple{loadNext(c).Value}.natural(0)
	for i := c.Count("the number of rows", uint64(count), 1); i > 0 && c.Err() == nil; i-- {
		read(tupleOf(loadNext(c).Value))
	}
}

func listOf(items ...any) *pickle.List { return &pickle.List{Items: items} }

func (t earlyTables) readStorages(c *scan.Cursor) {
	eachRow(c, func(fields tuple) {
		key, class := fields.natural(0), fields.at(2)
		elemBytes := elemTypeOf(class).bytes
		if elemBytes == 0 {
			c.Failf("the storage %d has no type that modelfs knows, so its size is unknown", key)
			return
		}
		name, count := strconv.FormatInt(key, 10), c.Count("the length of a storage", c.U64(), elemBytes)
		t.storages[name] = c.Slice(count * elemBytes)
		t.rows[key] = &pickle.Reference{ID: listOf("storage", class, name, fields.at(1), count)}
	})
	for _, view := range tupleOf(loadNext(c).Value) {
		fields := tupleOf(view)
		root, ok := t.rows[fields.natural(1)].(*pickle.Reference)
		if !ok || tupleOf(root.ID).at(5) != nil {
			c.Failf("a view is of no storage; the file is damaged")
			return
		}
		id := tupleOf(root.ID)
		part := listOf(fields.at(0), fields.at(2), fields.at(3))
		t.rows[fields.natural(0)] = &pickle.Reference{ID: listOf(id[0], id[1], id[2], id[3], id[4], part)}
	}
}

func (t earlyTables) readTensors(c *scan.Cursor) {
	eachRow(c, func(fields tuple) {
		rank := c.U32()
		c.U32() // the rank has eight bytes, of which these may hold anything
		if rank > tensor.MaxRank {
			c.Failf("rank %d is above the limit of %d", rank, tensor.MaxRank)
			return
		}
		shape, strides := listOf(), listOf()
		for _, list := range []*pickle.List{shape, strides} {
			for range rank {
				list.Items = append(list.Items, int64(c.U64()))
			}
		}
		args := []any{t.rows[fields.natural(1)], int64(c.U64()), shape, strides}
		t.rows[fields.natural(0)] = &pickle.Object{Class: pickle.Global(rebuildV1), Args: args}
	})
}

// resolve makes each reference lead to its row. That of a module's class starts with the class.
func (t earlyTables) resolve(references []*pickle.Reference) error {
	for _, reference := range references {
		switch id := reference.ID.(type) {
		case *pickle.List:
			reference.ID = tuple(id.Items).at(0)
			continue
		case string:
			if key, err := strconv.ParseInt(id, 10, 64); err == nil {
				reference.ID = key
			}
		}
		row, ok := t.rows[tuple{reference.ID}.natural(0)]
		if !ok {
			return errors.New("the pickle refers to a tensor that the archive lacks; the file is damaged")
		}
		reference.ID = row
	}
	return nil
}
