//go:build linux || darwin

package remote

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net/url"
	"strings"
	"sync"

	"modelfs/internal/once"
)

// hiddenPrefix begins the user name that stands for a URL's secrets.
const hiddenPrefix = "hidden-"

// A secret is what may be confidential in a URL. The path is kept as it was typed, since a signature
// may cover its spelling.
type secret struct{ origin, user, path, query string }

var (
	handles sync.Map // of string, by secret
	secrets sync.Map // of secret, by handle
)

var (
	loosePassword = once.Regexp(`^[^:/?#@\[]*:[^@]*@`)
	hostAndPort   = once.Regexp(`^[^:]*:\d*[/?#]`)
)

// passwordOf returns the USER:PASSWORD@ that a URL begins with after its scheme, or "". People paste
// passwords without escaping them, and AWS's have slashes.
func passwordOf(rest string) string {
	if hostAndPort().MatchString(rest) {
		return ""
	}
	return loosePassword().FindString(rest)
}

// Locate returns the one spelling of a URL that a user has typed, which it leaves as it is.
//
// A page of the Hub becomes hf://. A password and a query give way to a made-up user name, which stands
// for them in this process and tells apart URLs that differ only there.
func Locate(typed string) string {
	if name, ok := hubNameOf(typed); ok {
		return name.String()
	}
	scheme, rest, _ := strings.Cut(typed, "://")
	var s secret
	if user := passwordOf(rest); user != "" {
		s.user, rest = user[:len(user)-1], rest[len(user):]
	}
	if scheme == "hf" && s.user == "" {
		return typed // whoever opens it is told what is wrong
	}
	if scheme != "s3" {
		rest, _, _ = strings.Cut(rest, "#")
		rest, s.query, _ = strings.Cut(rest, "?")
	}
	host, _, _ := strings.Cut(rest, "/")
	s.path = rest[len(host):]
	path := s.path
	if plain := decodePath(path); scheme != "s3" && passwordOf(host+plain) == "" {
		path = plain
	}
	if at := strings.LastIndexByte(host, '@'); at >= 0 {
		s.user, host = strings.TrimPrefix(s.user+"@"+host[:at], "@"), host[at+1:]
	}
	s.origin = scheme + "://" + host
	switch {
	case s.query == "" && s.user == "":
		return s.origin + path
	case s.query == "" && isHandle(s.user):
		return scheme + "://" + s.user + "@" + host + path
	}
	handle, _ := handles.LoadOrStore(s, hiddenPrefix+strings.ToLower(rand.Text()[:8]))
	secrets.Store(handle, s)
	return scheme + "://" + handle.(string) + "@" + host + path
}

func isHandle(user string) bool {
	return strings.HasPrefix(user, hiddenPrefix) && !strings.Contains(user, ":")
}

// decodePath gives files the names that they have on a disk, as far as the result stays a URL.
func decodePath(path string) string {
	escape := strings.NewReplacer("%", "%25", "?", "%3F", "#", "%23", "/", "%2F")
	names := strings.Split(path, "/")
	for i, name := range names {
		names[i] = escape.Replace(unescape(name))
	}
	return strings.Join(names, "/")
}

// unescape leaves alone a text that is not escaped, such as 100%.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// reveal returns what to request for a located http or https URL.
func reveal(located string) (*url.URL, error) {
	scheme, rest, _ := strings.Cut(located, "://")
	authority, path, _ := strings.Cut(rest, "/")
	u, err := url.Parse(scheme + "://" + authority)
	if err != nil || u.Hostname() == "" {
		return nil, errors.New("the URL has no valid host")
	}
	path, err = cleanBelow(path)
	for name := range strings.SplitSeq(path, "/") {
		u.Path += "/" + unescape(name)
		u.RawPath += "/" + url.PathEscape(unescape(name))
	}
	if _, escapes := cleanBelow(u.Path); err != nil || escapes != nil {
		return nil, cmp.Or(err, escapes)
	}
	if u.User == nil {
		return u, nil
	}
	found, _ := secrets.Load(u.User.Username())
	s, _ := found.(secret)
	if s.origin != scheme+"://"+authority[strings.LastIndexByte(authority, '@')+1:] {
		return nil, errors.New("only the process that was given this URL knows its hidden part; name the URL itself")
	}
	u.User, u.RawQuery = nil, s.query
	if name, password, _ := strings.Cut(s.user, ":"); s.user != "" {
		u.User = url.UserPassword(unescape(name), unescape(password))
	}
	if unescape(s.path) == u.Path {
		u.RawPath = s.path
	}
	return u, nil
}
