package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"
	"unicode/utf8"
)

// isPrintable reports whether a terminal would show text rather than obey it.
func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// shown makes text from elsewhere safe for a terminal.
func shown(text string) string {
	if isPrintable(text) {
		return text
	}
	return strconv.Quote(text)
}

// printJSON also escapes what JSON allows but a terminal may obey, such as U+009B.
func printJSON(out io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var safe strings.Builder
	for _, r := range string(encoded) {
		if r == '\n' || strconv.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, safe.String())
	return err
}

// printTable aligns its rows, and shows an empty cell as a dash.
func printTable(out io.Writer, rows [][]any) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = shown(fmt.Sprint(cell)); cells[i] == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// count returns, for example, "1 range" or "2 ranges".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func countEntities[N int | int64](n N) string {
	if n == 1 {
		return "1 entity"
	}
	return fmt.Sprint(n, " entities")
}

func perSecond(load float64) string { return fmt.Sprintf("%.0f/s", load) }

func roundedSize(bytes int64) string {
	for _, unit := range sizeUnits {
		if bytes >= unit.bytes && unit.bytes > 1 {
			return fmt.Sprintf("%.1f%s", float64(bytes)/float64(unit.bytes), unit.suffix)
		}
	}
	return fmt.Sprint(bytes, "B")
}
