package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"trestle/proto/entity"
)

const csvTypeSuffix = "@type"

// csvFile is a CSV, or a workbook's sheet, whose header has been read.
type csvFile struct {
	*schema
	// afterHeader starts a reading.
	afterHeader func() (cellScanner, error)
	newGuesser  func() guesser

	header csvHeader
	keys   keyIndexes
	fields []csvField
	// exported says that the file came from a table, and named is the header's width without empty cells at its end.
	exported bool
	named    int
	// multiline has the columns in which a cell of several lines has been pointed out.
	multiline map[int]bool
	// roundedKey says for each key's column whether a rounded number in it has been pointed out.
	roundedKey [2]bool
}

// csvField is a property's column, with the index of its type's column, or -1.
type csvField struct {
	*column
	at, typeAt int
}

func openCSV(in *input, s *schema) (*csvFile, error) {
	header, err := findHeader(in, s)
	if err != nil {
		return nil, err
	}
	// A spreadsheet that writes decimal commas does not put commas between cells, and an export never writes them.
	s.spelling.likelyPoint = header.separator == ',' || header.separator == '\t' && slices.ContainsFunc(header.names, isTypeColumn)
	afterHeader := func() (cellScanner, error) {
		text, err := in.open()
		if err != nil {
			return nil, err
		}
		scanner := &csvScanner{in: text, separator: header.separator, trim: true, keepQuotes: s.KeepQuotes}
		err = header.skip(scanner)
		scanner.trim = header.padded
		return scanner, err
	}
	return newCSVFile(s, header, afterHeader, func() guesser { return newGuess(s.spelling) })
}

func newCSVFile(s *schema, header csvHeader, afterHeader func() (cellScanner, error), newGuesser func() guesser) (*csvFile, error) {
	f := &csvFile{schema: s, afterHeader: afterHeader, newGuesser: newGuesser, header: header, keys: s.findKeys(header.names), multiline: map[int]bool{}}
	if header.titles > 0 {
		s.note("The header is on line %d, and what is above it is not imported.", header.line)
	}
	if header.padded {
		s.note("Spaces around cells are dropped, since the header has them too.")
	}
	names := slices.Clone(header.names)
	for i, name := range names {
		if name == "" {
			names[i] = fmt.Sprint("Column", i+1)
		} else {
			f.named = i + 1
		}
	}
	s.matchOptionsTo(names)
	if err := f.mapFields(names); err != nil {
		return nil, err
	}
	return f, nil
}

func isTypeColumn(name string) bool {
	_, is := cutSuffixFold(name, csvTypeSuffix)
	return is
}

func (f *csvFile) mapFields(names []string) error {
	refuse := func(i int, format string, args ...any) error {
		return &RowError{f.header.line, names[i], fmt.Errorf(format, args...)}
	}
	typeAt := map[int]int{}
	indexes := make(map[string]int, len(names))
	for i, name := range names {
		if _, repeated := indexes[name]; repeated {
			return refuse(i, "the header has this name twice")
		}
		indexes[name] = i
	}
	for i, name := range names {
		if owner, isType := cutSuffixFold(name, csvTypeSuffix); isType {
			at, exact := indexes[owner]
			if !exact {
				at = findName(names, owner)
			}
			if _, taken := typeAt[at]; at < 0 || taken {
				return refuse(i, "there is no column %q for it to give the types of", owner)
			}
			typeAt[at] = i
		}
	}
	f.exported = f.keys.native && (len(typeAt) > 0 || f.keys.timestamp >= 0)
	sources := map[string]string{}
	for i, name := range names {
		if isTypeColumn(name) || f.isSystem(f.keys, i, name) {
			continue
		}
		field := csvField{column: f.column(name), at: i, typeAt: -1}
		if at, typed := typeAt[i]; typed {
			field.typeAt = at
		}
		field.unnamed = f.header.names[i] == ""
		if field.ignored {
			continue
		}
		if err := field.claim(sources); err != nil {
			return refuse(i, "%w", err)
		}
		f.fields = append(f.fields, field)
	}
	return f.checkOptionsUsed()
}

// guesser decides a column's type from all its cells.
type guesser interface {
	seeCell(line int, kind cellKind, text string)
	decide(c *column, note func(string, ...any)) error
}

