package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"trestle/client"
	"trestle/proto/entity"
	"trestle/server/internal/sdkvalue"
)

// Options say how to read a file. Only Format is required.
type Options struct {
	Format Format
	// Sheet is the one to read, of a workbook that has several.
	Sheet string
	// Encoding is that of a file with no byte-order mark, if it is not UTF-8.
	Encoding string
	// Separator, Decimal (a point or a comma) and DateOrder are worked out from the file unless they are set.
	Separator, Decimal byte
	DateOrder          DateOrder

	// PartitionKey and RowKey name the key columns, if those are called something else.
	PartitionKey, RowKey string
	// Partition is the PartitionKey of every row, in place of a column.
	Partition *string
	// Types, Rename and Ignore go by the file's names for its columns.
	Types  map[string]entity.Type
	Rename map[string]string
	Ignore []string
	// AllowEmptyKeys takes an empty cell for a key even in a CSV that did not come from a table.
	AllowEmptyKeys bool
	// AllowMultiline takes a quoted cell as it is, even if its lines look like rows.
	AllowMultiline bool
	// AllowPartial takes JSON that ends with a marker for a next page.
	AllowPartial bool
	// KeepApostrophes leaves on the apostrophe that an export puts before a formula.
	KeepApostrophes bool
	// KeepQuotes is for text in which no cell is quoted, so that a quote is a character like any other.
	KeepQuotes bool
	// IgnorePropertyCase says that the table does, so that a row with one name in two cases is bad.
	IgnorePropertyCase bool

	// TempDir is where keys, and input that is not a regular file, are kept. By default it is the system's.
	TempDir string
	Limits  Limits
}

// Import reads a file twice, or three times if it must guess types: first to find all that is wrong with it,
// and only then to write. So a bad file changes nothing, and no more than a row of text is ever held.
type Import struct {
	schema   *schema
	in       *input
	file     interface{ rows() (rowReader, error) }
	runBytes int

	// rows counts the bad ones too.
	rows int
	bad  rowSet
}

// NewImport reads nothing yet. Call Check, then Write or Entities, and then Close.
func NewImport(from io.Reader, o Options) *Import {
	in := &input{from: from, format: o.Format, encoding: o.Encoding, tempDir: o.TempDir, onlyText: o.Limits != Limits{}}
	return &Import{schema: newSchema(o), in: in, runBytes: defaultRunBytes}
}

// Close removes any temporary file.
func (im *Import) Close() {
	im.in.copied.discard()
	im.in.converted.discard()
}

// Progress returns how many rows the present reading has passed. It may be called from any goroutine.
func (im *Import) Progress() int { return int(im.in.rows.Load()) }

// Check reads the whole file. It gives onBad each row that is malformed, breaks a limit or repeats an earlier row's
// keys, and stops if that returns an error. Otherwise such rows are left out of the import.
func (im *Import) Check(ctx context.Context, onBad func(*RowError) error) (Report, error) {
	report, err := im.check(ctx, onBad)
	if err != nil && ctx.Err() == nil && im.in.unpacking != nil {
		err = cmp.Or(im.in.unpacking.damage(), err)
	}
	return report, err
}

func (im *Import) check(ctx context.Context, onBad func(*RowError) error) (Report, error) {
	if err := im.open(ctx); err != nil {
		return Report{}, err
	}
	keys := &keyLog{tempDir: im.schema.TempDir, runBytes: im.runBytes}
	defer func() { keys.spill.discard() }()
	var report Report
	refuse := func(ordinal int, fault *RowError) error {
		im.bad.add(ordinal)
		report.Bad++
		return onBad(fault)
	}
	var err error
	var size int64
	im.rows, err = im.each(ctx, func(ordinal int, r *row, fault error) error {
		if fault == nil {
			fault = r.check(entity.Rules{ExtendedTypes: true, IgnoreCase: im.schema.IgnorePropertyCase})
		}
		if bad, is := errors.AsType[badRowError](fault); is {
			return refuse(ordinal, bad.RowError)
		}
		size += int64(r.Size())
		if err := im.schema.Limits.checkBytes(size); err != nil {
			return err
		}
		report.count(r)
		return keys.add(r, ordinal)
	})
	if unused := im.schema.checkOptionsUsed(); err == nil && unused != nil && im.rows > 0 {
		if report.Bad == 0 {
			err = unused
		} else {
			// A bad object is not read to its end, so the name may be in one.
			im.schema.note("Unless it is in a bad row, an option has no effect: %v.", unused)
		}
	}
	if err == nil {
		err = keys.repeats(func(repeat record, firstLine int) error {
			partition, row, _ := bytes.Cut(repeat.text, []byte{0})
			return refuse(repeat.numbers[0], &RowError{repeat.numbers[1], "", fmt.Errorf("duplicate keys: line %d also has %s", firstLine, nameKeys(string(partition), string(row)))})
		})
	}
	if err != nil {
		return Report{}, err
	}
	report.Entities = im.rows - report.Bad
	report.describe(im.schema)
	return report, ctx.Err()
}

