package transfer

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"trestle/proto/entity"
)

// pandasIndex is the column in which pandas saves row numbers that have no name.
const pandasIndex = "__index_level_0__"

// freeParquetRows is more than freeRows, since Parquet holds a run of consecutive keys in a few bytes.
const freeParquetRows = 100_000_000

// parquetFile is a file whose footer has been read.
type parquetFile struct {
	*schema
	file *parquet.File
	// exported says that Trestle wrote the file.
	exported bool
	// leaves has the columns that are read, with nil for the index. A source refers to them by their places here.
	leaves     []*parquet.Column
	index      *rangeIndex
	arrowTypes map[string]arrowType
	// keys has nil for the PartitionKey if an option gives it.
	keys   [2]*parquetSource
	fields []parquetField
}

// parquetSource is a column of the file, with the columns of its details.
type parquetSource struct {
	name string
	// stated is the type in the column's name, or 0.
	stated entity.Type
	// column is nil for the index.
	column  *parquet.Column
	details [len(detailSuffixes)]*parquet.Column

	// These are set if the column is read. detailAt has -1 for a detail that it lacks.
	decode   valueDecoder
	at       int
	detailAt [len(detailSuffixes)]int
}

type parquetField struct {
	*column
	source *parquetSource
	// at is the source's, and is here so that passing a null touches nothing else.
	at int
}

