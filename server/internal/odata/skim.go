package odata

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
)

// Skimmer reads JSON for the load generator, which shares its cores with the server and compares every value that it reads.
// Unlike a [Reader], it neither copies nor checks the inside of a string: it finds the end with IndexByte.
// In bench's BenchmarkREST, a page and its handler take about 0.7 ms of CPU this way, and 2 ms with a Reader.
type Skimmer struct {
	rest   []byte
	broken bool
}

// Skim returns a Skimmer at the start of data. What it returns shares memory with data.
func Skim(data []byte) Skimmer { return Skimmer{rest: data} }

// Broken reports whether the input was malformed. From then on, the Skimmer reads nothing.
func (s *Skimmer) Broken() bool { return s.broken }

// Done reports whether all of the input has been read, and was well formed.
func (s *Skimmer) Done() bool { return s.peek() == 0 && !s.broken }

// Members yields each name in an object, with any escapes left in. The caller must then read its value.
func (s *Skimmer) Members(yield func(name []byte) bool) {
	for more := s.open('{', '}'); more; more = s.next('}') {
		name := s.Scalar()
		if !s.require(len(name) > 0 && name[0] == '"' && s.accept(':')) || !yield(name[1:len(name)-1]) {
			return
		}
	}
}

// Elements yields once for each element of an array, which the caller must then read.
func (s *Skimmer) Elements(yield func() bool) {
	for more := s.open('[', ']'); more && yield(); {
		more = s.next(']')
	}
}

// Text reads a scalar. It returns a string without its quotes and escapes, and nil for any other kind.
func (s *Skimmer) Text() []byte {
	switch raw := s.Scalar(); {
	case len(raw) == 0 || raw[0] != '"':
		return nil
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	default:
		text, err := jsontext.AppendUnquote(nil, raw)
		s.require(err == nil)
		return text
	}
}

// Scalar returns a string with its quotes, a number, true, false or null.
func (s *Skimmer) Scalar() (raw []byte) {
	end := 0
	if s.peek() == '"' {
		end = stringEnd(s.rest)
	} else {
		for end < len(s.rest) && s.rest[end] > ' ' && s.rest[end] != ',' && s.rest[end] != '}' {
			end++
		}
	}
	raw, s.rest = s.rest[:end], s.rest[end:]
	s.require(end > 0)
	return raw
}

// stringEnd returns the length of the string that text starts with, or 0 if it never ends.
func stringEnd(text []byte) int {
	for end := 1; ; {
		quote := bytes.IndexByte(text[end:], '"')
		if quote < 0 {
			return 0
		}
		end += quote + 1
		backslashes := 0
		for text[end-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return end
		}
	}
}

// open and next report whether an item of an object or an array follows.
func (s *Skimmer) open(start, end byte) bool { return s.require(s.accept(start)) && !s.accept(end) }

func (s *Skimmer) next(end byte) bool { return !s.accept(end) && s.require(s.accept(',')) }

func (s *Skimmer) require(ok bool) bool {
	if !ok {
		s.rest, s.broken = nil, true
	}
	return ok
}

func (s *Skimmer) accept(c byte) bool {
	found := s.peek() == c
	if found {
		s.rest = s.rest[1:]
	}
	return found
}

// peek skips white space, and returns the next byte, or 0 at the end.
func (s *Skimmer) peek() byte {
	for ; len(s.rest) > 0; s.rest = s.rest[1:] {
		if s.rest[0] > ' ' {
			return s.rest[0]
		}
	}
	return 0
}
