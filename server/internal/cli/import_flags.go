package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"trestle/server/internal/transfer"
)

// readingFlags say how "trestle import" is to read its file.
type readingFlags struct {
	transfer.Options
	format                        formatFlag
	partition, separator, decimal string
	types, renames                []string
}

func (f *readingFlags) register(flags *pflag.FlagSet) {
	f.format.register(flags, transfer.FormatNames)
	flags.StringVar(&f.Sheet, "sheet", "", "`NAME` of the sheet to read, if a workbook has several")
	flags.StringVar(&f.PartitionKey, "partition-key", "", "`COLUMN` with the PartitionKey (default PartitionKey)")
	flags.StringVar(&f.partition, "partition", "", "give every entity this PartitionKey, as `KEY`")
	flags.StringVar(&f.RowKey, "row-key", "", "`COLUMN` with the RowKey (default RowKey)")
	flags.StringArrayVar(&f.types, "type", nil, "`COLUMN=TYPE`, with one of "+transfer.TypeNames()+"; may be repeated")
	flags.StringArrayVar(&f.renames, "rename", nil, "`COLUMN=NAME` gives a column's property another name; may be repeated")
	flags.StringArrayVar(&f.Ignore, "ignore", nil, "`COLUMN` to leave out; may be repeated")
	flags.StringVar((*string)(&f.DateOrder), "date-order", "", "`ORDER` of a date such as 01/02/2026: dmy or mdy")
	flags.StringVar(&f.decimal, "decimal", "", "decimal `MARK` of a number such as 1,234: point or comma")
	flags.StringVar(&f.separator, "separator", "", "`CHARACTER` between cells, or tab (default the header's)")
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
		if o.Partition = &f.partition; o.PartitionKey != "" {
			return o, errors.New("give --partition or --partition-key, not both")
		}
	}
	if o.DateOrder != "" && o.DateOrder != transfer.DayFirst && o.DateOrder != transfer.MonthFirst {
		return o, fmt.Errorf("--date-order must be dmy or mdy, not %q", o.DateOrder)
	}
	var known bool
	if o.Decimal, known = map[string]byte{"": 0, "point": '.', "comma": ','}[f.decimal]; !known {
		return o, fmt.Errorf("--decimal must be point or comma, not %q", f.decimal)
	}
	if o.Separator, err = parseSeparator(f.separator); err != nil {
		return o, err
	}
	if o.Types, err = byColumn("--type", f.types, transfer.ParseType); err != nil {
		return o, err
	}
	o.Rename, err = byColumn("--rename", f.renames, func(name string) (string, error) { return name, nil })
	return o, err
}

func parseSeparator(text string) (byte, error) {
	switch {
	case text == "":
		return 0, nil
	case text == "tab" || text == `\t`:
		return '\t', nil
	case len(text) != 1 || strings.ContainsAny(text, "\" \r\n"):
		return 0, fmt.Errorf("--separator must be tab, or one ASCII character besides a quote or a space, not %q", text)
	}
	return text[0], nil
}

// byColumn cuts at the last equals sign, since a header may hold one.
func byColumn[V any](flag string, pairs []string, parse func(string) (V, error)) (map[string]V, error) {
	values := map[string]V{}
	for _, pair := range pairs {
		cut := strings.LastIndexByte(pair, '=')
		if cut <= 0 || cut == len(pair)-1 {
			return nil, fmt.Errorf("%s takes a column, an equals sign and a value, not %q", flag, pair)
		}
		value, err := parse(pair[cut+1:])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", flag, err)
		}
		values[pair[:cut]] = value
	}
	return values, nil
}
