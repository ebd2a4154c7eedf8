// Package tokenfile parses the files that hold a vocabulary as JSON: tokenizer.json and vocab.json.
// It takes any kind of tokenizer, and leaves it to its callers to judge what they find.
package tokenfile

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"modelfs/formats/blob"
	"modelfs/internal/text"
)

// maxSettings bounds the members of tokenizer.json and of its model. Real ones have ten each.
const maxSettings = 1 << 10

// A File is what one of them holds.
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

// ReadTokenizer parses a tokenizer.json.
func ReadTokenizer(file blob.Blob) (*File, error) { return parse(file, (*parser).tokenizer) }

// ReadIDs parses an object of ids by token, such as vocab.json.
func ReadIDs(file blob.Blob) (*File, error) { return parse(file, (*parser).idsByToken) }

type parser struct {
	scanner
	*File
}

func parse(file blob.Blob, whole func(*parser) error) (*File, error) {
	p := &parser{File: new(File)}
	err := blob.Borrow(func(in *blob.Loans) (err error) {
		p.json = in.InPlace(file, 0, int(file.Size()))
		if p.json == nil {
			p.json, err = blob.ReadAll(file)
		}
		if err != nil {
			return err
		}
		if p.peek() != '{' { // there may be a byte order mark
			p.json, p.at = text.FromEditor(p.json), 0
		}
		if err := whole(p); err != nil {
			return err
		}
		if p.peek(); p.at < len(p.json) {
			return errors.New("more follows the end of the JSON")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p.File, nil
}

func (p *parser) tokenizer() error {
	return p.eachMember(func(name string) error {
		if name != "model" {
			return p.setting(&p.Settings, name)
		}
		return p.eachMember(func(name string) error {
			switch {
			case name == "merges":
				p.Merges.Grow(p.Len(), len(p.tokens.text)+p.Len()) // most tokens have one
				return p.each('[', ']', p.merge)
			case name == "vocab" && p.peek() == '[':
				return p.each('[', ']', p.scoredToken)
			case name == "vocab":
				return p.idsByToken()
			}
			return p.setting(&p.Model, name)
		})
	})
}

func (p *parser) setting(settings *[]Setting, name string) error {
	if len(*settings) == maxSettings {
		return fmt.Errorf("there are more settings than the limit of %d", maxSettings)
	}
	value, err := p.value()
	*settings = append(*settings, Setting{name, bytes.Clone(value)})
	return err
}

// token reads the text of one, and the mark that follows it.
func (p *parser) token(mark byte) (err error) {
	p.tokens.text, err = p.appendString(p.tokens.text)
	if err == nil {
		err = p.tokens.endItem()
	}
	if err != nil {
		return err
	}
	return p.expect(mark)
}

func (p *parser) idsByToken() error {
	return p.each('{', '}', func() error {
		if err := p.token(':'); err != nil {
			return err
		}
		id, err := p.id()
		if id >= MaxTokens {
			return fmt.Errorf("the id of token %.100q is not below the limit of %d", p.tokens.At(p.Len()), MaxTokens)
		}
		p.ids = append(p.ids, int32(id))
		return err
	})
}

// scoredToken reads Unigram's ["token", score].
func (p *parser) scoredToken() error {
	if err := p.expect('['); err != nil {
		return err
	}
	if err := p.token(','); err != nil {
		return err
	}
	p.peek()
	rest := p.json[p.at:]
	number := rest[:len(rest)-len(bytes.TrimLeft(rest, "0123456789+-.eE"))]
	score, err := strconv.ParseFloat(string(number), 64)
	if err != nil {
		return p.unexpected("a score")
	}
	p.at += len(number)
	p.ids, p.Scores = append(p.ids, int32(p.Len())), append(p.Scores, score)
	return p.expect(']')
}

// merge reads "a b", or ["a", "b"] as it is written since tokenizers 0.20.
func (p *parser) merge() (err error) {
	merges := &p.Merges
	isPair := p.take('[')
	merges.text, err = p.appendString(merges.text)
	if err == nil && isPair {
		err = p.expect(',')
	}
	if err == nil && isPair {
		merges.text, err = p.appendString(append(merges.text, ' '))
	}
	if err == nil && isPair {
		err = p.expect(']')
	}
	if err != nil {
		return err
	}
	return merges.endItem()
}
