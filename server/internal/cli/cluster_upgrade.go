package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
)

type upgradeView struct {
	Version  uint32 `json:"version"`
	Previous uint32 `json:"previous"`
}

func (o *clusterOptions) newUpgradeCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "upgrade",
		Short: "Turn on what a new release has added, once every node has it",
		Long: `Raise the cluster's version to the newest that its nodes know. It is refused until every node knows that version.
Until then the nodes can go back to the older release. Afterwards they cannot, so it asks first.`,
		Args: cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, admin *adminClient) error {
			resp, err := admin.status(cmd.Context())
			if err != nil {
				return err
			}
			if resp.Replicas == 0 {
				return errNoCatalog
			}
			newest := slices.MaxFunc(resp.Nodes, func(a, b *clusterpb.NodeStatus) int { return int(a.Node.Version) - int(b.Node.Version) })
			result := upgradeView{Version: max(newest.Node.Version, resp.Version), Previous: resp.Version}
			if result.Version == result.Previous {
				return o.print(cmd, result, fmt.Sprintf("The cluster is at version %d already, which is the newest that its nodes know.", result.Version))
			}
			if !yes {
				if err := confirm(cmd, fmt.Sprintf("At version %d, no node can go back to a release that knows only %d. Upgrade?", result.Version, result.Previous)); err != nil {
					return fmt.Errorf("an upgrade cannot be undone; %w", err)
				}
			}
			if _, err := ask(cmd.Context(), admin, clusterpb.AdminServiceClient.Upgrade, &clusterpb.UpgradeRequest{Version: result.Version}); err != nil {
				return err
			}
			return o.print(cmd, result, fmt.Sprintf("The cluster is now at version %d.", result.Version))
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "go ahead without asking")
	return cmd
}
