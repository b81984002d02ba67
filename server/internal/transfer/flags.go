package transfer

import (
	"errors"
	"fmt"
	"strings"
)

// Flags are the options that a user spells out, as on the command line.
type Flags struct {
	Separator, Decimal string
	// Each of Types is COLUMN=TYPE, and each of Renames COLUMN=NAME.
	Types, Renames []string
}

// With returns the options with the flags among them, and checks those that a user gives.
func (o Options) With(f Flags) (_ Options, err error) {
	if o.Partition != nil && o.PartitionKey != "" {
		return o, errors.New("give --partition or --partition-key, not both")
	}
	if o.DateOrder != "" && o.DateOrder != DayFirst && o.DateOrder != MonthFirst {
		return o, fmt.Errorf("--date-order must be dmy or mdy, not %q", o.DateOrder)
	}
	var known bool
	if o.Decimal, known = map[string]byte{"": 0, "point": '.', "comma": ','}[f.Decimal]; !known {
		return o, fmt.Errorf("--decimal must be point or comma, not %q", f.Decimal)
	}
	if o.Separator, err = parseSeparator(f.Separator); err != nil {
		return o, err
	}
	if o.Types, err = byColumn("--type", f.Types, ParseType); err != nil {
		return o, err
	}
	o.Rename, err = byColumn("--rename", f.Renames, func(name string) (string, error) { return name, nil })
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
