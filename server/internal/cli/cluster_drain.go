package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
)

type drainView struct {
	Node     string `json:"node"`
	Address  string `json:"address"`
	Draining bool   `json:"draining"`
	Drained  bool   `json:"drained"`
}

type drainOptions struct {
	*clusterOptions
	cancel, noWait bool
	except         []string
}

func (o *clusterOptions) newDrainCommand() *cobra.Command {
	d := &drainOptions{clusterOptions: o}
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's replicas to other nodes",
		Long: `Move a node's replicas to other nodes, and wait until it holds none. It can then be stopped for good.
NODE is a node's id, the start of one, its --name, or HOST:PORT. It is refused if too few nodes would be left.

With --except in place of NODE, it drains every node whose --name is not among those, and cancels any drain of those.`,
		Example: `  trestle cluster drain db4:10002
  trestle cluster drain --except trestle-0,trestle-1,trestle-2`,
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("except") {
				return cobra.NoArgs(cmd, args)
			}
			return oneArgument("NODE")(cmd, args)
		},
		RunE: o.connected(d.run),
	}
	cmd.Flags().BoolVar(&d.noWait, "no-wait", false, "return once the drain has begun")
	cmd.Flags().BoolVar(&d.cancel, "cancel", false, "let the node hold replicas again")
	cmd.Flags().StringSliceVar(&d.except, "except", nil, "drain the nodes whose --name is not among `NAME,...`")
	cmd.MarkFlagsMutuallyExclusive("except", "cancel")
	return cmd
}

func (d *drainOptions) run(cmd *cobra.Command, args []string, admin *adminClient) error {
	ctx := cmd.Context()
	resp, err := admin.status(ctx)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		return d.drainOthers(cmd, admin, resp)
	}
	node, err := chooseNode(ctx, resp.Nodes, args[0])
	if err != nil {
		return err
	}
	result, name := drainView{Node: node.Id, Address: node.Address, Draining: !d.cancel}, node.Label()
	switch err := admin.setDraining(ctx, node.Id, !d.cancel); {
	case err != nil:
		return err
	case d.cancel:
		return d.print(cmd, result, fmt.Sprintf("Node %s can hold replicas again.", name))
	case d.noWait:
		return d.print(cmd, result, fmt.Sprintf("Node %s is draining.", name))
	}
	if err := admin.awaitDrained(cmd, node.Id); err != nil {
		return err
	}
	result.Drained = true
	return d.print(cmd, result, fmt.Sprintf("Node %s holds nothing, and can be stopped.", name))
}

// drainOthers changes nothing unless enough nodes would be left when all of it is done.
func (d *drainOptions) drainOthers(cmd *cobra.Command, admin *adminClient, resp *clusterpb.StatusResponse) error {
	var leaving, returning []*clusterpb.Node
	var staying uint32
	for _, n := range resp.Nodes {
		kept := slices.Contains(trimAll(d.except), n.Node.Name)
		switch {
		case n.RouterOnly || n.Node.Dead && n.Replicas == 0:
		case n.Node.Name == "" && !n.Node.Dead && !n.Node.Draining:
			return fmt.Errorf("node %s was started without --name, so --except cannot tell whether to keep it: drain nodes one by one", n.Node.Label())
		case n.Node.Name != "" && !kept:
			leaving = append(leaving, n.Node)
		case n.Node.Dead:
		case n.Node.Draining && kept:
			returning, staying = append(returning, n.Node), staying+1
		case !n.Node.Draining:
			staying++
		}
	}
	switch {
	case resp.Replicas == 0:
		return errNoCatalog
	case len(leaving) > 0 && staying < resp.Replicas:
		return fmt.Errorf("that would leave %s for %s: keep more nodes, or lower the number of replicas",
			count(int(staying), "node"), count(int(resp.Replicas), "replica"))
	}
	for _, node := range slices.Concat(returning, leaving) {
		if err := admin.setDraining(cmd.Context(), node.Id, slices.Contains(leaving, node)); err != nil {
			return err
		}
	}
	results := []drainView{}
	for _, node := range leaving {
		if !d.noWait {
			if err := admin.awaitDrained(cmd, node.Id); err != nil {
				return err
			}
		}
		results = append(results, drainView{Node: node.Id, Address: node.Address, Draining: true, Drained: !d.noWait})
	}
	if d.noWait {
		return d.print(cmd, results, fmt.Sprintf("Draining %s.", count(len(results), "node")))
	}
	return d.print(cmd, results, fmt.Sprintf("Drained %s.", count(len(results), "node")))
}

func (c *adminClient) setDraining(ctx context.Context, node string, draining bool) error {
	_, err := ask(ctx, c, clusterpb.AdminServiceClient.Drain, &clusterpb.DrainRequest{Node: node, Cancel: !draining})
	return err
}

func (c *adminClient) awaitDrained(cmd *cobra.Command, node string) error {
	began := false // The first status may be from before the change.
	return c.await(cmd.Context(), cmd.ErrOrStderr(), func(resp *clusterpb.StatusResponse) (string, error) {
		n := findNode(resp, node)
		switch began = began || n.GetNode().GetDraining(); {
		case n == nil, n.Node.Draining && n.HoldsNothing():
			return "", nil
		case began && !n.Node.Draining:
			return "", errors.New("the drain was canceled")
		case n.Replicas == 0:
			return "the node has yet to delete " + count(int(n.Leftovers), "replica"), nil
		default:
			return fmt.Sprintf("the node still holds %s (%s)", count(int(n.Replicas), "replica"), roundedSize(n.Size)), nil
		}
	})
}
