//go:build linux || darwin

package remote

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"modelfs/formats/blob"
	"modelfs/formats/source/internal/blockcache"
	"modelfs/formats/source/internal/fetch"
)

// Files that cannot be read in parts are held whole, up to these sizes of one and of all.
const (
	maxWholeFile  = 32 << 20
	maxWholeFiles = 96 << 20
)

var wholeBytes atomic.Int64

var objects = memos[*Node](16 << 10)

// An object is a file at a URL, which may change: one on a web server or in S3.
type object struct {
	client client
	url    *url.URL
	// name is what tells it from all other files, and holds no signature.
	name    string
	private bool
	// isAtomic says that it is only ever replaced whole, and gets another ETag. A web server's file
	// can be overwritten while it is being sent, and its validators may tell only the second.
	isAtomic bool
	// refusal explains an answer that is no success.
	refusal func(*http.Response) error
}

// stat returns the present version. The same version is the same node, and so shares what is fetched.
func (o object) stat() (*Node, error) {
	known := objects(fmt.Sprint(o.url, o.private))
	return known.get(freshTime, func(old *Node) (*Node, error) {
		node, err := retry(func() (*Node, error) { return o.probe(known.forget) })
		if err == nil && old != nil && old.Version == node.Version {
			return old, nil
		}
		return node, err
	})
}

// first asks for the first byte: a URL that is signed for GET refuses HEAD, and ranges need not be announced.
func (o object) first() (*http.Response, error) {
	answer, err := o.client.get(o.url, rangeHeader(0, 1))
	if err == nil && answer.StatusCode == http.StatusRequestedRangeNotSatisfiable { // an empty file
		discard(answer)
		answer, err = o.client.get(o.url, nil)
	}
	if err != nil {
		return nil, err
	}
	if answer.Request.URL.Path == o.url.Path+"/" {
		discard(answer)
		return nil, errIsFolder
	}
	if !isSuccess(answer) {
		defer discard(answer)
		return nil, o.refusal(answer)
	}
	return answer, nil
}

// validatorsOf takes a strong ETag alone, since the servers of one site may differ in a file's time.
func validatorsOf(answer *http.Response) string {
	tag := answer.Header.Get("ETag")
	if strings.HasPrefix(tag, `"`) {
		return tag
	}
	return strings.TrimSpace(tag + " " + answer.Header.Get("Last-Modified"))
}

func (o object) probe(onChange func()) (*Node, error) {
	cache, err := blockcache.Open()
	if err != nil {
		return nil, err
	}
	answer, err := o.first()
	if errors.Is(err, errIsFolder) {
		return webFolder(o.private), nil
	}
	if err != nil {
		return nil, err
	}
	if answer.StatusCode == http.StatusOK {
		return o.whole(answer, errNoRanges)
	}
	discard(answer)
	_, _, size, err := contentRange(answer)
	if err := cmp.Or(checkEncoding(answer), err); err != nil {
		return nil, err
	}
	validators := validatorsOf(answer)
	if validators == "" {
		return o.wholeForWantOfValidators()
	}
	if !o.isAtomic && isJustWritten(answer) {
		return nil, errBeingWritten
	}
	node := o.node(answer, size, fmt.Sprint(o.name, " ", size, " ", validators))
	target := &link{target: answer.Request.URL}
	source := node.source(path.Dir(o.name), cache, func(off, n int64) (io.ReadCloser, error) {
		body, err := o.getRange(target, validators, off, n, size)
		if errors.Is(err, blob.ErrChanged) {
			onChange()
		}
		return body, err
	})
	if !o.isAtomic {
		source.Confirm = func() error {
			body, _ := source.Open(0, 1) // only reading fails
			defer body.Close()
			_, err := io.ReadAll(body)
			return err
		}
	}
	node.File = fetch.NewFile(source)
	return node, nil
}

var (
	errBeingWritten = temporary{error: errors.New("the file is still being written")}
	errIsFolder     = errors.New("it is a folder")
)

// isJustWritten reports whether validators that come from the file's time could miss its next change.
func isJustWritten(answer *http.Response) bool {
	modified, err := http.ParseTime(answer.Header.Get("Last-Modified"))
	now, _ := http.ParseTime(answer.Header.Get("Date"))
	return err == nil && now.Sub(modified).Abs() < 2*time.Second
}

func (o object) node(answer *http.Response, size int64, version string) *Node {
	modified, err := http.ParseTime(answer.Header.Get("Last-Modified"))
	if err != nil {
		modified = time.Now()
	}
	return &Node{Size: size, Modified: modified, Version: version, Private: o.private}
}

// getRange judges each answer by its own validators. If-Match fails with weak ones, and on some servers with all.
func (o object) getRange(target *link, validators string, off, n, size int64) (io.ReadCloser, error) {
	// From then on each request follows the redirect anew, which also suits targets that are signed for one range.
	answer, err := target.get(o.client, off, n, func() (*url.URL, error) { return o.url, nil })
	if err != nil {
		return nil, err
	}
	if isSuccess(answer) && validatorsOf(answer) == validators {
		return rangeOf(answer, off, n, size)
	}
	defer discard(answer)
	switch answer.StatusCode {
	case http.StatusOK, http.StatusPartialContent, http.StatusRequestedRangeNotSatisfiable, http.StatusNotFound:
		return nil, blob.ErrChanged
	}
	return nil, errors.New(o.refusal(answer).Error()) // no absence
}

func (o object) wholeForWantOfValidators() (*Node, error) {
	answer, err := o.client.get(o.url, nil)
	if err != nil {
		return nil, err
	}
	if answer.StatusCode != http.StatusOK {
		defer discard(answer)
		return nil, o.refusal(answer)
	}
	return o.whole(answer, errors.New("the server sends neither ETag nor Last-Modified, "+
		"so a change to the file would not show; download it"))
}

// confirm fails if a file has been overwritten since an answer had these validators.
func (o object) confirm(validators string) error {
	if o.isAtomic || validators == "" {
		return nil
	}
	answer, err := o.first()
	if err != nil {
		return err
	}
	discard(answer)
	if validatorsOf(answer) != validators {
		return errBeingWritten
	}
	return nil
}

// whole returns the node of a small file that is the body of an answer, and the refusal for a large one.
func (o object) whole(answer *http.Response, refusal error) (*Node, error) {
	defer answer.Body.Close()
	if err := checkEncoding(answer); err != nil {
		return nil, err
	}
	if wholeBytes.Load()+answer.ContentLength > maxWholeFiles {
		runtime.GC() // some of those counted may be garbage
	}
	if answer.ContentLength > maxWholeFile || wholeBytes.Load()+answer.ContentLength > maxWholeFiles {
		return nil, refusal
	}
	contents, err := readAnswer(answer, maxWholeFile)
	if errors.Is(err, errTooLong) {
		return nil, refusal
	}
	if err != nil {
		return nil, err
	}
	if err := o.confirm(validatorsOf(answer)); err != nil {
		return nil, err
	}
	node := o.node(answer, int64(len(contents)), fmt.Sprintf("sha256 %x", sha256.Sum256(contents)))
	node.Contents = contents
	wholeBytes.Add(node.Size)
	runtime.AddCleanup(node, func(size int64) { wholeBytes.Add(-size) }, node.Size)
	return node, nil
}
