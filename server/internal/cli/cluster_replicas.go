package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
)

type replicasView struct {
	Replicas uint32 `json:"replicas"`
	Previous uint32 `json:"previous"`
	Reached  bool   `json:"reached"`
}

type replicasOptions struct {
	*clusterOptions
	yes, noWait bool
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
	cmd.Flags().BoolVar(&r.yes, "yes", false, "lower the number without asking")
	return cmd
}

func (r *replicasOptions) run(cmd *cobra.Command, args []string, admin *adminClient) error {
	ctx := cmd.Context()
	number, err := strconv.ParseUint(args[0], 10, 16)
	if err != nil || number == 0 {
		return fmt.Errorf("the number of replicas must be from 1 to the number of storage nodes, not %q", args[0])
	}
	resp, err := admin.status(ctx)
	if err != nil {
		return err
	}
	result, replicas := replicasView{Replicas: uint32(number), Previous: resp.Replicas}, count(int(number), "replica")
	if result.Previous == 0 {
		return errNoCatalog
	}
	if result.Replicas < result.Previous && !r.yes {
		question := fmt.Sprintf("With %s in place of %d, the cluster will survive the loss of %s. Delete the other copies?",
			replicas, result.Previous, count(int(number-1)/2, "node"))
		if err := confirm(cmd, question); err != nil {
			return fmt.Errorf("going from %d to %s deletes copies; %w", result.Previous, replicas, err)
		}
	}
	if _, err := ask(ctx, admin, clusterpb.AdminServiceClient.SetReplicas, &clusterpb.SetReplicasRequest{Replicas: result.Replicas}); err != nil {
		return err
	}
	if r.noWait {
		return r.print(cmd, result, fmt.Sprintf("Every range is to have %s.", replicas))
	}

	began := false // The first status may be from before the change.
	err = admin.await(ctx, cmd.ErrOrStderr(), func(resp *clusterpb.StatusResponse) (string, error) {
		current, left := resp.Replicas == result.Replicas, unfinishedRanges(resp)
		switch began = began || current; {
		case began && !current:
			return "", fmt.Errorf("the number of replicas was changed again, to %d", resp.Replicas)
		case !current:
			return "the change has yet to show", nil
		case left > 0:
			return count(left, "range") + " to go", nil
		default:
			return "", nil
		}
	})
	if err != nil {
		return err
	}
	result.Reached = true
	return r.print(cmd, result, fmt.Sprintf("Every range has %s.", replicas))
}

// unfinishedRanges counts those, the catalog among them, that lack a leader or the right number of voters.
func unfinishedRanges(resp *clusterpb.StatusResponse) (left int) {
	for _, r := range resp.Ranges {
		if r.Leader == "" || r.Range.CountVoters() != int(r.Wanted) {
			left++
		}
	}
	return left
}
