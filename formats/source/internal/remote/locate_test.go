//go:build linux || darwin

package remote

import (
	"regexp"
	"strings"
	"testing"
)

var spellings = map[string]string{
	"hf://o/n":                          "hf://o/n",
	"hf://models/o/n@main/a//b.gguf":    "hf://o/n/a/b.gguf",
	"hf://datasets/o/n@refs/pr/3/a@b":   "hf://datasets/o/n@refs%2Fpr%2F3/a@b",
	"hf://o/n@my%2Fbranch/":             "hf://o/n@my%2Fbranch",
	"https://huggingface.co/o/n":        "hf://o/n",
	"https://hf.co/o/n/tree/v1/sub":     "hf://o/n@v1/sub",
	"http://hub.test/at/o/n/tree/main":  "hf://o/n",
	"https://huggingface.co.test/o/n":   "https://huggingface.co.test/o/n",
	"http://host/a%20b%2Fc%25.gguf#end": "http://host/a b%2Fc%25.gguf",
	"https://me:secret@host/m.gguf":     "https://HIDDEN@host/m.gguf",
	"https://host/m.gguf?sig=secret":    "https://HIDDEN@host/m.gguf",
	"https://me:se/c#r?t@host/m.gguf":   "https://HIDDEN@host/m.gguf",
	"s3://KEY:se/cret@bucket/m.gguf":    "s3://HIDDEN@bucket/m.gguf",
	"hf://me:secret@o/n":                "hf://HIDDEN@o/n",
	"http://host:80/a@b":                "http://host:80/a@b",
	"http://host:x/%40":                 "http://host:x/%40",
	"s3://bucket/a%20b?c":               "s3://bucket/a%20b?c",

	"https://huggingface.co/o/n/resolve/main/a%20b.gguf?download=true": "hf://o/n/a b.gguf",
	"https://huggingface.co/o/n/blob/refs%2Fpr%2F1/m.gguf":             "hf://o/n@refs%2Fpr%2F1/m.gguf",
}

func TestLocate(t *testing.T) {
	t.Setenv("HF_ENDPOINT", "http://hub.test/at/")
	handle := regexp.MustCompile(hiddenPrefix + `\w{8}`)
	for typed, want := range spellings {
		if got := handle.ReplaceAllString(Locate(typed), "HIDDEN"); got != want {
			t.Errorf("%s is %s, want %s", typed, got, want)
		}
	}
	if Locate("http://host/get?id=1") == Locate("http://host/get?id=2") {
		t.Error("two files have one name")
	}
}

func TestRequestsKeepTheirSpellingAndTheirPlace(t *testing.T) {
	const typed = "https://me:p%40ss@host/d/a%2Bb%7E.gguf?z=1&a=%2F"
	folder := strings.TrimSuffix(Locate(typed), "a+b~.gguf")
	for located, want := range map[string]string{
		Locate(typed):                typed,
		folder + "x?y#z 1%":          "https://me:p%40ss@host/d/x%3Fy%23z%201%25?z=1&a=%2F",
		folder + "%2e%2e/x":          "",
		folder + "%/%2e%2e/%2e%2e/x": "",
		folder + "a%2F..%2F..":       "",
		"https://hidden-x@host/":     "",

		strings.Replace(folder, "@host", "@other", 1): "",
	} {
		u, err := reveal(located)
		if (err != nil) != (want == "") || err == nil && u.String() != want {
			t.Errorf("%s gives %v, %v; want %q", located, u, err, want)
		}
	}
}

func TestBadHubNamesAreRefused(t *testing.T) {
	for name := range strings.FieldsSeq("gpt2 o/ o/n@ o/a--b ../n o/n@.. o/n@a%2F.. o/n/../x buckets/o/n") {
		if got, err := parseHubName("hf://" + name); err == nil {
			t.Errorf("%s is taken for %v", name, got)
		}
	}
}

func FuzzLocate(f *testing.F) {
	for typed := range spellings {
		f.Add(typed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		if !regexp.MustCompile(`^(hf|s3|https?)://`).MatchString(typed) {
			return
		}
		located := Locate(typed)
		if _, isPage := hubNameOf(located); Locate(located) != located && (!isPage || typed[1] == 'f') {
			t.Errorf("%q is %q, and then %q", typed, located, Locate(located))
		}
		if strings.HasPrefix(located, "http") {
			_, _ = reveal(located)
			if strings.Contains(located, "?") {
				t.Errorf("%q has kept its query", located)
			}
		}
	})
}
