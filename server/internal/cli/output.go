package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/server/internal/human"
)

// printLine writes a line of a command's result.
func printLine(cmd *cobra.Command, value any) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), value)
	return err
}

// notef writes a line that is no part of a command's result.
func notef(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.ErrOrStderr(), format+"\n", args...)
}

// since is the time that a command has taken, as it reports it.
func since(started time.Time) time.Duration { return time.Since(started).Round(time.Millisecond) }

func printJSON(out io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return printEscaped(out, encoded)
}

func printJSONLine(out io.Writer, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return printEscaped(out, encoded)
}

// printEscaped escapes what JSON allows but a terminal may obey, such as U+009B.
func printEscaped(out io.Writer, encoded []byte) error {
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
	_, err := fmt.Fprintln(out, safe.String())
	return err
}

// printTable aligns its rows, and shows an empty cell as a dash.
func printTable(out io.Writer, rows [][]any) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			if cells[i] = human.Safe(fmt.Sprint(cell)); cells[i] == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func perSecond(load float64) string { return fmt.Sprintf("%.0f/s", load) }

// summaryForm is the --output of a command that prints a table unless it is asked for JSON.
type summaryForm struct{ json bool }

func (f *summaryForm) register(flags *pflag.FlagSet) {
	flags.VarP(f, "output", "o", "`FORM` to print: table or json")
}

func (f *summaryForm) Type() string { return "form" }

func (f *summaryForm) String() string {
	if f.json {
		return "json"
	}
	return "table"
}

func (f *summaryForm) Set(text string) error {
	if f.json = text == "json"; !f.json && text != "table" {
		return errors.New("want table or json")
	}
	return nil
}

func (f summaryForm) print(cmd *cobra.Command, rows [][]any, view any) error {
	if f.json {
		return printJSON(cmd.OutOrStdout(), view)
	}
	return printTable(cmd.OutOrStdout(), rows)
}
