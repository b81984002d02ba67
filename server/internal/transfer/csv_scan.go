package transfer

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// cellRow is a row of a CSV or of a workbook's sheet.
type cellRow struct {
	// The row began on line, and the next begins after linesRead.
	line, linesRead int
	cells           []string
	// kinds is nil for a CSV.
	kinds []cellKind
	// trimmed says that spaces were dropped, and marked that the row began with a byte-order mark, as where files have been joined.
	trimmed, marked bool
}

func (r *cellRow) latest() *cellRow { return r }

func (r *cellRow) kind(at int) cellKind {
	if at >= len(r.kinds) {
		return 0
	}
	return r.kinds[at]
}

// cellScanner is one reading of such rows. Each scan changes the latest.
type cellScanner interface {
	scan() (fault int, err error)
	latest() *cellRow
}

// csvScanner splits text into rows of cells. Package encoding/csv would change a quoted CRLF, and has no limits.
type csvScanner struct {
	cellRow
	in        *bufio.Reader
	separator byte
	// trim drops spaces outside quotes, and keepQuotes takes no cell to be quoted.
	trim, keepQuotes bool

	text []byte
	ends []int
	size int
}

var errAfterQuote = errors.New(`text follows a closing quote: write a quote within a quoted cell as "", or give --keep-quotes if no cell is quoted`)

// scan reads the next row into cells, or returns io.EOF. It can go on after errAfterQuote, which concerns the cell at fault.
func (s *csvScanner) scan() (fault int, err error) {
	s.line, s.text, s.ends, s.size, s.trimmed = s.linesRead+1, s.text[:0], s.ends[:0], 0, false
	ahead, _ := s.in.Peek(len(byteOrderMark)) // The next read meets any error again.
	if s.marked = string(ahead) == byteOrderMark; s.marked {
		_, _ = s.in.Discard(len(byteOrderMark)) // It has been peeked at.
	}
	if _, err := s.in.Peek(1); err != nil {
		return 0, err
	}
	var misquoted error
	for more := true; more; {
		if more, err = s.scanCell(); errors.Is(err, errAfterQuote) {
			fault, misquoted = len(s.ends), err
		} else if err != nil {
			return len(s.ends), err
		}
		if s.ends = append(s.ends, len(s.text)); len(s.ends) > maxColumns {
			return len(s.ends), fmt.Errorf("the row has more than %d cells", maxColumns)
		}
	}
	row, start := string(s.text), 0
	s.cells = s.cells[:0]
	for _, end := range s.ends {
		s.cells, start = append(s.cells, row[start:end]), end
	}
	return fault, misquoted
}

func (s *csvScanner) scanCell() (more bool, err error) {
	c, err := s.next()
	for ; s.trim && c == ' ' && err == nil; c, err = s.next() {
		s.trimmed = true
	}
	opened, quoted := len(s.text), c == '"' && err == nil && !s.keepQuotes
	if quoted {
		if err := s.scanQuoted(); err != nil {
			return false, err
		}
		c, err = s.next()
	}
	start := len(s.text)
	for ; err == nil && c != s.separator && c != '\n' && c != '\r'; c, err = s.next() {
		s.text = append(s.text, c)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	if more = err == nil && c == s.separator; !more {
		s.linesRead++
		if c == '\r' && s.nextIs('\n') {
			_, _ = s.in.Discard(1) // It has been peeked at.
		}
	}
	bare := bytes.TrimRight(s.text[start:], " ")
	if quoted && len(bare) > 0 {
		return more, s.restoreQuotes(opened, start)
	}
	if end := start + len(bare); end < len(s.text) && (quoted || s.trim) {
		s.text, s.trimmed = s.text[:end], true
	}
	return more, nil
}

// restoreQuotes takes a cell such as `"Pro" stand` as it is written, since most writers of tabs or bars quote nothing.
// The cell starts at opened, and what followed its closing quote at closed.
func (s *csvScanner) restoreQuotes(opened, closed int) error {
	within := string(s.text[opened:closed])
	if s.separator != '\t' && s.separator != '|' || strings.ContainsAny(within, "\r\n"+string(s.separator)) {
		return errAfterQuote
	}
	s.text = slices.Replace(s.text, opened, closed, []byte(`"`+strings.ReplaceAll(within, `"`, `""`)+`"`)...)
	return nil
}

func (s *csvScanner) scanQuoted() error {
	for {
		c, err := s.next()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("a quote is opened and never closed: close it, or give --keep-quotes if no cell is quoted")
		case errors.Is(err, errRowTooLong):
			return fmt.Errorf("%w, or a quote is never closed", err)
		case err != nil:
			return err
		case c == '"' && !s.nextIs('"'):
			return nil
		case c == '"':
			_, _ = s.in.Discard(1) // It has been peeked at.
		case c == '\n' || c == '\r' && !s.nextIs('\n'):
			s.linesRead++
		}
		s.text = append(s.text, c)
	}
}

func (s *csvScanner) next() (byte, error) {
	if s.size++; s.size > maxRowBytes {
		return 0, errRowTooLong
	}
	return s.in.ReadByte()
}

func (s *csvScanner) nextIs(c byte) bool {
	ahead, _ := s.in.Peek(1) // The next read meets any error again.
	return len(ahead) == 1 && ahead[0] == c
}