func openParquet(ctx context.Context, in *input, s *schema) (_ *parquetFile, err error) {
	whole, err := in.whole()
	if err != nil {
		return nil, err
	}
	if err := checkFooter(whole); err != nil {
		return nil, err
	}
	defer recoverDamage("Parquet", &err)
	file, err := parquet.OpenFile(whole, whole.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	switch {
	case err != nil:
		return nil, damagedParquet(err)
	case len(file.Root().Columns()) > maxColumns:
		return nil, fmt.Errorf("the file has more than %d columns", maxColumns)
	case file.NumRows() > freeParquetRows+maxRowsPerByte*whole.Size():
		return nil, errTooManyRows
	}
	f := &parquetFile{schema: s, file: file, exported: file.Metadata().CreatedBy == parquetCreator, index: rangeIndexOf(file), arrowTypes: arrowTypesOf(file)}
	if err := f.mapFields(); err != nil {
		return nil, err
	}
	return f, checkPages(ctx, whole, file.Metadata(), f.leaves)
}

func checkFooter(file *io.SectionReader) error {
	var end [8]byte
	_, _ = file.ReadAt(end[:], file.Size()-8) // What cannot be read is no footer.
	switch magic := string(end[4:]); {
	case magic == "PARE":
		return errors.New("the file is encrypted: write it again without")
	case magic != "PAR1":
		return damagedParquet(errors.New("it has no footer"))
	case binary.LittleEndian.Uint32(end[:]) > maxFooterBytes:
		return errors.New("the file's footer is over the limit of 256 MiB")
	}
	length := int64(binary.LittleEndian.Uint32(end[:]))
	if err := checkThrift(bufio.NewReader(io.NewSectionReader(file, max(0, file.Size()-8-length), length))); err != nil {
		return damagedParquet(err)
	}
	return nil
}

// sources returns the file's columns, but for those that hold another's details.
func (f *parquetFile) sources() (sources []*parquetSource) {
	columns := f.file.Root().Columns()
	byName := make(map[string]*parquet.Column, len(columns))
	for _, column := range columns {
		byName[column.Name()] = column
	}
	taken := map[*parquet.Column]bool{}
	for _, column := range columns {
		source := &parquetSource{column: column}
		source.name, source.stated = cutType(column.Name())
		for d, suffix := range detailSuffixes {
			if beside := byName[column.Name()+suffix]; beside != nil && isDetailOf(column, beside, detail(d)) {
				source.details[d], taken[beside] = beside, true
			}
		}
		sources = append(sources, source)
	}
	if f.index != nil {
		sources = append(sources, &parquetSource{name: f.index.Name})
	}
	return slices.DeleteFunc(sources, func(source *parquetSource) bool { return taken[source.column] })
}

// isDetailOf goes by the columns' types, so that no column with a like name is dropped unread.
func isDetailOf(owner, beside *parquet.Column, d detail) bool {
	if !owner.Leaf() || !beside.Leaf() || beside.Repeated() {
		return false
	}
	if kind := beside.Type().Kind(); kind != parquet.Int32 && kind != parquet.Int64 && kind != parquet.Double {
		return false
	}
	if d == scaleDetail {
		return strings.HasPrefix(owner.Type().String(), "DECIMAL")
	}
	return strings.HasPrefix(owner.Type().String(), "TIMESTAMP") || owner.Type().Kind() == parquet.Int96
}

func (f *parquetFile) mapFields() error {
	sources := f.sources()
	names := make([]string, len(sources))
	for i, source := range sources {
		names[i] = source.name
	}
	keys := f.findKeys(names)
	if err := keys.missing(f.schema); err != nil {
		return fmt.Errorf("%w; the file has the columns %.400q", err, strings.Join(names, ", "))
	}
	f.matchOptionsTo(names)
	var elements []*format.SchemaElement
	for i := range f.file.Metadata().Schema {
		if element := &f.file.Metadata().Schema[i]; element.Type.Valid && element.NumChildren.V == 0 {
			elements = append(elements, element)
		}
	}
	for i, at := range keys.at {
		if at < 0 {
			continue
		}
		if f.keys[i] = sources[at]; f.use(sources[at], elements) != nil {
			return fmt.Errorf("column %.80q: a key must be text or a number", names[at])
		}
	}
	headers := map[string]string{}
	for i, source := range sources {
		if f.isSystem(keys, i, source.name) {
			continue
		}
		c := f.column(source.name)
		if c.ignored {
			continue
		}
		if c.header == pandasIndex && f.Rename[c.header] == "" && !f.exported {
			f.note("The row numbers of pandas, %q, are not kept.", pandasIndex)
			continue
		}
		if err := c.claim(headers); err != nil {
			return fmt.Errorf("column %.80q: %w", c.header, err)
		}
		if err := f.use(source, elements); err != nil {
			return fmt.Errorf("column %.80q: %w: leave it out with --ignore %q", c.header, err, c.header)
		}
		f.fields = append(f.fields, parquetField{c, source, source.at})
	}
	return f.checkOptionsUsed()
}

// use has a source read. elements describes each of the file's leaves.
func (f *parquetFile) use(source *parquetSource, elements []*format.SchemaElement) (err error) {
	if source.decode != nil {
		return nil
	}
	if source.decode, err = f.decoderFor(source, elements); err != nil {
		return err
	}
	read := func(column *parquet.Column) int {
		f.leaves = append(f.leaves, column)
		return len(f.leaves) - 1
	}
	source.at = read(source.column)
	for d, column := range source.details {
		if source.detailAt[d] = -1; column != nil {
			source.detailAt[d] = read(column)
		}
	}
	return nil
}

func (f *parquetFile) decoderFor(source *parquetSource, elements []*format.SchemaElement) (valueDecoder, error) {
	column := source.column
	if column == nil {
		return physicalDecoder(parquet.Int64, false), nil
	}
	if !column.Leaf() || column.Repeated() {
		return nil, errors.New("entities are flat, but this is a list, a map or a struct")
	}
	switch meant := f.arrowTypes[column.Name()]; {
	case f.Types[source.name].IsWhole(): // The stored count is wanted.
	case meant.refused != nil:
		return nil, meant.refused
	case meant.unit != 0 && column.Type().Kind() == parquet.Int64:
		return clockDecoder(meant.unit), nil
	}
	return decoderOf(column.Type(), elements[column.Index()], source.details[offsetDetail] != nil)
}

// parquetReader is one reading of a file. A row's line is its number.
type parquetReader struct {
	*parquetFile
	groups []parquet.RowGroup
	// left is how many rows the present group still has.
	left int64
	line int
	// tooLongAt is the latest line with a value beyond the limit of a row.
	tooLongAt int
	// These correspond to leaves. A value stands until the line that is due.
	cursors []cursor
	values  []parquet.Value
	due     []int

	beside details
}

func (f *parquetFile) rows() (rowReader, error) {
	n := len(f.leaves)
	return &parquetReader{parquetFile: f, groups: f.file.RowGroups(), cursors: make([]cursor, n), values: make([]parquet.Value, n), due: make([]int, n)}, nil
}

func (r *parquetReader) read(into *row) (err error) {
	defer recoverDamage("Parquet", &err)
	if err := r.advance(); err != nil {
		return err
	}
	// Every row may refer to one huge value in a dictionary, so it is not even copied.
	if r.tooLongAt == r.line {
		return badRow(r.line, "", errRowTooLong)
	}
	into.reset(r.line)
	for i, source := range r.keys {
		if source == nil {
			into.setKey(i, "", *r.Partition)
			continue
		}
		key, err := r.readKey(source)
		if err != nil {
			return badRow(r.line, source.name, err)
		}
		into.setKey(i, source.name, key)
	}
	for _, field := range r.fields {
		if r.values[field.at].IsNull() {
			continue
		}
		if err := r.readField(into, field); err != nil {
			return badRow(r.line, field.header, err)
		}
	}
	return nil
}

// advance moves every column to the next row.
func (r *parquetReader) advance() error {
	for r.left == 0 {
		if len(r.groups) == 0 {
			return io.EOF
		}
		chunks := r.groups[0].ColumnChunks()
		for i, leaf := range r.leaves {
			if leaf != nil {
				r.cursors[i].start(chunks[leaf.Index()])
			}
		}
		r.left, r.groups = r.groups[0].NumRows(), r.groups[1:]
	}
	r.left, r.line = r.left-1, r.line+1
	for i, due := range r.due {
		if due > r.line {
			continue
		}
		if r.leaves[i] == nil {
			r.values[i] = parquet.Int64Value(r.index.Start + int64(r.line-1)*r.index.Step)
			continue
		}
		value, rows, err := r.cursors[i].next()
		if err != nil {
			return err
		}
		if kind := value.Kind(); (kind == parquet.ByteArray || kind == parquet.FixedLenByteArray) && len(value.ByteArray()) > maxRowBytes {
			r.tooLongAt = r.line
		}
		r.values[i], r.due[i] = value, r.line+rows
	}
	return nil
}

func (r *parquetReader) decode(source *parquetSource) (value entity.Value, refusedBy entity.Type) {
	r.beside = details{}
	for d, at := range source.detailAt {
		if at >= 0 {
			r.beside[d] = r.values[at]
		}
	}
	return source.decode(r.values[source.at], &r.beside)
}

// exactBelow is where a float starts to skip integers.
var exactBelow = map[entity.Type]float64{entity.TypeSingle: 1 << 24, entity.TypeDouble: 1 << 53}

func (r *parquetReader) readKey(source *parquetSource) (string, error) {
	var value entity.Value
	null := r.values[source.at].IsNull()
	if !null {
		value, _ = r.decode(source)
	}
	isFloat := !null && value.Type().IsFloat()
	if null || isFloat && math.IsNaN(value.Float()) {
		if r.AllowEmptyKeys {
			return "", nil
		}
		return "", errors.New("the key is null: give --allow-empty-keys to make it empty")
	}
	if isFloat && math.Abs(value.Float()) >= exactBelow[value.Type()] {
		return "", fmt.Errorf("the key %s is a float, which may have lost its last digits: write the column as text or integers", value.AppendTo(nil))
	}
	return textFor(entity.TypeDecimal, value) // A float then has no exponent.
}

func (r *parquetReader) readField(into *row, field parquetField) error {
	value, refusedBy := r.decode(field.source)
	natural := cmp.Or(refusedBy, value.Type())
	switch typ := cmp.Or(field.forced, field.source.stated, natural); {
	case typ != natural:
		text, err := textFor(typ, value)
		if err != nil {
			return err
		}
		spelling := field.spelling
		if natural != entity.TypeString {
			spelling.decimal = '.'
		}
		return into.add(field.column, typ, text, spelling)
	case refusedBy != 0:
		return refusal(value, refusedBy, field.header)
	case typ == entity.TypeString && !utf8.ValidString(value.Text()):
		return errNotUTF8
	case typ == entity.TypeString && !r.exported && r.dropsETag(field.column, value.Text()):
		return nil
	case typ.Extended() && !r.exported && field.forced == 0 && field.counts == nil:
		r.note("%q has the type %s, which Azure lacks: --type gives it another.", field.header, typ.Name())
	}
	into.put(field.column, value)
	return nil
}
