//go:build linux || darwin

package remote

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"slices"
	"strings"

	"modelfs/internal/once"
)

const defaultEndpoint = "https://huggingface.co"

// A hubName is a file or a folder in a repository: hf://[KIND/]OWNER/NAME[@REVISION][/PATH].
type hubName struct {
	// kind is models, datasets, spaces or kernels, and id is OWNER/NAME.
	kind, id string
	// revision is empty for the default.
	revision string
	path     string
}

var (
	errHubName = errors.New("write hf://OWNER/NAME[@REVISION][/PATH], as in hf://openai-community/gpt2")
	hubWord    = once.Regexp(`^\w([\w.-]{0,94}\w)?$`)
)

// cutRepository reads [KIND/]OWNER/NAME, and returns what follows it.
func cutRepository(text string) (name hubName, rest string, ok bool) {
	name.kind = "models"
	first, rest, _ := strings.Cut(text, "/")
	kinds := []string{"models", "datasets", "spaces", "kernels"}
	if slices.Contains(kinds, first) {
		name.kind = first
		first, rest, _ = strings.Cut(rest, "/")
	}
	end := strings.IndexAny(rest+"/", "@/")
	name.id = first + "/" + rest[:end]
	ok = first != "buckets" && !slices.Contains(kinds, first) &&
		hubWord().MatchString(first) && hubWord().MatchString(rest[:end]) &&
		!strings.Contains(name.id, "--") && !strings.Contains(name.id, "..")
	return name, rest[end:], ok
}

// cutRevision reads REVISION[/PATH], where two kinds of revision may keep their slashes.
func cutRevision(text string) (revision, path string) {
	names := strings.SplitN(text, "/", 4)
	if len(names) >= 3 && names[0] == "refs" && (names[1] == "pr" || names[1] == "convert") {
		return strings.Join(names[:3], "/"), strings.Join(names[3:], "")
	}
	revision, path, _ = strings.Cut(text, "/")
	return unescape(revision), path
}

func parseHubName(located string) (name hubName, err error) {
	name, rest, ok := cutRepository(strings.TrimPrefix(located, "hf://"))
	if revised, has := strings.CutPrefix(rest, "@"); has {
		name.revision, rest = cutRevision(revised)
		ok = ok && isRevision(name.revision)
	}
	if !ok {
		return hubName{}, errHubName
	}
	name.path, err = cleanBelow(rest)
	return name, err
}

// isRevision keeps a revision from leading elsewhere in a URL or in the Hugging Face cache.
func isRevision(revision string) bool {
	clean, err := cleanBelow(revision)
	return err == nil && clean == revision && revision != ""
}

// hubNameOf reads an hf:// URL, or that of one of the Hub's pages.
func hubNameOf(typed string) (name hubName, ok bool) {
	if strings.HasPrefix(typed, "hf://") {
		name, err := parseHubName(typed)
		return name, err == nil
	}
	typed = typed[:strings.IndexAny(typed+"?", "?#")]
	for _, site := range []string{hubEndpoint(), defaultEndpoint, "https://www.huggingface.co", "https://hf.co"} {
		if page, onSite := strings.CutPrefix(typed, site+"/"); onSite {
			return parseHubPage(page)
		}
	}
	return hubName{}, false
}

// parseHubPage reads [KIND/]OWNER/NAME[/VERB/REVISION[/PATH]].
func parseHubPage(page string) (name hubName, ok bool) {
	name, rest, ok := cutRepository(page)
	if !ok || rest == "" || rest == "/" {
		return name, ok
	}
	verb, rest, _ := strings.Cut(rest[1:], "/")
	name.revision, rest = cutRevision(rest)
	path, err := cleanBelow(unescape(rest))
	name.path = path
	return name, err == nil && isRevision(name.revision) && slices.Contains([]string{"blob", "resolve", "tree"}, verb)
}

func (n hubName) String() string {
	text := "hf://" + strings.TrimPrefix(n.kind+"/", "models/") + n.id
	if n.revision != "" && n.revision != "main" {
		text += "@" + url.PathEscape(n.revision)
	}
	return strings.TrimSuffix(text+"/"+n.path, "/")
}

func hubEndpoint() string {
	return strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), defaultEndpoint), "/")
}
