package readahead

import "modelfs/formats/blob"

// minPooledRead is the size from which a reply gains from huge pages.
const minPooledRead = 128 << 10

// A Reply is bytes that lie in one place or two. They are valid until Release.
type Reply struct {
	Parts  [2][]byte
	chunks [2]*chunk
	// next, if set, is a chunk of stream that is to be filled once the reply has been sent.
	next   *chunk
	stream *Stream
}

// Release gives the bytes back, and may then prepare the next reply.
func (r *Reply) Release() {
	r.releaseParts()
	if r.next != nil {
		r.stream.fillAndRelease(r.next)
	}
	*r = Reply{}
}

func (r *Reply) releaseParts() {
	for _, c := range r.chunks {
		if c != nil {
			c.release()
		}
	}
	r.Parts, r.chunks = [2][]byte{}, [2]*chunk{}
}

// Read makes the empty reply r the bytes of file at off, as many as buffer holds or up to the
// file's end. They may be in buffer itself. The caller releases r whatever happens; only one of no
// bytes, which go-fuse never gives back, holds nothing. A nil Pool always uses buffer.
func (p *Pool) Read(r *Reply, file blob.Blob, buffer []byte, off int64) error {
	buffer, _ = blob.Clip(buffer, off, file.Size())
	if p != nil && minPooledRead <= len(buffer) && len(buffer) <= chunkBytes {
		r.chunks[0] = p.take(int64(len(buffer)))
		if r.chunks[0] != nil {
			buffer = r.chunks[0].data
		}
	}
	r.Parts[0] = buffer
	return blob.Fill(file, buffer, off)
}
