package transfer

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
	"github.com/xuri/nfp"
)

// cellKind is the type of a workbook's cell. A CSV's cells have none.
type cellKind byte

const (
	textCell cellKind = iota + 1
	numberCell
	booleanCell
	dateCell
	// errorCell has a spreadsheet's error, such as #N/A, and uncomputedCell a formula with no stored value.
	errorCell
	uncomputedCell
)

// numberFormat is what a cell's style says of the number in it. A workbook has no other sign of a date.
type numberFormat struct {
	// elapsed is a clock that goes past 24 hours.
	date, clock, elapsed bool
	// code is a format such as 00000 or 000-00-0000, which shows a number with its leading zeros.
	code string
}

// cellConverter turns a cell into text that its kind's type reads exactly.
type cellConverter struct {
	book    *excelize.File
	schema  *schema
	formats map[int]numberFormat
	// codes has the workbook's own formats, by their numbers.
	codes map[int]string
	// from1904 is the date system, and stale says that the workbook asks to be computed again when it is opened.
	from1904, stale bool
}

func newCellConverter(book *excelize.File, s *schema) *cellConverter {
	properties, computing := book.WorkBook.WorkbookPr, book.WorkBook.CalcPr
	codes := map[int]string{}
	if book.Styles != nil && book.Styles.NumFmts != nil {
		for _, format := range book.Styles.NumFmts.NumFmt {
			codes[format.NumFmtID] = format.FormatCode
		}
	}
	return &cellConverter{
		book: book, schema: s, formats: map[int]numberFormat{}, codes: codes,
		from1904: properties != nil && properties.Date1904, stale: computing != nil && computing.FullCalcOnLoad,
	}
}

func (c *cellConverter) appendRow(dst []byte, cells []storedCell) []byte {
	for _, cell := range cells {
		kind, text := c.convert(cell)
		dst = append(append(append(dst, byte(kind)), text...), cellEnd...)
	}
	return dst
}

func (c *cellConverter) convert(cell storedCell) (cellKind, string) {
	value := cell.value
	// A library that computes nothing stores no value, or else a 0 and the wish to be computed again.
	if cell.hasFormula && (value == "" && (cell.typ != "str" || !cell.hasValue) || value == "0" && c.stale && (cell.typ == "" || cell.typ == "n")) {
		return uncomputedCell, "="
	}
	if cell.hasFormula && c.stale {
		c.schema.note("The workbook's formulas may not have been computed: to be sure of their values, open and save it in a spreadsheet.")
	}
	switch cell.typ {
	case "b":
		return booleanCell, strconv.FormatBool(value == "1" || value == "true")
	case "e":
		return errorCell, value
	case "d":
		if strings.Contains(value, "-") { // Otherwise it is a time of day or a duration.
			return dateCell, value
		}
	case "", "n":
		if number, err := strconv.ParseFloat(strings.TrimSpace(value), 64); err == nil {
			return c.convertNumber(number, value, c.formatOf(cell.style))
		}
	}
	return textCell, value
}

// exactDigitsBelow is where a spreadsheet's 15 digits end.
const exactDigitsBelow = 1e15

func (c *cellConverter) convertNumber(number float64, stored string, format numberFormat) (cellKind, string) {
	integer, err := strconv.ParseInt(stored, 10, 64)
	// Some programs store a whole number as 501.0 or 1.2345678E7.
	if err != nil && number == math.Trunc(number) && math.Abs(number) < exactDigitsBelow {
		integer, err = int64(number), nil
	}
	switch size := math.Abs(number); {
	case format.date || format.clock:
		return c.convertSerial(number, format)
	case err == nil && integer >= 0 && format.code != "":
		return textCell, fillCode(format.code, strconv.FormatInt(integer, 10))
	case err == nil:
		return numberCell, strconv.FormatInt(integer, 10)
	case size >= exactDigitsBelow || size < 1/exactDigitsBelow && size != 0:
		return numberCell, strconv.FormatFloat(number, 'E', -1, 64)
	default:
		return numberCell, strconv.FormatFloat(number, 'f', -1, 64)
	}
}

// fillCode puts digits in place of a code's zeros, from the right. Any that are left go before it.
func fillCode(code, digits string) string {
	filled := []byte(code)
	for i := len(filled) - 1; i >= 0 && digits != ""; i-- {
		if filled[i] == '0' {
			filled[i], digits = digits[len(digits)-1], digits[:len(digits)-1]
		}
	}
	return digits + string(filled)
}

