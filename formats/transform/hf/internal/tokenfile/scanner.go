package tokenfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// A scanner walks the long lists of a vocabulary, several times as fast as a general decoder.
// It leaves every other value, and escapes, to jsontext.
type scanner struct {
	json []byte
	at   int
}

// peek passes over white space, and returns the next byte or 0.
func (s *scanner) peek() byte {
	for s.at < len(s.json) {
		switch next := s.json[s.at]; {
		case next > ' ':
			return next
		case next == ' ' && s.at+8 <= len(s.json): // indentation is half of a file
			s.at += bits.TrailingZeros64(binary.LittleEndian.Uint64(s.json[s.at:])^0x2020202020202020) / 8
		case next == '\n' || next == ' ' || next == '\r' || next == '\t':
			s.at++
		default:
			return next
		}
	}
	return 0
}

func (s *scanner) unexpected(wanted string) error {
	if s.at >= len(s.json) {
		return io.ErrUnexpectedEOF
	}
	return fmt.Errorf("byte %d starts %.20q, where %s belongs", s.at, s.json[s.at:min(s.at+80, len(s.json))], wanted)
}

// take passes over the next byte if it is this one.
func (s *scanner) take(mark byte) bool {
	if s.peek() != mark {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(mark byte) error {
	if s.take(mark) {
		return nil
	}
	return s.unexpected(string(mark))
}

// each has read take every element or member between two brackets.
func (s *scanner) each(opening, closing byte, read func() error) error {
	if err := s.expect(opening); err != nil || s.take(closing) {
		return err
	}
	for {
		if err := read(); err != nil {
			return err
		}
		if !s.take(',') {
			return s.expect(closing)
		}
	}
}

// eachMember has read take the value of every member of an object.
func (s *scanner) eachMember(read func(name string) error) error {
	return s.each('{', '}', func() error {
		name, err := s.appendString(nil)
		if err == nil {
			err = s.expect(':')
		}
		if err != nil {
			return err
		}
		return read(string(name))
	})
}

// appendString appends the text of the next value.
func (s *scanner) appendString(dst []byte) ([]byte, error) {
	if s.peek() != '"' {
		return dst, s.unexpected("a string")
	}
	json, start, isPlain := s.json, s.at, true
	var all byte
	end := start + 1
	for ; end < len(json) && json[end] != '"'; end++ {
		all |= json[end]
		if json[end] < ' ' {
			isPlain = false
		} else if json[end] == '\\' {
			isPlain = false
			end++
		}
	}
	if end >= len(json) {
		return dst, io.ErrUnexpectedEOF
	}
	s.at = end + 1
	if text := json[start+1 : end]; isPlain && (all < utf8.RuneSelf || utf8.Valid(text)) {
		return append(dst, text...), nil
	}
	dst, err := jsontext.AppendUnquote(dst, json[start:s.at])
	if err != nil {
		return dst, fmt.Errorf("the string at byte %d: %w", start, err)
	}
	return dst, nil
}

// id reads a whole number. One that is not below [MaxTokens] may be cut short.
func (s *scanner) id() (id int, _ error) {
	first, start := s.peek(), s.at
	for ; s.at < len(s.json) && s.json[s.at]-'0' <= 9 && id < 100*MaxTokens; s.at++ {
		id = 10*id + int(s.json[s.at]-'0')
	}
	if s.at == start || first == '0' && s.at > start+1 {
		s.at = start
		return 0, s.unexpected("an id")
	}
	return id, nil
}

// value returns the next value in place.
func (s *scanner) value() (jsontext.Value, error) {
	if s.peek() == 0 {
		return nil, s.unexpected("a value")
	}
	start := s.at
	// The decoder reads a buffer in place. Python takes the last of two equal names.
	value, err := jsontext.NewDecoder(bytes.NewBuffer(s.json[start:]), jsontext.AllowDuplicateNames(true)).ReadValue()
	if err != nil {
		return nil, fmt.Errorf("the value at byte %d: %w", start, err)
	}
	s.at += len(value)
	return value, nil
}
