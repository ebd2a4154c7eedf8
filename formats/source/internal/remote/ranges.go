//go:build linux || darwin

package remote

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"

	"modelfs/formats/blob"
)

var errNoRanges = errors.New("the server does not send parts of this file (no ranges); " +
	"download it, or serve it with a server that does, such as nginx")

func rangeHeader(off, n int64) http.Header {
	return http.Header{"Range": {fmt.Sprintf("bytes=%d-%d", off, off+n-1)}}
}

// contentRange returns where the bytes of a 206 begin and end, and the size of the file.
func contentRange(answer *http.Response) (off, end, size int64, err error) {
	_, err = fmt.Sscanf(answer.Header.Get("Content-Range"), "bytes %d-%d/%d", &off, &end, &size)
	if err != nil || off < 0 || end < off || size <= end || size > maxFileBytes {
		return 0, 0, 0, errors.New("the server's answer does not say which part of what size it is")
	}
	return off, end + 1, size, nil
}

// maxFileBytes keeps arithmetic on sizes from overflowing.
const maxFileBytes = 1 << 60

func checkEncoding(answer *http.Response) error {
	if encoding := answer.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return fmt.Errorf("the server sends the file encoded as %.20q, although asked not to; download it", encoding)
	}
	return nil
}

// rangeOf returns the body of a successful answer, if that begins the n bytes at off of a file of that size.
func rangeOf(answer *http.Response, off, n, size int64) (io.ReadCloser, error) {
	err := checkRange(answer, off, n, size)
	if err != nil {
		answer.Body.Close()
		return nil, err
	}
	return answer.Body, nil
}

func checkRange(answer *http.Response, off, n, size int64) error {
	if err := checkEncoding(answer); err != nil {
		return err
	}
	if answer.StatusCode != http.StatusPartialContent {
		if n != size || answer.ContentLength != size {
			return errNoRanges
		}
		return nil
	}
	start, end, total, err := contentRange(answer)
	switch {
	case err != nil:
		return err
	case total != size:
		return blob.ErrChanged
	case start != off || answer.ContentLength >= 0 && answer.ContentLength != end-start:
		return errors.New("the server sends another part of the file than it was asked for")
	}
	answer.Body = struct {
		io.Reader
		io.Closer
	}{io.LimitReader(answer.Body, end-start), answer.Body}
	return nil
}

func isSuccess(answer *http.Response) bool {
	return answer.StatusCode == http.StatusOK || answer.StatusCode == http.StatusPartialContent
}

// A resumingBody is a range of a file. When its connection fails, it asks for the rest.
type resumingBody struct {
	get       rangeGetter
	failures  *breaker
	off, left int64
	current   io.ReadCloser
}

func (b *resumingBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), b.left)]
	if b.current != nil {
		if n, _ := b.try(p); n > 0 {
			return n, nil
		}
	}
	if err := b.failures.check(); err != nil {
		return 0, err
	}
	n, err := retry(func() (int, error) { return b.try(p) })
	if err != nil {
		b.failures.trip(err)
	}
	return n, err
}

// try fails only if it gets nothing.
func (b *resumingBody) try(p []byte) (n int, err error) {
	if b.current == nil {
		b.current, err = b.get(b.off, b.left)
		if err != nil {
			return 0, err
		}
	}
	n, err = b.current.Read(p)
	b.off, b.left = b.off+int64(n), b.left-int64(n)
	if err != nil {
		b.Close()
	}
	switch {
	case n > 0:
		return n, nil
	case err == io.EOF: //nolint:errorlint // a reader returns EOF itself
		return 0, temporary{error: errors.New("the server's answer ends too soon")}
	}
	return 0, err
}

func (b *resumingBody) Close() error {
	if b.current != nil {
		b.current.Close()
		b.current = nil
	}
	return nil
}

// A link remembers where a file's URL has led, usually to a signed one that expires.
type link struct {
	mu     sync.Mutex // held while it is renewed, so that this happens once
	target *url.URL
}

// use returns the target, first renewing it if there is none or it is the one that has expired.
func (l *link) use(expired *url.URL, renew func() (*url.URL, error)) (_ *url.URL, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.target == nil || l.target == expired {
		l.target, err = renew()
	}
	return l.target, err
}

// get asks the target for a range. If that is refused, it tries once more with a new target.
func (l *link) get(c client, off, n int64, renew func() (*url.URL, error)) (*http.Response, error) {
	var expired *url.URL
	for {
		target, err := l.use(expired, renew)
		if err != nil {
			return nil, err
		}
		answer, err := c.get(target, rangeHeader(off, n))
		if err != nil || isSuccess(answer) || expired != nil {
			return answer, err
		}
		discard(answer)
		expired = target
	}
}
