package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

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
}

func (o *clusterOptions) newDrainCommand() *cobra.Command {
	d := &drainOptions{clusterOptions: o}
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move a node's replicas to other nodes",
		Long: `Move a node's replicas to other nodes, and wait until it holds none. It can then be stopped for good.
NODE is a node's id, the start of one, or HOST:PORT. It is refused if too few nodes would be left.`,
		Args: oneArgument("NODE"),
		RunE: o.connected(d.run),
	}
	cmd.Flags().BoolVar(&d.noWait, "no-wait", false, "return once the drain has begun")
	cmd.Flags().BoolVar(&d.cancel, "cancel", false, "let the node hold replicas again")
	return cmd
}

func oneArgument(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return fmt.Errorf("give one %s (see %q)", name, cmd.CommandPath()+" --help")
		}
		return nil
	}
}

func (d *drainOptions) run(cmd *cobra.Command, args []string, admin *adminClient) error {
	ctx := cmd.Context()
	resp, err := admin.status(ctx)
	if err != nil {
		return err
	}
	node, err := chooseNode(ctx, resp.Nodes, args[0])
	if err != nil {
		return err
	}
	result, name := drainView{Node: node.Id, Address: node.Address, Draining: !d.cancel}, nameNode(node.Id, node.Address)
	err = admin.call(ctx, func(client clusterpb.AdminServiceClient) error {
		_, err := client.Drain(ctx, &clusterpb.DrainRequest{Node: node.Id, Cancel: d.cancel})
		return err
	})
	switch {
	case err != nil:
		return err
	case d.cancel:
		return d.print(cmd, result, fmt.Sprintf("Node %s can hold replicas again.", name))
	case d.noWait:
		return d.print(cmd, result, fmt.Sprintf("Node %s is draining.", name))
	}

	began := false // The first status may be from before the change.
	err = admin.await(ctx, cmd.ErrOrStderr(), func(resp *clusterpb.StatusResponse) (string, error) {
		n := findNode(resp, node.Id)
		switch began = began || n.GetNode().GetDraining(); {
		case n == nil, n.Node.Draining && holdsNothing(n):
			return "", nil
		case began && !n.Node.Draining:
			return "", errors.New("the drain was canceled")
		case n.Replicas == 0:
			return "the node has yet to delete " + count(int(n.Leftovers), "replica"), nil
		default:
			return fmt.Sprintf("the node still holds %s (%s)", count(int(n.Replicas), "replica"), roundedSize(n.Size)), nil
		}
	})
	if err != nil {
		return err
	}
	result.Drained = true
	return d.print(cmd, result, fmt.Sprintf("Node %s holds nothing, and can be stopped.", name))
}

func nameNode(id, address string) string {
	if address == "" {
		return id
	}
	return id + " (" + address + ")"
}

// chooseNode returns the one node that an operator means.
func chooseNode(ctx context.Context, nodes []*clusterpb.NodeStatus, name string) (*clusterpb.Node, error) {
	addresses := []string{name}
	// Nodes know each other by number. If the name doesn't resolve, no node matches.
	if host, port, err := net.SplitHostPort(name); err == nil {
		hosts, _ := net.DefaultResolver.LookupHost(ctx, host)
		for _, host := range hosts {
			addresses = append(addresses, net.JoinHostPort(host, port))
		}
	}
	var found *clusterpb.Node
	var names []string
	for _, n := range nodes {
		if strings.HasPrefix(n.Node.Id, name) || slices.Contains(addresses, n.Node.Address) {
			found, names = n.Node, append(names, nameNode(n.Node.Id, n.Node.Address))
		}
	}
	switch len(names) {
	case 0:
		return nil, fmt.Errorf(`no node has the id or address %q: "trestle cluster status" lists them`, name)
	case 1:
		return found, nil
	default:
		return nil, fmt.Errorf("%q could be any of %s: give the whole id", name, strings.Join(names, ", "))
	}
}
