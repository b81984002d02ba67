// Command trestle runs and manages Trestle. Data goes to standard output, and all else to standard error.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// credentials finds them in a connection string that was given in the wrong place, and is quoted by an error.
var credentials = regexp.MustCompile(`(?i)(AccountKey=|\bsig=)[^;&\s"]+`)

func main() {
	ctx, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop, and a second ends the process at once.
	context.AfterFunc(ctx, restoreSignals)
	relaxCollector()
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		// The SDK's errors start with the same word.
		message := credentials.ReplaceAllString(strings.TrimPrefix(err.Error(), "trestle: "), "$1...")
		fmt.Fprintln(os.Stderr, "trestle:", shown(strings.ReplaceAll(message, "\n", "; ")))
		if exit, ok := errors.AsType[exitError](err); ok {
			os.Exit(exit.code)
		}
		os.Exit(1)
	}
}

// exitError is a failure with an exit code of its own.
type exitError struct {
	error
	code int
}

func newRootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "trestle",
		Short: "Replicated table storage that speaks Azure Table storage's protocol and gRPC",
		Long: `Trestle is replicated table storage that speaks Azure Table storage's protocol and gRPC.

To develop against it, run "trestle dev" and connect with UseDevelopmentStorage=true.
For production, run "trestle serve" on each machine, and then "trestle init" once.`,
		PersistentPreRunE:  refuseEmptyFlags,
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %q)", err, cmd.CommandPath()+" --help")
	})
	root.AddCommand(newDevCommand(), newServeCommand(), newInitCommand())
	root.AddCommand(newTableCommand(), newIndexCommand(), newPartitionCommand(), newEntityCommand(), newQueryCommand())
	root.AddCommand(newImportCommand(), newExportCommand(), newCopyCommand(), newBackupCommand(), newRestoreCommand())
	root.AddCommand(newClusterCommand(), newAccountCommand(), newSASCommand(),
		newRecoverCommand(), newBenchCommand(), newVersionCommand(), newDevNodeCommand())
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	return root
}
