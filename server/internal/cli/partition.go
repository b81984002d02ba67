package cli

import (
	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
)

func newPartitionCommand() *cobra.Command {
	var flags clientFlags
	remove := &cobra.Command{
		Use:     "delete TABLE KEY",
		Short:   "Delete all the entities with one PartitionKey at one moment, after asking",
		Example: "  trestle partition delete Orders acme",
		Args:    arguments("TABLE", "KEY"),
		RunE: flags.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := flags.confirmOn(cmd, "Delete all the entities in the partition %q of %s", args[1], human.Safe(args[0])); err != nil {
				return err
			}
			if err := c.Table(args[0]).DeletePartition(cmd.Context(), args[1]); err != nil {
				return err
			}
			notef(cmd, "Emptied the partition %q of %s.", args[1], args[0])
			return nil
		}),
	}
	cmd := &cobra.Command{
		Use:     "partition",
		Short:   "Delete a whole partition",
		Example: remove.Example,
	}
	flags.register(cmd.PersistentFlags())
	return group(cmd, withYes("delete without asking", remove))
}
