package transfer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxSheetCells bounds the rows that hold anything, times the widest of them.
const maxSheetCells = 100_000_000

// cellEnd follows each cell's kind and text in a temporary file. UTF-8 never has it.
const cellEnd = "\xff"

// sheet is the rows of a workbook's sheet that hold anything. XML is slow to read, so they are kept in a temporary file.
type sheet struct {
	rows  *scratch
	width int
	// merged is in the order of its first rows.
	merged []mergedRows
}

// openXLSX reads a sheet's rows as it does a CSV's, so that titles, headers and options mean the same in both.
func openXLSX(ctx context.Context, in *input, s *schema, onRow func() error) (*csvFile, error) {
	whole, err := in.whole()
	if err != nil {
		return nil, err
	}
	if in.converted, err = newScratch(s.TempDir); err != nil {
		return nil, err
	}
	cells := &sheet{rows: in.converted}
	if err := cells.load(ctx, whole, s, onRow); err != nil {
		return nil, err
	}
	scanner, err := cells.scanner()
	if err != nil {
		return nil, err
	}
	header, err := searchRows(scanner, s, false)
	if err == nil {
		err = header.check(s)
	}
	if err != nil {
		return nil, err
	}
	// Nothing tells how the numbers in its text cells are written.
	s.spelling.likelyPoint = false
	afterHeader := func() (cellScanner, error) {
		scanner, err := cells.scanner()
		if err != nil {
			return nil, err
		}
		return scanner, header.skip(scanner)
	}
	return newCSVFile(s, header, afterHeader, func() guesser { return newCellGuess(s.spelling) })
}

func (sh *sheet) load(ctx context.Context, file *io.SectionReader, s *schema, onRow func() error) (err error) {
	defer recoverDamage("an .xlsx workbook", &err)
	book, err := openWorkbook(ctx, file)
	if err != nil {
		return err
	}
	chosen, err := book.chooseSheet(s)
	if err != nil {
		return err
	}
	rows, err := book.rowsOf(chosen)
	if err != nil {
		return err
	}
	converter := newCellConverter(book.outline, s)
	var row record
	for count := 1; ; count++ {
		if err := rows.next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if sh.width = max(sh.width, len(rows.cells)); count*sh.width > maxSheetCells {
			return fmt.Errorf("the sheet is %d columns wide, and has more than the limit of 100 million cells", sh.width)
		}
		if sh.rows.size > maxWorkbookBytes {
			return errLargeWorkbook
		}
		row.text, row.numbers[0] = converter.appendRow(row.text[:0], rows.cells), rows.line
		if err := errors.Join(sh.rows.put(row), onRow()); err != nil {
			return err
		}
	}
	sh.merged = slices.DeleteFunc(rows.merged, func(m mergedRows) bool { return m.column >= sh.width })
	slices.SortFunc(sh.merged, func(a, b mergedRows) int { return cmp.Compare(a.first, b.first) })
	if len(sh.merged) > 0 {
		s.note("A cell that is merged over several rows gives its value to each of them.")
	}
	return nil
}

// sheetScanner is one reading of a sheet. Every row is as wide as the widest.
type sheetScanner struct {
	cellRow
	in  *bufio.Reader
	row record
	// ahead has the merged cells that have not begun, and begun the latest of each column.
	ahead []mergedRows
	begun []mergedValue
}

type mergedValue struct {
	text string
	kind cellKind
	last int
}

func (sh *sheet) scanner() (*sheetScanner, error) {
	written, err := sh.rows.since(0)
	s := &sheetScanner{in: bufio.NewReaderSize(written, bufferBytes), cellRow: cellRow{cells: make([]string, sh.width), kinds: make([]cellKind, sh.width)}}
	if s.ahead = sh.merged; len(sh.merged) > 0 {
		s.begun = make([]mergedValue, sh.width)
	}
	return s, err
}

func (s *sheetScanner) scan() (fault int, err error) {
	if err := s.row.read(s.in); err != nil {
		return 0, err
	}
	s.line, s.linesRead = s.row.numbers[0], s.row.numbers[0]
	clear(s.cells)
	clear(s.kinds)
	for i, rest := 0, string(s.row.text); rest != ""; i++ {
		s.kinds[i] = cellKind(rest[0])
		s.cells[i], rest, _ = strings.Cut(rest[1:], cellEnd)
	}
	s.spreadMerged()
	return 0, nil
}

// spreadMerged repeats a merged cell's value, which only its first row stores, in those that have any other.
func (s *sheetScanner) spreadMerged() {
	for ; len(s.ahead) > 0 && s.ahead[0].first <= s.line; s.ahead = s.ahead[1:] {
		if m := s.ahead[0]; m.first == s.line {
			s.begun[m.column] = mergedValue{strings.Clone(s.cells[m.column]), s.kinds[m.column], m.last}
		}
	}
	if isBlank(s.cells) {
		return
	}
	for i, m := range s.begun {
		if s.line <= m.last && s.cells[i] == "" {
			s.cells[i], s.kinds[i] = m.text, m.kind
		}
	}
}
