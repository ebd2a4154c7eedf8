package numpy

import (
	"fmt"
	"strconv"
	"strings"
)

// maxNesting bounds the brackets in a header. Each level of a record type takes two.
const maxNesting = 64

// A literal is a piece of Python source: a string, a word or number, or items in brackets.
type literal struct {
	// kind is the opening bracket, isString or isWord.
	kind   byte
	source string
	// The items of a dict are keys and values in turn.
	items []literal
}

const (
	isString = '"'
	isWord   = 'w'
)

// text returns a string's contents, with any escapes as they are, or else the source.
func (l literal) text() string {
	if l.kind == isString {
		return l.source[strings.IndexAny(l.source, `'"`)+1 : len(l.source)-1]
	}
	return l.source
}

// get returns a dict's value, or the zero literal. As in Python, the last of equal keys counts.
func (l literal) get(key string) (value literal) {
	for i := 0; l.kind == '{' && i+1 < len(l.items); i += 2 {
		if l.items[i].text() == key {
			value = l.items[i+1]
		}
	}
	return value
}

// integers reads a tuple of integers, or a single one.
func (l literal) integers() ([]int64, error) {
	items := l.items
	if l.kind != '(' {
		items = []literal{l}
	}
	numbers := make([]int64, len(items))
	for i, item := range items {
		var err error
		// Python 2 marks a long integer with L.
		numbers[i], err = strconv.ParseInt(strings.TrimSuffix(item.source, "L"), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("the dimension %.40q is not a 64-bit integer", item.source)
		}
	}
	return numbers, nil
}

type literalParser struct {
	source string
	at     int
}

func parseLiteral(source string) (literal, error) {
	p := literalParser{source: source}
	l, err := p.value(0)
	if err == nil && p.peek() != 0 {
		err = p.unexpected()
	}
	return l, err
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *literalParser) peek() byte {
	for ; p.at < len(p.source); p.at++ {
		if c := p.source[p.at]; c != ' ' && (c < '\t' || c > '\r') {
			return c
		}
	}
	return 0
}

func (p *literalParser) unexpected() error {
	return fmt.Errorf("unexpected %.20q at character %d", p.source[min(p.at, len(p.source)):], p.at)
}

func (p *literalParser) value(depth int) (l literal, err error) {
	l.kind = p.peek()
	start := p.at
	if i := strings.IndexByte("([{", l.kind); i >= 0 {
		l.items, err = p.items(")]}"[i], depth+1)
	} else {
		l.kind, err = p.atom()
	}
	if err != nil {
		return literal{}, err
	}
	l.source = p.source[start:p.at]
	return l, nil
}

func (p *literalParser) items(closing byte, depth int) (items []literal, err error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("brackets are nested deeper than the limit of %d", maxNesting)
	}
	for p.at++; p.peek() != closing; {
		item, err := p.value(depth)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
		switch isKey := closing == '}' && len(items)%2 == 1; {
		case isKey && p.peek() == ':', !isKey && p.peek() == ',':
			p.at++
		case isKey, p.peek() != closing:
			return nil, p.unexpected()
		}
	}
	p.at++
	return items, nil
}

// atom moves past a word, or a string with its prefix, if any, such as Python 2's u.
func (p *literalParser) atom() (kind byte, err error) {
	length := strings.IndexAny(p.source[p.at:], ",:()[]{}'\" \t\r\n")
	if length < 0 {
		return 0, p.unexpected()
	}
	p.at += length
	quote := p.source[p.at]
	if quote != '\'' && quote != '"' {
		if length == 0 {
			return 0, p.unexpected()
		}
		return isWord, nil
	}
	for p.at++; p.at < len(p.source); p.at++ {
		switch p.source[p.at] {
		case '\\':
			p.at++
		case quote:
			p.at++
			return isString, nil
		}
	}
	return 0, p.unexpected()
}
