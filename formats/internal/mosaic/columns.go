package mosaic

import "modelfs/formats/blob"

// sideBySide joins matrices of so many rows: each row of the result is that row of every part.
func sideBySide(rows int64, parts []blob.Blob) blob.Blob {
	if len(parts) == 1 {
		return parts[0]
	}
	if rows == 1 {
		return blob.Concat(parts...)
	}
	columns := make([]column, len(parts))
	var rowBytes int64
	for i, part := range parts {
		columns[i] = column{part, rowBytes, part.Size() / rows}
		rowBytes += columns[i].width
	}
	return blob.Computed(rows*rowBytes, 1, func(dst []byte, off int64, in *blob.Loans) error {
		for _, c := range columns {
			if err := c.place(dst, off, rowBytes, in); err != nil {
				return err
			}
		}
		return nil
	})
}

// A column is a part that has width bytes of each row, from start.
type column struct {
	blob.Blob
	start, width int64
}

// before returns how many of the column's bytes come before an offset in the result.
func (c column) before(off, rowBytes int64) int64 {
	return off/rowBytes*c.width + min(max(off%rowBytes-c.start, 0), c.width)
}

// place copies the column's share of the bytes at off into dst. That share is one range of the part.
func (c column) place(dst []byte, off, rowBytes int64, in *blob.Loans) error {
	from, to := c.before(off, rowBytes), c.before(off+int64(len(dst)), rowBytes)
	if from == to {
		return nil
	}
	src, err := in.Get(c.Blob, from, int(to-from))
	if err != nil {
		return err
	}
	skip := from % c.width
	at := from/c.width*rowBytes + c.start - off
	for ; len(src) > 0; at, skip = at+rowBytes, 0 {
		src = src[copy(dst[at+skip:], src[:min(c.width-skip, int64(len(src)))]):]
	}
	return nil
}
