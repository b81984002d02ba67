package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"trestle/server/internal/operator"
)

type upgradeView struct {
	Version  uint32 `json:"version"`
	Previous uint32 `json:"previous"`
}

func (o *clusterOptions) newUpgradeCommand() *cobra.Command {
	return withYes("go ahead without asking", &cobra.Command{
		Use:   "upgrade",
		Short: "Turn on what a new release has added, once every node has it",
		Long: `Raise the cluster's version to the newest that its nodes know. It is refused until every node knows that version.
Until then the nodes can go back to the older release. Afterwards they cannot, so it asks first.`,
		Args: cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			current, newest, err := c.Versions(cmd.Context())
			if err != nil {
				return err
			}
			result := upgradeView{Version: newest, Previous: current}
			if newest == current {
				return o.printf(cmd, result, "The cluster is at version %d already, which is the newest that its nodes know.", current)
			}
			if err := confirm(cmd, "At version %d, no node can go back to a release that knows only %d. Upgrade?", newest, current); err != nil {
				return fmt.Errorf("an upgrade cannot be undone; %w", err)
			}
			if err := c.Upgrade(cmd.Context(), newest); err != nil {
				return err
			}
			return o.printf(cmd, result, "The cluster is now at version %d.", newest)
		}),
	})
}
