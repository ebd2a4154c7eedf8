//go:build linux || darwin

package remote

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"modelfs/internal/parallel"
)

// web is the service of http and https. A folder is a URL that ends in a slash, or redirects to that.
type web struct{}

// usualNames are all that is seen in a folder, since HTTP cannot list one.
const usualNames = `
	model.safetensors model.safetensors.index.json pytorch_model.bin pytorch_model.bin.index.json
	adapter_model.safetensors adapter_config.json config.json generation_config.json
	tokenizer.json tokenizer.model tokenizer_config.json special_tokens_map.json added_tokens.json
	vocab.json vocab.txt merges.txt spiece.model chat_template.jinja chat_template.json
	preprocessor_config.json processor_config.json modules.json sentence_bert_config.json
`

var started = time.Now()

// templatesFolder has files of any names that belong to a model.
const templatesFolder = "/additional_chat_templates"

func (w web) stat(located string) (*Node, error) { return statOrForbid(located, w.ask) }

func (web) ask(located string) (*Node, error) {
	u, err := reveal(located)
	if err != nil {
		return nil, err
	}
	private := u.User != nil || u.RawQuery != ""
	if u.Path == "/" || strings.HasSuffix(strings.TrimSuffix(located, "."), "/") {
		return webFolder(private), nil
	}
	c := client{timeout: defaultTimeout, origin: u}
	if user := u.User; user != nil {
		c.authorize = func(request *http.Request) error {
			password, _ := user.Password()
			request.SetBasicAuth(user.Username(), password)
			return nil
		}
	}
	return object{client: c, url: u, name: unsigned(*u), private: private, refusal: webRefusal}.stat()
}

func webFolder(private bool) *Node {
	return &Node{IsDir: true, Modified: started, Version: "folder", Private: private}
}

// unsigned leaves out of a URL what changes each time it is signed, and the password.
func unsigned(u url.URL) string {
	query, err := url.ParseQuery(u.RawQuery)
	if err == nil {
		maps.DeleteFunc(query, func(key string, _ []string) bool {
			return strings.HasPrefix(key, "X-Amz-") || strings.HasPrefix(key, "X-Goog-") ||
				slices.Contains([]string{"Expires", "Signature", "Policy", "Key-Pair-Id", "AWSAccessKeyId"}, key)
		})
		u.RawQuery = query.Encode()
	}
	return u.Redacted()
}

func webRefusal(answer *http.Response) error {
	status := "the server answers " + statusOf(answer)
	switch answer.StatusCode {
	case http.StatusNotFound, http.StatusGone:
		return absence("no such file: " + status)
	case http.StatusUnauthorized:
		status += "; give a valid user and password, as in https://USER:PASSWORD@HOST/"
	case http.StatusForbidden:
		status += ": the file is absent or private, or the link has expired; get a new link"
		return forbidden{errors.New(status)}
	}
	return errors.New(status)
}

// checkNoTemplates returns an absence if there is no such folder.
func (w web) checkNoTemplates(located string) error {
	_, err := w.stat(located)
	switch {
	case err == nil:
		return errors.New("HTTP cannot list a folder, so the templates in it would be lost; download the model")
	case errors.As(err, new(forbidden)):
		return absence(err.Error())
	}
	return err
}

func (w web) list(located string) ([]Entry, error) {
	if strings.HasSuffix(located, templatesFolder) {
		return nil, w.checkNoTemplates(located)
	}
	names := strings.Fields(usualNames)
	entries := make([]Entry, len(names))
	err := parallel.Each(len(names), len(names), func(i int) error {
		_, err := w.stat(located + "/" + names[i])
		if err == nil || errors.As(err, new(denied)) {
			entries[i] = Entry{Name: names[i], Guessed: true}
			return nil
		}
		// Under a signed URL, the weights' names are refused like all others.
		if errors.Is(err, fs.ErrNotExist) || errors.As(err, new(forbidden)) {
			return nil
		}
		return fmt.Errorf("%s: %w", names[i], err)
	})
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == "" })
	if err == nil && len(entries) == 0 {
		err = absence("HTTP cannot list a folder, and none of the usual names is there; name the model's file")
	}
	return sortEntries(entries), err
}
