package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// arguments requires one for each name. Any may be empty, as a key can be.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != len(names) {
			return misuse(cmd, errors.New("give "+strings.Join(names, " ")))
		}
		return nil
	}
}

// oneArgument requires one that is not empty.
func oneArgument(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return misuse(cmd, errors.New("give one "+name))
		}
		return nil
	}
}

// misuse points to the help of a command that was given the wrong arguments or flags.
func misuse(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w (see %q)", err, cmd.CommandPath()+" --help")
}
