package transfer

import (
	"bufio"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// maxSheetCells bounds the rows that hold anything, times the widest of them.
const maxSheetCells = 100_000_000

// cellEnd follows each cell's kind and text in a temporary file. UTF-8 never has it.
const cellEnd = "\xff"

// sheet is the rows of a workbook's sheet that hold anything. XML is slow to read, so they are kept in a temporary file.
type sheet struct {
	rows  *scratch
	width int
}

// openXLSX reads a sheet's rows as it does a CSV's, so that titles, headers and options mean the same in both.
func openXLSX(in *input, s *schema, onRow func() error) (*csvFile, error) {
	whole, err := in.whole()
	if err != nil {
		return nil, err
	}
	if in.converted, err = newScratch(s.TempDir); err != nil {
		return nil, err
	}
	cells := &sheet{rows: in.converted}
	if err := cells.load(whole, s, onRow); err != nil {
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

// load takes the cells' values from the library, and their marks from the XML. The library's rows come without types, and
// end silently at malformed XML. Its other calls hold a sheet in ten times its size, and far more if a row has a distant cell.
func (sh *sheet) load(file *io.SectionReader, s *schema, onRow func() error) (err error) {
	defer recoverDamage("an .xlsx workbook", &err)
	book, err := openWorkbook(file)
	if err != nil {
		return err
	}
	name, err := chooseSheet(book, s)
	if err != nil {
		return err
	}
	content, err := sheetXML(book, name)
	if err != nil {
		return err
	}
	rows, err := book.Rows(name)
	if err != nil {
		return damagedWorkbook(err)
	}
	converter, marks := newCellConverter(book, s), markScanner{decoder: xml.NewDecoder(bytes.NewReader(content))}
	var row record
	for line, count := 0, 0; ; {
		if more, err := marks.scan(); err != nil {
			return damagedWorkbook(err)
		} else if !more {
			return nil
		}
		if len(marks.cells) == 0 {
			continue
		}
		if count, sh.width = count+1, max(sh.width, len(marks.cells)); count*sh.width > maxSheetCells {
			return fmt.Errorf("the sheet is %d columns wide, and has more than the limit of 100 million cells", sh.width)
		}
		var values []string
		for ; line < marks.line && err == nil; line++ {
			rows.Next()
			values, err = rows.Columns(excelize.Options{RawCellValue: true})
		}
		if err != nil {
			return damagedWorkbook(err)
		}
		row.text, row.numbers[0] = converter.appendRow(row.text[:0], marks.cells, values), line
		switch {
		case len(row.text) > maxRowBytes:
			return &RowError{line, "", errRowTooLong}
		case sh.rows.size > maxWorkbookBytes:
			return errLargeWorkbook
		}
		if err := errors.Join(sh.rows.put(row), onRow()); err != nil {
			return err
		}
	}
}

// cellMark is what a sheet says of a cell besides its value.
type cellMark struct {
	typ                  string
	style                int
	hasFormula, hasValue bool
}

// markScanner reads a sheet's XML row by row.
type markScanner struct {
	decoder *xml.Decoder
	// cells ends with the latest row's last cell that holds anything.
	line  int
	cells []cellMark
}

// scan reports false at the end of the sheet's rows.
func (s *markScanner) scan() (more bool, err error) {
	s.cells = s.cells[:0]
	var cell cellMark
	for column := 0; err == nil; {
		var token xml.Token
		switch token, err = s.decoder.Token(); element := token.(type) {
		case xml.StartElement:
			switch element.Name.Local {
			case "row":
				err = s.startRow(attribute(element, "r"))
			case "c":
				cell = cellMark{typ: attribute(element, "t"), style: amount(attribute(element, "s"))}
				column, err = nextColumn(column, attribute(element, "r"))
			case "f":
				cell.hasFormula = true
			case "v", "is":
				cell.hasValue = true
			}
		case xml.EndElement:
			switch name := element.Name.Local; {
			case name == "row" || name == "sheetData":
				return name == "row", nil
			case name == "c" && (cell.hasFormula || cell.hasValue):
				s.cells = append(append(s.cells, make([]cellMark, column-1-len(s.cells))...), cell)
			}
		}
	}
	return false, err
}

func (s *markScanner) startRow(number string) (err error) {
	before := s.line
	if s.line++; number != "" {
		s.line, err = strconv.Atoi(number)
	}
	if err != nil || s.line <= before || s.line > excelize.TotalRows {
		return fmt.Errorf("row %.20q follows row %d", number, before)
	}
	return nil
}

// nextColumn counts from 1. A cell with no name follows the one before.
func nextColumn(before int, name string) (column int, err error) {
	if column = before + 1; name != "" {
		column, err = excelize.ColumnNameToNumber(strings.TrimRight(name, "0123456789"))
	}
	if err != nil || column <= before || column > maxColumns {
		return 0, fmt.Errorf("the cell %.20q is out of place", name)
	}
	return column, nil
}

func attribute(element xml.StartElement, name string) string {
	if i := slices.IndexFunc(element.Attr, func(a xml.Attr) bool { return a.Name.Local == name }); i >= 0 {
		return element.Attr[i].Value
	}
	return ""
}

// sheetScanner is one reading of a sheet. Every row is as wide as the widest.
type sheetScanner struct {
	cellRow
	in  *bufio.Reader
	row record
}

func (sh *sheet) scanner() (*sheetScanner, error) {
	written, err := sh.rows.since(0)
	return &sheetScanner{in: bufio.NewReaderSize(written, bufferBytes), cellRow: cellRow{cells: make([]string, sh.width), kinds: make([]cellKind, sh.width)}}, err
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
	return 0, nil
}
