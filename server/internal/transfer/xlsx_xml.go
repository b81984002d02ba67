package transfer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/xuri/excelize/v2"
	"golang.org/x/net/html/charset"
)

// maxXMLDepth is far beyond any that a spreadsheet writes.
const maxXMLDepth = 64

func newXMLDecoder(from io.Reader) *xml.Decoder {
	decoder := xml.NewDecoder(from)
	decoder.CharsetReader = charset.NewReaderLabel
	return decoder
}

// partReader reads the XML of a sheet or of the shared strings, in bounded memory.
type partReader struct {
	ctx     context.Context
	decoder *xml.Decoder
	// room is what the present token may still take.
	room  io.LimitedReader
	depth int

	// text gathers a cell's or a string's value. A phonetic guide to it is no part of that.
	text             []byte
	inText, phonetic bool
}

func (b *book) read(part string) (*partReader, error) {
	content, err := b.open(part, maxWorkbookBytes)
	r := &partReader{ctx: b.ctx, room: io.LimitedReader{R: content}}
	r.decoder = newXMLDecoder(bufio.NewReader(&r.room))
	return r, err
}

// token returns io.EOF only at the end of a whole part.
func (r *partReader) token() (xml.Token, error) {
	r.room.N = maxRowBytes
	token, err := r.decoder.Token()
	switch token := token.(type) {
	case xml.StartElement:
		name := token.Name.Local
		r.depth, r.phonetic = r.depth+1, r.phonetic || name == "rPh"
		r.inText = (name == "t" || name == "v") && !r.phonetic
	case xml.EndElement:
		r.depth, r.phonetic, r.inText = r.depth-1, r.phonetic && token.Name.Local != "rPh", false
	case xml.CharData:
		if r.inText {
			r.text = append(r.text, token...)
		}
	}
	switch {
	case r.room.N == 0 || len(r.text) > maxRowBytes:
		return nil, errors.New("a cell is longer than the limit of 4 MiB")
	case r.depth > maxXMLDepth:
		return nil, damagedWorkbook(errors.New("its XML is nested too deeply"))
	case err != nil && !errors.Is(err, io.EOF):
		return nil, damagedWorkbook(err)
	}
	return token, cmp.Or(err, r.ctx.Err())
}

// escapes matches UTF-16 code units, as a workbook writes those that XML cannot hold.
var escapes = regexp.MustCompile(`(_x[0-9A-Fa-f]{4}_)+`)

// takeText returns the text that has been gathered, and starts anew.
func (r *partReader) takeText() string {
	text := string(r.text)
	if r.text = r.text[:0]; !strings.Contains(text, "_x") {
		return text
	}
	return escapes.ReplaceAllStringFunc(text, func(run string) string {
		var units []uint16
		for ; run != ""; run = run[len("_x0000_"):] {
			unit, _ := strconv.ParseUint(run[2:6], 16, 16) // The pattern has checked it.
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	})
}

// sharedStrings holds the text that cells refer to by number. Each ends where the next starts.
type sharedStrings struct {
	text   strings.Builder
	starts []uint32
}

func (b *book) readStrings(part string) error {
	r, err := b.read(part)
	s := &b.strings
	s.starts = []uint32{0}
	for err == nil {
		var token xml.Token
		token, err = r.token()
		if end, is := token.(xml.EndElement); is && end.Name.Local == "si" {
			s.text.WriteString(r.takeText())
			s.starts = append(s.starts, uint32(s.text.Len()))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (s *sharedStrings) find(number string) (string, error) {
	i, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || i < 0 || i >= len(s.starts)-1 {
		return "", damagedWorkbook(fmt.Errorf("a cell has the shared string %.20q, which is missing", number))
	}
	return s.text.String()[s.starts[i]:s.starts[i+1]], nil
}

// storedCell is a cell as its sheet has it.
type storedCell struct {
	typ, value           string
	style                int
	hasFormula, hasValue bool
}

// rowsReader reads a sheet's XML row by row.
type rowsReader struct {
	*partReader
	strings *sharedStrings
	// cells ends with the latest row's last cell that holds anything.
	line  int
	cells []storedCell
	// merged is known only at the end.
	merged []mergedRows
}

func (b *book) rowsOf(sheet listedSheet) (*rowsReader, error) {
	r, err := b.read(sheet.part)
	return &rowsReader{partReader: r, strings: &b.strings}, err
}

// next moves to the next row that holds anything, or returns io.EOF.
func (r *rowsReader) next() (err error) {
	r.cells = r.cells[:0]
	var cell storedCell
	for column, size := 0, 0; err == nil; {
		var token xml.Token
		switch token, err = r.token(); element := token.(type) {
		case xml.StartElement:
			switch element.Name.Local {
			case "row":
				r.cells, column = r.cells[:0], 0
				err = r.startRow(attribute(element, "r"))
			case "c":
				cell = storedCell{typ: attribute(element, "t"), style: amount(attribute(element, "s"))}
				column, err = nextColumn(column, attribute(element, "r"))
			case "f":
				cell.hasFormula = true
			case "v", "is":
				cell.hasValue, r.text = true, r.text[:0]
			case "mergeCell":
				err = r.addMerged(attribute(element, "ref"))
			}
		case xml.EndElement:
			switch name := element.Name.Local; {
			case name == "row" && len(r.cells) > 0:
				return nil
			case name == "c" && (cell.hasFormula || cell.hasValue) && column > len(r.cells):
				if cell.value = r.takeText(); cell.typ == "s" && cell.value != "" {
					cell.value, err = r.strings.find(cell.value)
				}
				if size += len(cell.value); size > maxRowBytes {
					return &RowError{r.line, "", errRowTooLong}
				}
				r.cells = append(append(r.cells, make([]storedCell, column-1-len(r.cells))...), cell)
			}
		}
	}
	return err
}

func (r *rowsReader) startRow(number string) (err error) {
	before := r.line
	if r.line++; number != "" {
		r.line, err = strconv.Atoi(number)
	}
	if err != nil || r.line <= before || r.line > excelize.TotalRows {
		return damagedWorkbook(fmt.Errorf("row %.20q follows row %d", number, before))
	}
	return nil
}

// mergedRows is a cell that reaches over several rows. Its column, the first of those it covers, counts from 0.
type mergedRows struct{ column, first, last int }

func (r *rowsReader) addMerged(area string) error {
	from, to, _ := strings.Cut(area, ":")
	column, first, fromErr := excelize.CellNameToCoordinates(from)
	_, last, toErr := excelize.CellNameToCoordinates(cmp.Or(to, from))
	if cmp.Or(fromErr, toErr) != nil {
		return damagedWorkbook(fmt.Errorf("the merged cells %.40q are no area", area))
	}
	if last > first {
		r.merged = append(r.merged, mergedRows{column - 1, first, last})
	}
	return nil
}

// nextColumn counts from 1. A cell with no name follows the one before.
func nextColumn(before int, name string) (column int, err error) {
	if column = before + 1; name != "" {
		column, err = excelize.ColumnNameToNumber(strings.TrimRight(name, "0123456789"))
	}
	if err != nil || column <= before || column > maxColumns {
		return 0, damagedWorkbook(fmt.Errorf("the cell %.20q is out of place", name))
	}
	return column, nil
}

func attribute(element xml.StartElement, name string) string {
	if i := slices.IndexFunc(element.Attr, func(a xml.Attr) bool { return a.Name.Local == name }); i >= 0 {
		return element.Attr[i].Value
	}
	return ""
}
