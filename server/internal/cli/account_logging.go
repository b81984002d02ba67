package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"trestle/client"
)

type loggingOptions struct {
	clientFlags
	client.Logging
	output summaryForm
}

type loggingView struct {
	Read   bool `json:"read"`
	Write  bool `json:"write"`
	Delete bool `json:"delete"`
}

func newLoggingCommand() *cobra.Command {
	o := new(loggingOptions)
	cmd := &cobra.Command{
		Use:   "logging [off]",
		Short: "Show or set which of an account's requests the audit trail records",
		Long: `Show which of an account's requests the audit trail records, which is Azure's Logging service property.
With any of --read, --write and --delete it records those and no others, and with "off" none.
Changes to tables and settings are always recorded.`,
		Example: `  trestle logging
  trestle logging --write --delete
  trestle logging off`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && (!slices.Equal(args, []string{"off"}) || namesRequests(cmd)) {
				return misuse(cmd, errors.New(`give either "off", or any of --read, --write and --delete`))
			}
			return nil
		},
		RunE: o.connected(o.run),
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.Read, "read", false, "record reads")
	flags.BoolVar(&o.Write, "write", false, "record inserts and updates")
	flags.BoolVar(&o.Delete, "delete", false, "record deletes")
	flags.BoolVar(&o.output.json, "json", false, "print the setting as JSON")
	o.register(flags)
	return cmd
}

func namesRequests(cmd *cobra.Command) bool {
	return slices.ContainsFunc([]string{"read", "write", "delete"}, cmd.Flags().Changed)
}

func (o *loggingOptions) run(cmd *cobra.Command, args []string, c *client.Client) (err error) {
	if len(args) > 0 || namesRequests(cmd) {
		err = c.SetLogging(cmd.Context(), o.Logging)
	} else {
		o.Logging, err = c.Logging(cmd.Context())
	}
	if err != nil {
		return err
	}
	state := map[bool]string{true: "on", false: "off"}
	return o.output.print(cmd, [][]any{{"Read", state[o.Read]}, {"Write", state[o.Write]}, {"Delete", state[o.Delete]}}, loggingView(o.Logging))
}
