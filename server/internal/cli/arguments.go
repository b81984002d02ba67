package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// arguments requires one for each name. Any may be empty, as a key can be.
func arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != len(names) {
			return fmt.Errorf("give %s (see %q)", strings.Join(names, " "), cmd.CommandPath()+" --help")
		}
		return nil
	}
}

// oneArgument requires one that is not empty.
func oneArgument(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("give one %s (see %q)", name, cmd.CommandPath()+" --help")
		}
		return nil
	}
}