// guessTypes reads the whole file, if any column has nothing else to tell its type.
func (f *csvFile) guessTypes(onRow func() error) error {
	var untyped []csvField
	var guesses []guesser
	for _, field := range f.fields {
		if field.typeAt < 0 && field.forced == 0 {
			untyped, guesses = append(untyped, field), append(guesses, f.newGuesser())
		}
	}
	if len(untyped) == 0 {
		return nil
	}
	r, err := f.start()
	for err == nil {
		if err = r.scanRow(); err == nil {
			for i, field := range untyped {
				if text := r.cell(field.at); !f.dropsETag(field.column, text) {
					guesses[i].seeCell(r.line, r.kind(field.at), text)
				}
			}
		}
		if err == nil || isBadRow(err) { // The next reading reports a bad row.
			err = onRow()
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	for i, field := range untyped {
		if err := guesses[i].decide(field.column, f.note); err != nil {
			return err
		}
	}
	return nil
}

// csvReader is one reading of a file.
type csvReader struct {
	*csvFile
	*cellRow
	scanner cellScanner
	// width is that of the first row, which may end in more separators than the header.
	width int
	// stated has the types that each field's rows have given so far.
	stated []statedTypes
}

type statedTypes struct {
	latest  entity.Type
	several bool
}

func (f *csvFile) rows() (rowReader, error) { return f.start() }

func (f *csvFile) start() (*csvReader, error) {
	scanner, err := f.afterHeader()
	if err != nil {
		return nil, err
	}
	return &csvReader{csvFile: f, cellRow: scanner.latest(), scanner: scanner, stated: make([]statedTypes, len(f.fields))}, nil
}

// scanRow moves to the next row that holds anything, and checks its shape.
func (r *csvReader) scanRow() error {
	fault, err := r.scanner.scan()
	for err == nil && (isBlank(r.cells) || r.repeatsHeader()) {
		fault, err = r.scanner.scan()
	}
	switch {
	case errors.Is(err, io.EOF):
		return err
	case errors.Is(err, errAfterQuote):
		return badRow(r.line, r.nameOf(fault), err)
	case err != nil:
		return &RowError{r.line, r.nameOf(fault), err}
	case r.isOtherHeader():
		// Skipping it would put the values below it under the wrong names.
		return &RowError{r.line, "", fmt.Errorf("this is a header with other columns than that of line %d: import each part as a file of its own", r.header.line)}
	case r.marked:
		r.note("A byte-order mark at the start of a row is dropped.")
	}
	columns := len(r.header.names)
	if r.width == 0 {
		r.width = len(r.cells)
	}
	if len(r.cells) < r.named || len(r.cells) > columns && (len(r.cells) != r.width || !isBlank(r.cells[columns:])) {
		return badRow(r.line, r.nameOf(min(len(r.cells), columns)), fmt.Errorf("the row has %d cells, but the header has %d", len(r.cells), columns))
	}
	for i, cell := range r.cells {
		if !utf8.ValidString(cell) {
			return badRow(r.line, r.nameOf(i), errEncoding)
		}
	}
	return r.checkLineBreaks()
}

func (r *csvReader) nameOf(at int) string {
	if at < len(r.header.names) && r.header.names[at] != "" {
		return r.header.names[at]
	}
	return fmt.Sprint("Column", at+1)
}

func (r *csvReader) cell(at int) string {
	if at < 0 || at >= len(r.cells) {
		return ""
	}
	if r.exported && !r.KeepApostrophes {
		if original, wasGuarded := unguard(r.cells[at]); wasGuarded {
			r.note("The apostrophe that keeps a cell from being a formula is taken off; --keep-apostrophes leaves it.")
			return original
		}
	}
	return r.cells[at]
}

func (r *csvReader) read(into *row) error {
	if err := r.scanRow(); err != nil {
		return err
	}
	into.reset(r.line)
	// Every type is noted before any fault ends the row, since later rows may rely on it.
	var fault error
	fromTable := r.cell(r.keys.timestamp) != ""
	for i, field := range r.fields {
		fromTable = fromTable || r.cell(field.typeAt) != ""
		if err := r.readField(into, field, &r.stated[i]); err != nil && fault == nil {
			fault = badRow(r.line, field.header, err)
		}
	}
	return cmp.Or(r.readKeys(into, fromTable && r.exported), fault)
}

// readKeys refuses an empty key and notes a padded one, unless the row came from a table.
// A row of totals that someone added to an export does not count as from a table.
func (r *csvReader) readKeys(into *row, fromTable bool) error {
	for i, at := range r.keys.at {
		if at < 0 {
			into.setKey(i, "", *r.Partition)
			continue
		}
		column, key := r.nameOf(at), r.cell(at)
		if err := r.kind(at).check(key); err != nil {
			return badRow(r.line, column, err)
		}
		// An export is no exception, since a spreadsheet may have opened and saved it.
		if !r.roundedKey[i] && (isRoundedNumber(key) || r.kind(at) == numberCell && mayBeRounded(key)) {
			r.roundedKey[i] = true
			r.note(roundedNote, column, key, r.line)
		}
		switch into.setKey(i, column, key); {
		case fromTable:
		case key == "" && !r.AllowEmptyKeys:
			return badRow(r.line, column, errors.New("the key is empty: give --allow-empty-keys if that is meant"))
		case key != strings.TrimSpace(key):
			r.note("Some keys in %q start or end with a space, which is kept.", column)
		}
	}
	return nil
}

func isRoundedNumber(text string) bool {
	if !strings.Contains(text, "E+") {
		return false
	}
	n, ok := readNumber(strings.Replace(text, ",", ".", 1), '.')
	return ok && n.looksRounded()
}

// readField takes an empty cell for a missing property, unless a type beside it says that it is an empty value.
func (r *csvReader) readField(into *row, field csvField, stated *statedTypes) error {
	text, typeName := r.cell(field.at), strings.TrimSpace(r.cell(field.typeAt))
	if text == "" && typeName == "" {
		return nil
	}
	kind, spelling := r.kind(field.at), field.spelling
	if kind == numberCell {
		spelling.decimal = '.'
	}
	if field.forced != entity.TypeString || kind == uncomputedCell {
		if err := kind.check(text); err != nil {
			return err
		}
	}
	if field.typeAt < 0 && field.forced != entity.TypeString {
		if err := checkNotLost(field.header, text); err != nil || r.dropsETag(field.column, text) {
			return err
		}
	}
	typ := kind.typeOf(text, field.guessed)
	switch {
	case field.forced != 0:
		typ = field.forced
	case typeName != "":
		var err error
		if typ, err = ParseType(typeName); err != nil {
			return err
		}
		stated.latest, stated.several = typ, stated.several || stated.latest != 0 && stated.latest != typ
	case field.typeAt >= 0 && (stated.latest == 0 || stated.several):
		return fmt.Errorf("%.40q has no type beside it, and the rows above do not give one: give --type %q", text, field.header+"=TYPE")
	case field.typeAt >= 0:
		typ = stated.latest
	}
	if typ != entity.TypeString && typ != entity.TypeBinary && strings.TrimSpace(text) == "" {
		return nil
	}
	return into.add(field.column, typ, text, spelling)
}
