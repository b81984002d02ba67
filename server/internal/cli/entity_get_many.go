package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/transfer"
)

func (o *entityOptions) newGetManyCommand() *cobra.Command {
	var properties []string
	var asOf moment
	cmd := &cobra.Command{
		Use:     "get-many TABLE (PARTITION-KEY ROW-KEY)...",
		Short:   "Print entities from any partitions as JSON Lines",
		Long:    "Print entities from any partitions as JSON Lines, in the order of the arguments. Those that are missing are named on standard error.",
		Example: "  trestle entity get-many Stock fruit apple tools saw",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 3 || len(args)%2 == 0 {
				return misuse(cmd, errors.New("give TABLE, and then a PARTITION-KEY and a ROW-KEY for each entity"))
			}
			return nil
		},
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			table := c.Table(args[0])
			at, err := asOf.resolve(cmd.Context(), table)
			if err != nil {
				return err
			}
			var keys []client.Key
			for pair := range slices.Chunk(args[1:], 2) {
				keys = append(keys, client.Key{PartitionKey: pair[0], RowKey: pair[1]})
			}
			found, err := table.GetManyAsOf(cmd.Context(), at, keys, trimAll(properties)...)
			if err != nil {
				return err
			}
			_, err = writeToOutput(cmd, transfer.JSONLines, func(yield func(client.Entity, error) bool) {
				for _, key := range keys {
					if e, exists := found[key]; !exists {
						notef(cmd, "There is no entity (%q, %q).", key.PartitionKey, key.RowKey)
					} else if !yield(e, nil) {
						return
					}
				}
			})
			return err
		}),
	}
	cmd.Flags().StringSliceVar(&properties, "select", nil, "print only the properties with these `NAMES`, and the keys")
	cmd.Flags().Var(&asOf, "as-of", asOfUsage)
	return cmd
}
