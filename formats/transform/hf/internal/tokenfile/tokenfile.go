// Package tokenfile parses the files that hold a vocabulary as JSON: tokenizer.json and vocab.json.
// It takes any kind of tokenizer, and leaves it to its callers to judge what they find.
package tokenfile

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"modelfs/formats/blob"
	"modelfs/internal/text"
)

// maxSettings bounds the members of tokenizer.json and of its model. Real ones have ten each.
const maxSettings = 1 << 10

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
		if p.peek() != 0 || p.at < len(p.json) {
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
	seen := map[string]bool{}
	return p.eachMember(func(name string) error {
		if name != "model" {
			return p.setting(&p.Settings, name)
		}
		return p.eachMember(func(name string) error {
			isRepeated := seen[name]
			seen[name] = true
			switch {
			case isRepeated:
				return fmt.Errorf("the model has %.100q twice", name)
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
	const usualTokenBytes = 12
	most := min(bytes.Count(p.json[p.at:], []byte(":")), MaxTokens)
	p.tokens.Grow(most, most*usualTokenBytes)
	p.ids = make([]int32, 0, most)
	return p.each('{', '}', func() error {
		if err := p.token(':'); err != nil {
			return err
		}
		id, err := p.id()
		if err != nil {
			return err
		}
		return p.addID(id)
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
