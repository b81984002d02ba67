package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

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
