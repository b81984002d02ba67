// Package cli is the command line. A command parses its arguments, calls the package of its subject, and prints.
// Data goes to standard output, and all else to standard error.
package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
)

// credentials finds them in a connection string, or an operator's, that was given in the wrong place, and is quoted by an error.
var credentials = regexp.MustCompile(`(?i)(AccountKey=|trestle-operator\.[a-z0-9-]+\.|\bsig=)[^;&\s"]+`)

// Run carries out the process's arguments, and returns its exit code. "trestle version" prints version.
func Run(ctx context.Context, version string) int {
	err := newRootCommand(version).ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	// The SDK's errors start with the same word.
	message := credentials.ReplaceAllString(strings.TrimPrefix(err.Error(), "trestle: "), "$1...")
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted && errors.Is(err, client.ErrTLS) {
		message += "; name its authority with --tls-ca"
	}
	fmt.Fprintln(os.Stderr, "trestle:", human.Safe(strings.ReplaceAll(message, "\n", "; ")))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	return 1
}

// exitError is a failure with an exit code of its own.
type exitError struct {
	error
	code int
}

func newRootCommand(version string) *cobra.Command {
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
	root.SetFlagErrorFunc(misuse)
	tables := newTableCommand()
	tables.AddCommand(newTableRestoreCommand())
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	add("Start a server", newDevCommand(), newServeCommand(), newInitCommand())
	add("Work with tables", tables, newIndexCommand(), newEntityCommand(), newQueryCommand(), newTransactCommand(), newPartitionCommand(),
		newChangesCommand(), newConsumerCommand())
	add("Move and back up data", newImportCommand(), newExportCommand(), newCopyCommand(), newBackupCommand(), newRestoreCommand())
	add("Control access", newAccountCommand(), newKeyCommand(), newGrantCommand(), newOperatorCommand(), newSASCommand(), newPolicyCommand(),
		newAuditCommand(), newLoggingCommand())
	add("Run a cluster", newClusterCommand(), newStandbyCommand(), newRecoverCommand(), newBenchCommand())
	root.AddCommand(newVersionCommand(version), newDevNodeCommand(), newScriptsTopic())
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	return root
}

// group completes a command that only holds others. By itself it shows its help.
func group(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(commands...)
	return cmd
}

func newVersionCommand(version string) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the commit that it was built from",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return printLine(cmd, "trestle "+version) },
	}
}
