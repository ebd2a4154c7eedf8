//go:build linux || darwin

package remote

import (
	"encoding/xml"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// maxS3Names bounds the listing of one folder.
const maxS3Names = 1 << 20

// s3 is the service of s3://BUCKET/KEY. A folder is what some keys have before a slash.
type s3 struct{}

var s3Pages = memos[*s3Page](256)

// An s3Page is an answer to ListObjectsV2.
type s3Page struct {
	XMLName  xml.Name `xml:"ListBucketResult"`
	Keys     []string `xml:"Contents>Key"`
	Prefixes []string `xml:"CommonPrefixes>Prefix"`
	Next     string   `xml:"NextContinuationToken"`
}

func (s3) stat(located string) (*Node, error) {
	b, key, err := openBucket(located)
	if err != nil {
		return nil, err
	}
	var asFile error = absence("no such file")
	if key != "" && !strings.HasSuffix(strings.TrimSuffix(located, "."), "/") {
		var node *Node
		node, asFile = statOrForbid(key, func(key string) (*Node, error) { return b.object(key).stat() })
		if !errors.Is(asFile, fs.ErrNotExist) && !errors.As(asFile, new(forbidden)) {
			return node, asFile
		}
		if isOptional(key) {
			return nil, asFile
		}
	}
	page, err := b.firstPage(key)
	switch {
	case err != nil && errors.As(asFile, new(forbidden)):
		return nil, asFile
	case err != nil:
		return nil, err
	case key != "" && len(page.Keys)+len(page.Prefixes) == 0:
		return nil, asFile
	}
	names := maphash.String(namesSeed, strings.Join(slices.Concat(page.Keys, page.Prefixes), "\x00"))
	return &Node{IsDir: true, Modified: started, Version: fmt.Sprint("folder ", names), Private: b.isSigned()}, nil
}

var namesSeed = maphash.MakeSeed()

func (s3) list(located string) (entries []Entry, _ error) {
	b, key, err := openBucket(located)
	if err != nil {
		return nil, err
	}
	page, err := b.firstPage(key)
	if err == nil && key != "" && len(page.Keys)+len(page.Prefixes) == 0 {
		return nil, absence("no such folder")
	}
	for pages := 1; err == nil; pages++ {
		for _, found := range slices.Concat(page.Keys, page.Prefixes) {
			name, isDir := strings.CutSuffix(strings.TrimPrefix(found, prefixOf(key)), "/")
			if fs.ValidPath(name) && name != "." && !strings.Contains(name, "/") {
				entries = append(entries, Entry{Name: name, IsDir: isDir})
			}
		}
		if page.Next == "" {
			return sortEntries(entries), nil
		}
		if max(len(entries), pages) > maxS3Names {
			return nil, fmt.Errorf("the folder has more than the limit of %d names", maxS3Names)
		}
		page, err = b.page(key, page.Next)
	}
	return nil, err
}

func prefixOf(folder string) string { return strings.TrimPrefix(folder+"/", "/") }

func (b *bucket) object(key string) object {
	u := b.url(key)
	return object{
		client: b.client(), url: u, name: u.String(), private: b.isSigned(), isAtomic: true,
		refusal: b.refusal,
	}
}

func (b *bucket) firstPage(folder string) (*s3Page, error) {
	return s3Pages(b.url(folder).String()).get(freshTime, func(*s3Page) (*s3Page, error) { return b.page(folder, "") })
}

func (b *bucket) page(folder, token string) (*s3Page, error) {
	query := url.Values{"list-type": {"2"}, "delimiter": {"/"}, "prefix": {prefixOf(folder)}}
	if token != "" {
		query.Set("continuation-token", token)
	}
	u := b.url("")
	u.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return retry(func() (*s3Page, error) {
		answer, err := b.client().get(u, nil)
		if err != nil {
			return nil, err
		}
		if answer.StatusCode != http.StatusOK {
			defer discard(answer)
			return nil, fmt.Errorf("it cannot be listed: %s", b.refusal(answer).Error()) // no absence
		}
		body, err := readAnswer(answer, maxAnswerBytes)
		page := new(s3Page)
		if err == nil && xml.Unmarshal(body, page) != nil {
			err = fmt.Errorf("%s does not answer as S3 does; check AWS_ENDPOINT_URL", u.Host)
		}
		return page, err
	})
}

func (b *bucket) refusal(answer *http.Response) error {
	status := "S3 answers " + statusAndCause(answer)
	switch {
	case strings.Contains(status, "NoSuchBucket"):
		return fmt.Errorf("%s; check the bucket's name and AWS_ENDPOINT_URL", status)
	case answer.StatusCode == http.StatusNotFound:
		return absence("no such file: " + status)
	case !b.isSigned():
		status += "; no credentials were found, so set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	default:
		status += "; check the name, the credentials and AWS_REGION"
	}
	if strings.Contains(status, "(AccessDenied)") { // which is also said of absent keys to those who may not list
		return forbidden{errors.New(status)}
	}
	return errors.New(status)
}

// statusAndCause adds the code of an error in S3's form. The rest of one may quote the request's secrets.
func statusAndCause(answer *http.Response) string {
	var cause struct{ Code string }
	body, _ := readAnswer(answer, 16<<10) // a failure leaves the status
	if xml.Unmarshal(body, &cause) != nil || cause.Code == "" {
		return statusOf(answer)
	}
	return fmt.Sprintf("%s (%s)", statusOf(answer), scrub(cause.Code))
}