const (
	// leapDay1900 is the serial of 29 February 1900, which only Excel has.
	leapDay1900 = 60
	// lastSerial is past the year 9999 in both date systems.
	lastSerial = 3_000_000
)

// convertSerial reads a count of days, to a spreadsheet's millisecond. The library's own call rounds to a second.
func (c *cellConverter) convertSerial(days float64, format numberFormat) (cellKind, string) {
	epoch := time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC)
	millis := int64(math.Round(days * secondsPerDay * 1000))
	switch {
	case !(math.Abs(days) < lastSerial):
		return errorCell, "########"
	case format.elapsed, !format.date && days < leapDay1900, 0 < days && days < 1 && !c.from1904:
		return textCell, clockText(millis, time.Millisecond)
	case c.from1904:
		epoch = time.Date(1904, 1, 1, 0, 0, 0, 0, time.UTC)
	case days >= 1 && days < leapDay1900:
		epoch = epoch.AddDate(0, 0, 1)
	case days == 0: // It is what a formula makes of an empty cell.
		return errorCell, "1900-01-00"
	case math.Floor(days) == leapDay1900:
		return errorCell, "1900-02-29"
	}
	t := time.UnixMilli(epoch.UnixMilli() + millis).UTC()
	if millis%(secondsPerDay*1000) == 0 {
		return dateCell, t.Format(time.DateOnly)
	}
	return dateCell, t.Format(time.RFC3339Nano)
}

func (c *cellConverter) formatOf(style int) numberFormat {
	format, known := c.formats[style]
	if known {
		return format
	}
	format = c.readFormat(style)
	c.formats[style] = format
	return format
}

// readFormat puts a workbook's own formats first. The library's GetStyle ignores those that have a built-in one's number, as SheetJS's do.
func (c *cellConverter) readFormat(style int) numberFormat {
	styles := c.book.Styles
	if styles == nil || styles.CellXfs == nil || style < 0 || style >= len(styles.CellXfs.Xf) || styles.CellXfs.Xf[style].NumFmtID == nil {
		return numberFormat{}
	}
	id := *styles.CellXfs.Xf[style].NumFmtID
	if code, isOwn := c.codes[id]; isOwn {
		return customFormat(code)
	}
	return builtInFormat(id)
}

// builtInFormat follows ECMA-376, 18.8.30. The numbers from 27 are the East Asian formats, and those from 71 the Thai.
func builtInFormat(id int) numberFormat {
	within := func(first, last int) bool { return first <= id && id <= last }
	return numberFormat{
		date:    within(14, 17) || id == 22 || within(27, 31) || within(34, 36) || within(50, 58) || within(71, 74) || id == 77 || id == 81,
		clock:   within(18, 21) || within(32, 33) || within(45, 47) || within(75, 76) || within(78, 80),
		elapsed: id == 46 || id == 79,
	}
}

// codeFormat matches zeros with hyphens or spaces among them, which may be escaped or quoted.
var codeFormat = regexp.MustCompile(`^(0[-0 \\"]*0)(;@)?$`)

func customFormat(code string) (format numberFormat) {
	if match := codeFormat.FindStringSubmatch(code); match != nil {
		return numberFormat{code: strings.NewReplacer(`\`, "", `"`, "").Replace(match[1])}
	}
	parser := nfp.NumberFormatParser()
	var letters string
	for _, section := range parser.Parse(code) {
		for _, token := range section.Items {
			switch token.TType {
			case nfp.TokenTypeElapsedDateTimes:
				return numberFormat{clock: true, elapsed: true}
			case nfp.TokenTypeDateTimes:
				letters += strings.ToLower(token.TValue)
			case nfp.TokenTypeZeroPlaceHolder, nfp.TokenTypeHashPlaceHolder, nfp.TokenTypeDigitalPlaceHolder:
				// A time has digits only for a fraction of a second, so the letters of 0.00 EUR are a unit's.
				if !strings.HasSuffix(letters, "s") {
					return numberFormat{}
				}
			}
		}
	}
	// An m is minutes beside hours or seconds, and otherwise a month.
	format.clock = strings.ContainsAny(letters, "hs")
	format.date = strings.ContainsAny(letters, "ydeb") || strings.Contains(letters, "m") && !format.clock
	return format
}
