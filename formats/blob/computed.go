package blob

// MaxFill is the most that a [FillFunc] is asked for at once, unless one granule is larger.
const MaxFill = 1 << 20

// A FillFunc computes whole granules into dst, starting with granule number first.
// It must write every byte of dst, whose address has no particular alignment.
type FillFunc func(dst []byte, first int64, in *Loans) error

// Computed returns a blob of size bytes that fill produces granule bytes at a time: a quantization
// block, a row, one value. It turns reads at any offset into requests for whole granules, straight
// into the reader's buffer wherever they fit. When size is not a multiple of granule, fill is still
// asked for the whole of the last one, and the excess is dropped.
func Computed(size int64, granule int, fill FillFunc) Blob {
	return &computed{size, granule, fill}
}

type computed struct {
	size    int64
	granule int
	fill    FillFunc
}

func (c *computed) Size() int64 { return c.size }

func (c *computed) ReadAt(p []byte, off int64) (int, error) {
	p, end := Clip(p, off, c.size)
	for done := 0; done < len(p); {
		n, err := c.readSome(p[done:], off+int64(done))
		if err != nil {
			return 0, err
		}
		done += n
	}
	return len(p), end
}

// readSome fills the start of p with either a run of whole granules or a piece of one.
func (c *computed) readSome(p []byte, off int64) (n int, err error) {
	first, skip := off/int64(c.granule), int(off%int64(c.granule))
	err = Borrow(func(in *Loans) error {
		if skip == 0 && len(p) >= c.granule {
			n = max(min(len(p), MaxFill)/c.granule, 1) * c.granule
			return c.fill(p[:n], first, in)
		}
		whole := in.Scratch(c.granule)
		err := c.fill(whole, first, in)
		n = copy(p, whole[skip:])
		return err
	})
	return n, err
}

// Changed returns b with change applied, in place, to each run of whole granules that is read.
func Changed(b Blob, granule int, change func(run []byte)) Blob {
	return Computed(b.Size(), granule, func(dst []byte, first int64, _ *Loans) error {
		err := Fill(b, dst, first*int64(granule))
		change(dst)
		return err
	})
}
