package transfer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
)

var (
	// listOpening starts a list of entities in an object, as az and the REST protocol write one.
	listOpening = regexp.MustCompile(`^\{\s*("(odata\.\w+|nextMarker)"\s*:\s*("[^"]*"|null|\{[^{}]*\})\s*,\s*)*"(items|value)"\s*:\s*\[`)
	nextPage    = regexp.MustCompile(`(?i)"(nextpartitionkey|nextrowkey|odata\.nextLink)"\s*:\s*"`)
)

// listWithin is how many bytes of an object are searched for listOpening.
const listWithin = 8 << 10

// jsonScanner finds the text of each entity, whether they follow one another or are in lists.
// A JSON decoder can do neither of the other things that it does: bound an entity's length, and let az's bare NaN through.
type jsonScanner struct {
	in *bufio.Reader
	// byLine ends an unfinished object with its line, so that the next can be read.
	byLine bool

	// The latest object began on line.
	line, linesRead int
	text            []byte
	// inList is within brackets, and wrapped within the braces around those.
	inList, wrapped bool
	// bare has seen an entity outside any list, and listed the end of a list.
	bare, listed bool
	// partial says that the latest list is a page with more to come.
	partial bool
}

var errLineEnds = errors.New("the line ends before its object does")

// scan reads the next entity's text, or returns io.EOF.
func (s *jsonScanner) scan() error {
	for {
		c, err := s.in.ReadByte()
		s.line = s.linesRead + 1
		switch {
		case errors.Is(err, io.EOF) && s.inList:
			return &RowError{s.line, "", errors.New("the file ends before its list does")}
		case errors.Is(err, io.EOF) && !s.byLine && !s.bare && !s.listed:
			return errEmpty // JSON Lines for no entities is empty, but this is what a failed command leaves.
		case err != nil:
			return err
		case c == '\n' || c == '\r':
			s.countLine(c)
		case c == ' ' || c == '\t' || c == ',':
		case c == '[' && !s.inList:
			s.inList = true
		case c == ']' && s.inList:
			err = s.closeList()
		case c == '{' && !s.inList && !s.bare && s.openList():
		case c == '{':
			s.bare = !s.inList
			return s.scanObject(s.byLine && s.bare && !s.follows("\n") && !s.follows("\r"))
		case c == 0 || c >= 0xfe:
			err = &RowError{s.line, "", errEncoding}
		default:
			_ = s.in.UnreadByte() // It has just been read.
			found, _ := s.in.Peek(20)
			found, _, _ = bytes.Cut(found, []byte("\n"))
			err = &RowError{s.line, "", fmt.Errorf("an entity's JSON object should start here, not %q", found)}
		}
		if err != nil {
			return err
		}
	}
}

func (s *jsonScanner) countLine(c byte) {
	if c == '\n' || !s.follows("\n") {
		s.linesRead++
	}
}

func (s *jsonScanner) follows(text string) bool {
	ahead, _ := s.in.Peek(len(text)) // The next read meets any error again.
	return string(ahead) == text
}

// openList moves past the start of a list, if the brace that was just read begins one.
func (s *jsonScanner) openList() bool {
	_ = s.in.UnreadByte() // It has just been read.
	ahead, _ := s.in.Peek(listWithin)
	opening := listOpening.Find(ahead)
	s.inList, s.wrapped, s.partial = opening != nil, opening != nil, nextPage.Match(opening)
	s.linesRead += bytes.Count(opening, []byte("\n"))
	_, _ = s.in.Discard(max(1, len(opening))) // It has been peeked at.
	return s.inList
}

func (s *jsonScanner) closeList() error {
	wrapped := s.wrapped
	if s.inList, s.wrapped, s.listed = false, false, true; !wrapped {
		return nil
	}
	err := s.scanObject(false)
	s.partial = s.partial || nextPage.Match(s.text)
	return err
}

// scanObject reads to the end of an object whose opening brace has been read.
func (s *jsonScanner) scanObject(endsWithLine bool) error {
	s.text = append(s.text[:0], '{')
	inString, escaped := false, false
	for depth := 1; depth > 0; {
		c, err := s.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF) && endsWithLine:
			return badRow(s.line, "", errLineEnds)
		case errors.Is(err, io.EOF):
			return &RowError{s.line, "", errors.New("the file ends before this object does")}
		case err != nil:
			return err
		case len(s.text) >= maxRowBytes:
			return &RowError{s.line, "", errRowTooLong}
		case c == '\n' || c == '\r':
			if s.countLine(c); endsWithLine {
				return badRow(s.line, "", errLineEnds)
			} else if inString {
				return &RowError{s.linesRead, "", errors.New("the line ends within a string")}
			}
		case escaped:
			escaped = false
		case inString:
			inString, escaped = c != '"', c == '\\'
		case c == '"':
			inString = true
		case c == '{':
			depth++
		case c == '}':
			depth--
		case c == 'N' && s.wrapNonFinite("NaN"), c == 'I' && s.wrapNonFinite("Infinity"):
			continue
		}
		s.text = append(s.text, c)
	}
	return nil
}

// wrapNonFinite puts a bare word, whose first letter has been read, into az's form for a typed value.
func (s *jsonScanner) wrapNonFinite(word string) bool {
	if !s.follows(word[1:]) {
		return false
	}
	_, _ = s.in.Discard(len(word) - 1) // It has been peeked at.
	if unsigned, negative := bytes.CutSuffix(s.text, []byte("-")); negative {
		s.text, word = unsigned, "-"+word
	}
	s.text = fmt.Appendf(s.text, `{"edm_type":"Double","value":%q}`, word)
	return true
}
