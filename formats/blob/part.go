package blob

// A Part is the bytes of a blob from Start up to End.
type Part struct{ Start, End int64 }

// A PartReader is a blob that reads ahead, and so wants to know where its reader will stop.
// A [Slice] tells it.
type PartReader interface {
	// FillFromPart is [Fill] for bytes that lie inside the blob, by a reader of that part.
	FillFromPart(p []byte, off int64, part Part) error
}

// FillFromPart is [Fill] that tells a [PartReader] of the part.
func FillFromPart(b Blob, p []byte, off int64, part Part) error {
	if reader, ok := b.(PartReader); ok {
		return reader.FillFromPart(p, off, part)
	}
	return Fill(b, p, off)
}
