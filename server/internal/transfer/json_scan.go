package transfer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"trestle/server/internal/odata"
)

// listWithin is how far into an object its list of entities may start.
const listWithin = 8 << 10

// jsonScanner finds the text of each entity, whether they follow one another or are in lists.
// It counts braces itself because a JSON decoder stops for good at a bad line, has no limit on an entity's length,
// and refuses the bare NaN that az writes.
type jsonScanner struct {
	in *bufio.Reader
	// byLine ends an unfinished object with its line, so that the next can be read.
	byLine bool
	// hasKey reports whether one of these names is a key's.
	hasKey func(names []string) bool

	// The latest object began on line.
	line, linesRead int
	text            []byte
	// wrappedNested says that text has a NaN or an Infinity below its own members, which is no longer as it was written.
	wrappedNested bool
	// inList is set inside a list of entities, and wrapped if that list is a member of an object.
	inList, wrapped bool
	// bare is set after an entity outside any list, and listed after the end of a list.
	bare, listed bool
	// partial says that the latest list is a page with more to come.
	partial bool
}

var (
	errLineEnds     = errors.New("the line ends before its object does")
	errListedEntity = errors.New(`this object begins with a list called "items" or "value", as a page of entities does, but has a key of its own: put another member first if it is an entity, or import the list alone if it is a page`)
)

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
			err = &RowError{s.line, "", fmt.Errorf("a JSON object should start here, not %q", found)}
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
	opening := listOpening(ahead)
	s.inList, s.wrapped, s.partial = opening != nil, opening != nil, hasNextPage(opening)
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
	s.partial = s.partial || hasNextPage(s.text)
	if err == nil && s.hasKey(namesAfterList(s.text)) {
		return &RowError{s.line, "", errListedEntity}
	}
	return err
}

// namesAfterList takes the members after a list, with a brace before them.
func namesAfterList(rest []byte) (names []string) {
	for name := range memberNames(append([]byte("{"), bytes.TrimLeft(rest[1:], ", \t\r\n")...)) {
		names = append(names, name)
	}
	return names
}

// listOpening returns an object up to the bracket of its list of entities, if it is a page from az or REST, or else nil.
func listOpening(object []byte) []byte {
	for name, decoder := range memberNames(object) {
		switch {
		case (name == "items" || name == "value") && decoder.PeekKind() == '[':
			_, _ = decoder.ReadToken() // It has been peeked at.
			return object[:decoder.InputOffset()]
		case name != "nextMarker" && !strings.HasPrefix(name, odata.MetadataPrefix):
			return nil
		}
	}
	return nil
}

// memberNames yields the name of each member, and a decoder that is at its value, as far as the object is well formed.
func memberNames(object []byte) iter.Seq2[string, *jsontext.Decoder] {
	return func(yield func(string, *jsontext.Decoder) bool) {
		decoder := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		for _, err := decoder.ReadToken(); err == nil && decoder.PeekKind() == '"'; err = decoder.SkipValue() {
			if token, err := decoder.ReadToken(); err != nil || !yield(token.String(), decoder) {
				return
			}
		}
	}
}

// hasNextPage reports whether the text around a list has a continuation token. It searches rather than decodes,
// so that a stray character before the token cannot make a part of a table pass for the whole.
func hasNextPage(around []byte) bool {
	text := strings.ToLower(strings.Join(strings.Fields(string(around)), ""))
	return strings.Contains(text, `"nextpartitionkey":"`) || strings.Contains(text, `"nextrowkey":"`) || strings.Contains(text, `"odata.nextlink":"`)
}

// scanObject reads to the end of an object whose opening brace has been read.
func (s *jsonScanner) scanObject(endsWithLine bool) error {
	s.text, s.wrappedNested = append(s.text[:0], '{'), false
	inString, escaped := false, false
	for depth, lists := 1, 0; depth > 0; {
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
		case c == '[':
			lists++
		case c == ']':
			lists--
		case c == 'N' && s.wrapNonFinite("NaN"), c == 'I' && s.wrapNonFinite("Infinity"):
			s.wrappedNested = s.wrappedNested || depth > 1 || lists > 0
			continue
		}
		s.text = append(s.text, c)
	}
	return nil
}

const nonFinitePrefix = `{"edm_type":"Double","value":`

// wrapNonFinite puts a bare word, whose first letter has been read, into az's form for a typed value.
func (s *jsonScanner) wrapNonFinite(word string) bool {
	if !s.follows(word[1:]) {
		return false
	}
	_, _ = s.in.Discard(len(word) - 1) // It has been peeked at.
	if unsigned, negative := bytes.CutSuffix(s.text, []byte("-")); negative {
		s.text, word = unsigned, "-"+word
	}
	s.text = fmt.Appendf(s.text, "%s%q}", nonFinitePrefix, word)
	return true
}
