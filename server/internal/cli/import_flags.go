package cli

import (
	"github.com/spf13/pflag"

	"trestle/server/internal/transfer"
)

// readingFlags say how "trestle import" is to read its file.
type readingFlags struct {
	transfer.Options
	format    formatFlag
	partition string
	spelled   transfer.Flags
}

func (f *readingFlags) register(flags *pflag.FlagSet) {
	f.format.register(flags, transfer.FormatNames)
	flags.StringVar(&f.Sheet, "sheet", "", "`NAME` of the sheet to read, if a workbook has several")
	flags.StringVar(&f.PartitionKey, "partition-key", "", "`COLUMN` with the PartitionKey (default PartitionKey)")
	flags.StringVar(&f.partition, "partition", "", "give every entity this PartitionKey, as `KEY`")
	flags.StringVar(&f.RowKey, "row-key", "", "`COLUMN` with the RowKey (default RowKey)")
	flags.StringArrayVar(&f.spelled.Types, "type", nil, "`COLUMN=TYPE`, with one of "+transfer.TypeNames()+"; may be repeated")
	flags.StringArrayVar(&f.spelled.Renames, "rename", nil, "`COLUMN=NAME` gives a column's property another name; may be repeated")
	flags.StringArrayVar(&f.Ignore, "ignore", nil, "`COLUMN` to leave out; may be repeated")
	flags.StringVar((*string)(&f.DateOrder), "date-order", "", "`ORDER` of a date such as 01/02/2026: dmy or mdy")
	flags.StringVar(&f.spelled.Decimal, "decimal", "", "decimal `MARK` of a number such as 1,234: point or comma")
	flags.StringVar(&f.spelled.Separator, "separator", "", "`CHARACTER` between cells, or tab (default the header's)")
	flags.StringVar(&f.Encoding, "encoding", "", "`NAME` of the encoding, such as windows-1252 (default UTF-8, or a byte-order mark's)")
	flags.BoolVar(&f.AllowEmptyKeys, "allow-empty-keys", false, "take a spreadsheet's empty cell for an empty key")
	flags.BoolVar(&f.AllowMultiline, "allow-multiline", false, "take a spreadsheet's quoted cell as it is, even if its lines look like rows")
	flags.BoolVar(&f.AllowPartial, "allow-partial", false, "import JSON that ends with a marker for a next page")
	flags.BoolVar(&f.KeepQuotes, "keep-quotes", false, "take every quote as part of its cell, in a file that quotes no cell")
	flags.BoolVar(&f.KeepApostrophes, "keep-apostrophes", false, "leave on an apostrophe that stands before a formula")
}

func (f *readingFlags) options(flags *pflag.FlagSet, path string) (o transfer.Options, err error) {
	o = f.Options
	if o.Format, err = f.format.of(path); err != nil {
		return o, err
	}
	if flags.Changed("partition") {
		o.Partition = &f.partition
	}
	return o.With(f.spelled)
}
