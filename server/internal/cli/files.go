package cli

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/server/internal/transfer"
)

// standardStream is the FILE that stands for standard input or output.
const standardStream = "-"

// formatFlag names a file's format where its extension does not.
type formatFlag struct{ given string }

func (f *formatFlag) register(flags *pflag.FlagSet, names string) {
	flags.StringVar(&f.given, "format", "", "`FORMAT` of the file: "+names+" (default by its extension)")
}

func (f *formatFlag) of(path string) (transfer.Format, error) {
	return transfer.FormatFor(path, f.given)
}

func openInput(cmd *cobra.Command, path string) (*os.File, error) {
	if path != standardStream {
		return os.Open(path)
	}
	if isTerminal(os.Stdin) {
		notef(cmd, "Reading from the terminal, until Ctrl-D.")
	}
	return os.Stdin, nil
}