// Refused returns the fault of a row that the table did not take.
func Refused(line int, partition, row string, cause error) *RowError {
	return &RowError{line, "", fmt.Errorf("%s: %w", nameKeys(partition, row), cause)}
}

func nameKeys(partition, row string) string {
	return fmt.Sprintf("PartitionKey %.80q and RowKey %.80q", partition, row)
}

func (im *Import) open(ctx context.Context) (err error) {
	onRow := func() error {
		im.in.rows.Add(1)
		return ctx.Err()
	}
	format, _ := im.schema.Format.split()
	if im.schema.Sheet != "" && format != XLSX {
		return errors.New("--sheet is only for a workbook")
	}
	var cells *csvFile
	switch format {
	case JSON, JSONLines:
		im.file = jsonFile{im.schema, im.in, format == JSONLines}
		return nil
	case Parquet:
		im.file, err = openParquet(ctx, im.in, im.schema)
		return err
	case CSV, TSV:
		cells, err = openCSV(im.in, im.schema)
	case XLSX:
		cells, err = openXLSX(ctx, im.in, im.schema, onRow)
	default:
		err = fmt.Errorf("%q is not a format", format)
	}
	if err != nil {
		return err
	}
	im.file = cells
	im.in.rows.Store(0)
	return cells.guessTypes(onRow)
}

// each reads the file once, and returns the number of rows. A fault is a badRowError.
func (im *Import) each(ctx context.Context, visit func(ordinal int, r *row, fault error) error) (int, error) {
	reader, err := im.file.rows()
	if err != nil {
		return 0, err
	}
	var r row
	for ordinal := 0; ; ordinal++ {
		im.in.rows.Store(int64(ordinal))
		switch err := reader.read(&r); {
		case ctx.Err() != nil:
			return ordinal, ctx.Err()
		case errors.Is(err, io.EOF):
			return ordinal, nil
		case err != nil && !isBadRow(err):
			return ordinal, err
		default:
			if err := im.schema.Limits.checkRows(ordinal + 1); err != nil {
				return ordinal, err
			}
			if err := visit(ordinal, &r, err); err != nil {
				return ordinal, err
			}
		}
	}
}

var errChanged = errors.New("the file has changed since it was checked")

// Entities calls use with each entity that Check found good, and its line.
func (im *Import) Entities(ctx context.Context, use func(e client.Entity, line int) error) error {
	return im.Rows(ctx, func(e *entity.Entity, line int) error { return use(sdkvalue.Entity(e), line) })
}

// Rows is Entities in the server's own form. An entity's memory is reused after the call.
func (im *Import) Rows(ctx context.Context, use func(e *entity.Entity, line int) error) error {
	rows, err := im.each(ctx, func(ordinal int, r *row, fault error) error {
		switch {
		case im.bad.has(ordinal):
			return nil
		case fault != nil:
			return fmt.Errorf("%w: %w", errChanged, fault)
		default:
			return use(&r.Entity, r.line)
		}
	})
	if err == nil && rows != im.rows {
		return errChanged
	}
	return err
}

// Write stores the entities with an operation such as [client.Insert], and returns how many are known to be written.
// It gives onRefused each that the table refuses, as with [client.ErrEntityExists], and stops if that returns an error.
func (im *Import) Write(ctx context.Context, table *client.Table, operation func(client.Entity) client.Operation, onRefused func(*RowError) error) (int, error) {
	type origin struct {
		line           int
		partition, row string
	}
	writer := client.NewBulkWriter(ctx, table, client.BulkOptions[origin]{OnFailure: func(from origin, err error) error {
		return onRefused(Refused(from.line, from.partition, from.row, err))
	}})
	err := im.Entities(ctx, func(e client.Entity, line int) error {
		// A cell shares its memory with the whole row.
		return writer.Add(operation(e), origin{line, strings.Clone(e.PartitionKey), strings.Clone(e.RowKey)})
	})
	if flushed := writer.Flush(); flushed != nil {
		err = flushed
	}
	return int(writer.Written()), err
}
