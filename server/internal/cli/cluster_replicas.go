package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

type replicasView struct {
	Replicas uint32 `json:"replicas"`
	Previous uint32 `json:"previous"`
	Reached  bool   `json:"reached"`
}

type replicasOptions struct {
	*clusterOptions
	noWait bool
}

func (o *clusterOptions) newReplicasCommand() *cobra.Command {
	r := &replicasOptions{clusterOptions: o}
	cmd := &cobra.Command{
		Use:   "replicas N",
		Short: "Change how many copies of the data are kept",
		Long: `Keep N copies of the data, and wait until every range has that many.
It needs at least N storage nodes. It asks before it lowers the number.`,
		Args: oneArgument("N"),
		RunE: o.connected(r.run),
	}
	cmd.Flags().BoolVar(&r.noWait, "no-wait", false, "return once the change has begun")
	return withYes("lower the number without asking", cmd)
}

func (r *replicasOptions) run(cmd *cobra.Command, args []string, c *operator.Client) error {
	ctx := cmd.Context()
	number, err := strconv.ParseUint(args[0], 10, 16)
	if err != nil || number == 0 {
		return fmt.Errorf("the number of replicas must be from 1 to the number of storage nodes, not %q", args[0])
	}
	previous, err := c.Replicas(ctx)
	if err != nil {
		return err
	}
	result, replicas := replicasView{Replicas: uint32(number), Previous: previous, Reached: !r.noWait}, human.Count(number, "replica")
	if result.Replicas < previous {
		err := confirm(cmd, "With %s in place of %d, the cluster will survive the loss of %s. Delete the other copies?", replicas, previous, human.Count((number-1)/2, "node"))
		if err != nil {
			return fmt.Errorf("going from %d to %s deletes copies; %w", previous, replicas, err)
		}
	}
	if err := c.SetReplicas(ctx, result.Replicas); err != nil {
		return err
	}
	if r.noWait {
		return r.printf(cmd, result, "Every range is to have %s.", replicas)
	}
	if err := c.AwaitReplicas(ctx, result.Replicas); err != nil {
		return err
	}
	return r.printf(cmd, result, "Every range has %s.", replicas)
}
