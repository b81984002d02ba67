package cli

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// withYes gives a command the flag --yes, which answers confirm beforehand.
func withYes(usage string, cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("yes", false, usage)
	return cmd
}

func saidYes(cmd *cobra.Command) bool { return cmd.Flag("yes").Value.String() == "true" }

// confirm returns nil once the user has answered yes, and then asks no more. Only a terminal can answer.
func confirm(cmd *cobra.Command, question string, args ...any) error {
	if saidYes(cmd) {
		return nil
	}
	if !isTerminal(os.Stdin) {
		return errors.New("nothing was done, since there is no terminal to ask on: give --yes to go ahead")
	}
	fmt.Fprintf(cmd.ErrOrStderr(), question+" [y/N] ", args...)
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // The end of the input is not a yes.
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return cmd.Flags().Set("yes", "true")
		}
	case <-cmd.Context().Done():
	}
	return errors.New("nothing was done")
}
