package cli

import (
	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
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

func (d *drainOptions) run(cmd *cobra.Command, args []string, c *operator.Client) error {
	if len(args) == 0 {
		return d.drainOthers(cmd, c)
	}
	node, err := c.ChooseNode(cmd.Context(), args[0])
	if err != nil {
		return err
	}
	if err := c.SetDraining(cmd.Context(), node.Id, !d.cancel); err != nil {
		return err
	}
	result, err := d.finish(cmd, c, node)
	switch {
	case err != nil:
		return err
	case result.Drained:
		return d.printf(cmd, result, "Node %s holds nothing, and can be stopped.", node.Label())
	case result.Draining:
		return d.printf(cmd, result, "Node %s is draining.", node.Label())
	default:
		return d.printf(cmd, result, "Node %s can hold replicas again.", node.Label())
	}
}

func (d *drainOptions) drainOthers(cmd *cobra.Command, c *operator.Client) error {
	leaving, err := c.DrainAllBut(cmd.Context(), trimAll(d.except))
	if err != nil {
		return err
	}
	results := make([]drainView, len(leaving))
	for i, node := range leaving {
		if results[i], err = d.finish(cmd, c, node); err != nil {
			return err
		}
	}
	if d.noWait {
		return d.printf(cmd, results, "Draining %s.", human.Count(len(results), "node"))
	}
	return d.printf(cmd, results, "Drained %s.", human.Count(len(results), "node"))
}

// finish waits for a node's drain, unless the flags say not to.
func (d *drainOptions) finish(cmd *cobra.Command, c *operator.Client, node *clusterpb.Node) (drainView, error) {
	result := drainView{Node: node.Id, Address: node.Address, Draining: !d.cancel, Drained: !d.cancel && !d.noWait}
	if !result.Drained {
		return result, nil
	}
	setAside, err := c.AwaitDrained(cmd.Context(), node.Id)
	if setAside > 0 {
		cmd.PrintErrf("Apart from its replicas, node %s has set aside %s as damaged-* in its data directory. If replicas differed, that may be the only right copy: look at it before you delete the disk.\n",
			node.Label(), human.Size(setAside))
	}
	return result, err
}
