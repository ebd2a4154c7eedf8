package tokenfile

import (
	"fmt"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/meta"
)

// A File is a vocabulary as it was saved.
type File struct {
	// Settings are the members of tokenizer.json in their order, but for the model, whose own are in Model.
	Settings, Model []Setting
	// Scores are those of a Unigram's tokens.
	Scores []float64
	// Merges have a space between their parts.
	Merges Texts

	// tokens and ids are in the file's order.
	tokens Texts
	ids    []int32
}

// A Setting is a member that does not grow with the vocabulary.
type Setting struct {
	Name  string
	Value jsontext.Value
}

// Len returns the number of tokens.
func (f *File) Len() int { return len(f.ids) }

// Tokens yields each token after its id, which is below [MaxTokens]. Either may come twice.
func (f *File) Tokens() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		all := string(f.tokens.text)
		for i, id := range f.ids {
			if !yield(int(id), all[f.tokens.start(i):f.tokens.ends[i]]) {
				return
			}
		}
	}
}

// Add puts a token after the others.
func (f *File) Add(id int, token string) error {
	if err := f.tokens.Add(token); err != nil {
		return err
	}
	return f.addID(id)
}

// addID completes the last token.
func (f *File) addID(id int) error {
	if id < 0 || id >= MaxTokens {
		return fmt.Errorf("the id of token %.100q is not below the limit of %d", f.tokens.At(f.Len()), MaxTokens)
	}
	f.ids = append(f.ids, int32(id))
	return nil
}

// ByID returns an array with the last token of each id, and "" for an id that has none.
func (f *File) ByID() meta.Value {
	count := 0
	for _, id := range f.ids {
		count = max(count, int(id)+1)
	}
	list := &byID{tokens: f.tokens, places: make([]int32, count)}
	for i, id := range f.ids {
		list.places[id] = int32(i + 1)
	}
	return meta.LazyArray(meta.String, count, list)
}

type byID struct {
	tokens Texts
	// places count from 1.
	places []int32
}

// Page implements [meta.Pager].
func (l *byID) Page(first, count int) ([]meta.Value, error) {
	page := make([]meta.Value, count)
	for i, place := range l.places[first : first+count] {
		page[i] = meta.Of("")
		if place > 0 {
			page[i] = meta.Of(string(l.tokens.At(int(place - 1))))
		}
	}
	return page, nil
}
