package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"trestle/client"
)

func newPartitionCommand() *cobra.Command {
	var flags clientFlags
	var yes bool
	remove := &cobra.Command{
		Use:     "delete TABLE KEY",
		Short:   "Delete all the entities with one PartitionKey at one moment, after asking",
		Example: "  trestle partition delete Orders acme",
		Args:    arguments("TABLE", "KEY"),
		RunE: flags.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if !yes {
				if err := flags.confirmOn(cmd, fmt.Sprintf("Delete all the entities in the partition %q of %s", args[1], shown(args[0]))); err != nil {
					return err
				}
			}
			if err := c.Table(args[0]).DeletePartition(cmd.Context(), args[1]); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "Emptied the partition %q of %s.\n", args[1], args[0])
			return nil
		}),
	}
	remove.Flags().BoolVar(&yes, "yes", false, "delete without asking")
	cmd := &cobra.Command{
		Use:     "partition",
		Short:   "Delete a whole partition",
		Example: remove.Example,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	flags.register(cmd.PersistentFlags())
	cmd.AddCommand(remove)
	return cmd
}
