//go:build linux || darwin

package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"modelfs/internal/once"
	"modelfs/internal/text"
)

const (
	defaultTimeout = 20 * time.Second
	maxRedirects   = 20
	// maxAnswerBytes bounds what a service says about files.
	maxAnswerBytes = 64 << 20
)

// transport speaks HTTP/1.1 alone: HTTP/2 would put all ranges on one connection.
var transport = sync.OnceValue(func() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		TLSClientConfig:     &tls.Config{ClientSessionCache: tls.NewLRUClientSessionCache(0)},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}
})

var received atomic.Int64

// Received counts the bytes that this process has fetched.
func Received() int64 { return received.Load() }

// A client makes single tries. It follows redirects itself, since package http would pass credentials
// on to other ports and subdomains, and put signed URLs into errors.
type client struct {
	// timeout is the longest silence.
	timeout time.Duration
	// authorize adds credentials to a request for origin, and to no other.
	authorize func(*http.Request) error
	origin    *url.URL
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

// get follows redirects. The answer's Request tells where they led.
func (c client) get(u *url.URL, header http.Header) (*http.Response, error) {
	answer, _, err := c.follow(http.MethodGet, u, header, func(*url.URL) bool { return true })
	return answer, err
}

// follow follows the redirects that it may. For any other, it returns where that leads and no answer.
func (c client) follow(
	method string, u *url.URL, header http.Header, may func(*url.URL) bool,
) (*http.Response, *url.URL, error) {
	for range maxRedirects {
		answer, err := c.send(method, u, header)
		if err != nil || answer.StatusCode/100 != 3 || answer.Header.Get("Location") == "" {
			return answer, nil, err
		}
		discard(answer)
		u, err = onward(u, answer.Header.Get("Location"))
		if err != nil || !may(u) {
			return nil, u, err
		}
	}
	return nil, nil, errors.New("the server's redirects do not end")
}

// onward returns where a server's reference leads.
func onward(from *url.URL, reference string) (*url.URL, error) {
	to, err := from.Parse(reference)
	switch {
	case err != nil, to.Scheme != "https" && to.Scheme != "http":
		return nil, errors.New("the server redirects to something that is no web address")
	case from.Scheme == "https" && to.Scheme == "http":
		return nil, errors.New("the server redirects from https to plain http, which is not followed")
	}
	return to, nil
}

// send makes one request. An answer that is worth another try is returned as an error.
func (c client) send(method string, u *url.URL, header http.Header) (*http.Response, error) {
	server := hostOf(u)
	if err := server.admit(); err != nil {
		return nil, err
	}
	request := &http.Request{Method: method, URL: u, Header: http.Header{
		"User-Agent": {"modelfs"}, "Accept-Encoding": {"identity"},
	}}
	maps.Copy(request.Header, header)
	if c.authorize != nil && sameOrigin(u, c.origin) {
		if err := c.authorize(request); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	body := &watchedBody{server: server, ctx: ctx, cancel: cancel, timeout: c.timeout}
	body.watchdog = time.AfterFunc(c.timeout, func() { cancel(fmt.Errorf("it was silent for %v", c.timeout)) })
	answer, err := transport().RoundTrip(request.WithContext(ctx))
	body.watchdog.Stop()
	if err != nil {
		defer cancel(nil)
		return nil, body.failure(err)
	}
	body.ReadCloser, answer.Body = answer.Body, body
	if err := server.judge(answer); err != nil {
		discard(answer)
		return nil, err
	}
	return answer, nil
}

// A watchedBody fails when its server falls silent.
type watchedBody struct {
	io.ReadCloser
	server   *host
	ctx      context.Context
	cancel   context.CancelCauseFunc
	timeout  time.Duration
	watchdog *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.timeout)
	n, err := b.ReadCloser.Read(p)
	b.watchdog.Stop()
	received.Add(int64(n))
	if err != nil && err != io.EOF { //nolint:errorlint // a reader returns EOF itself
		err = b.failure(err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// failure keeps only the text of an error of the network, which must not pass for an absent file.
func (b *watchedBody) failure(err error) error {
	if cause := context.Cause(b.ctx); cause != nil {
		err = cause
	}
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	operation, _ := errors.AsType[*net.OpError](err)
	if operation != nil {
		err = operation.Err
	}
	switch cause := scrub(err.Error()); {
	case isUntrusted:
		return fmt.Errorf("%s is not trusted (%s); SSL_CERT_FILE can name its authority", b.server.name, cause)
	case operation != nil && operation.Op != "read" && operation.Op != "write" && !b.server.hasAnswered.Load():
		return unreachable{fmt.Errorf("cannot reach %s (%s); check the address and the network", b.server.name, cause)}
	default:
		return temporary{unreachable{fmt.Errorf("the connection to %s failed (%s)", b.server.name, cause)}, b.server}
	}
}

// An unreachable server gave no answer at all.
type unreachable struct{ error }

// discard reads a short answer to its end, which keeps the connection for the next.
func discard(answer *http.Response) {
	_, _ = io.CopyN(io.Discard, answer.Body, 16<<10)
	answer.Body.Close()
}

func readAnswer(answer *http.Response, most int64) ([]byte, error) {
	defer answer.Body.Close()
	body, err := io.ReadAll(io.LimitReader(answer.Body, most+1))
	if int64(len(body)) > most {
		return nil, errTooLong
	}
	return body, err
}

var errTooLong = errors.New("the server's answer is too long")

var queries = once.Regexp(`[?&]\S*=\S*`)

// scrub makes a server's words fit to be shown. They may quote the signed URL that was asked for.
func scrub(words string) string { return text.Shorten(queries().ReplaceAllString(words, "?..."), 300) }

// statusOf leaves out the server's own words for the status.
func statusOf(answer *http.Response) string {
	return strings.TrimSpace(fmt.Sprint(answer.StatusCode, " ", http.StatusText(answer.StatusCode)))
}
