package transfer

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// headerWithin is how many rows are searched for the header.
const headerWithin = 50

// separatorLine is how Excel is told the separator.
var separatorLine = regexp.MustCompile(`(?i)^"?sep=([^"\r\n])"?[ ,;\t]*[\r\n]`)

// csvHeader is the first row that names the key columns.
type csvHeader struct {
	separator byte
	names     []string
	// row counts from 0, and titles is how many rows before it hold anything.
	row, line, titles int
	padded, hasKeys   bool
}

// better prefers a row with the keys, then the earlier, then the wider. Without keys, width alone tells a header from a title.
func (h csvHeader) better(than csvHeader) bool {
	switch {
	case h.hasKeys != than.hasKeys:
		return h.hasKeys
	case h.hasKeys && h.line != than.line:
		return h.line < than.line
	default:
		return len(h.names) > len(than.names)
	}
}

func findHeader(in *input, s *schema) (csvHeader, error) {
	text, err := in.open()
	if err != nil {
		return csvHeader{}, err
	}
	start, err := text.Peek(256)
	if err != nil && !errors.Is(err, io.EOF) {
		return csvHeader{}, err
	}
	separators, declared := []byte(",;\t|"), separatorLine.FindSubmatch(start)
	if s.Separator != 0 {
		separators = []byte{s.Separator}
	} else if declared != nil {
		separators = []byte{declared[1][0]}
	}
	var best csvHeader
	var unreadable error
	for _, separator := range separators {
		if text, err = in.open(); err != nil {
			return best, err
		}
		h, err := searchRows(&csvScanner{in: text, separator: separator, trim: true, keepQuotes: s.KeepQuotes}, s, declared != nil)
		if h.separator = separator; h.better(best) {
			best = h
		}
		if unreadable == nil {
			unreadable = err
		}
	}
	if !best.hasKeys && unreadable != nil {
		return best, unreadable
	}
	return best, best.check(s)
}

// check says why the best row is no header.
func (h csvHeader) check(s *schema) error {
	switch header := strings.Join(h.names, ", "); {
	case len(h.names) == 0:
		return errEmpty
	case !utf8.ValidString(header) || strings.Contains(header, "\x00"):
		return &RowError{h.line, "", errEncoding}
	case !h.hasKeys:
		return fmt.Errorf("%w; line %d has the columns %.400q", s.findKeys(h.names).missing(s), h.line, header)
	}
	return nil
}

// skip moves a new reading past the header.
func (h csvHeader) skip(scanner cellScanner) error {
	for range h.row + 1 {
		if _, err := scanner.scan(); err != nil && !errors.Is(err, errAfterQuote) {
			return err
		}
	}
	return nil
}

// searchRows returns the first row with the keys, or else the widest.
func searchRows(scanner cellScanner, s *schema, skipFirst bool) (best csvHeader, err error) {
	titles, latest := 0, scanner.latest()
	for row := range headerWithin {
		if _, err := scanner.scan(); errors.Is(err, io.EOF) {
			break
		} else if err != nil && !errors.Is(err, errAfterQuote) {
			return best, &RowError{latest.line, "", err}
		}
		if isBlank(latest.cells) || row == 0 && skipFirst {
			continue
		}
		h := csvHeader{names: slices.Clone(latest.cells), row: row, line: latest.line, titles: titles, padded: latest.trimmed}
		for i, name := range h.names {
			h.names[i] = strings.TrimSpace(name)
		}
		if h.hasKeys = s.findKeys(h.names).missing(s) == nil; h.hasKeys {
			return h, nil
		} else if h.better(best) {
			best = h
		}
		titles++
	}
	return best, nil
}

func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
