package operator

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/server/internal/human"
)

// ChooseNode returns the one node that an operator means by an id, the start of one, a name or HOST:PORT.
func (c *Client) ChooseNode(ctx context.Context, name string) (*clusterpb.Node, error) {
	resp, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	return chooseNode(ctx, resp.Nodes, name)
}

func chooseNode(ctx context.Context, nodes []*clusterpb.NodeStatus, name string) (*clusterpb.Node, error) {
	// A name such as db1 may also be the start of an id.
	named := slices.ContainsFunc(nodes, func(n *clusterpb.NodeStatus) bool { return n.Node.Name == name })
	addresses := []string{name}
	// Nodes know each other by IP address. If the name doesn't resolve, no node matches.
	if host, port, err := net.SplitHostPort(name); err == nil {
		hosts, _ := net.DefaultResolver.LookupHost(ctx, host)
		for _, host := range hosts {
			addresses = append(addresses, net.JoinHostPort(host, port))
		}
	}
	var found *clusterpb.Node
	var names []string
	for _, n := range nodes {
		if n.Node.Name == name || !named && strings.HasPrefix(n.Node.Id, name) || slices.Contains(addresses, n.Node.Address) {
			found, names = n.Node, append(names, n.Node.Label())
		}
	}
	switch len(names) {
	case 0:
		return nil, fmt.Errorf(`no node has the id, name or address %q: "trestle cluster status" lists them`, name)
	case 1:
		return found, nil
	default:
		return nil, fmt.Errorf("%q could be any of %s: give the whole id", name, strings.Join(names, ", "))
	}
}

// SetDraining starts or cancels the drain of a node.
func (c *Client) SetDraining(ctx context.Context, node string, draining bool) error {
	return tell(ctx, c, clusterpb.AdminServiceClient.Drain, &clusterpb.DrainRequest{Node: node, Cancel: !draining})
}

// DrainAllBut cancels any drain of the nodes with these names, starts to drain the others, and returns those.
// It changes nothing unless enough nodes would be left when all of that is done.
func (c *Client) DrainAllBut(ctx context.Context, names []string) ([]*clusterpb.Node, error) {
	resp, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	leaving, returning, err := planDrain(resp, names)
	if err != nil {
		return nil, err
	}
	for _, node := range slices.Concat(returning, leaving) {
		if err := c.SetDraining(ctx, node.Id, slices.Contains(leaving, node)); err != nil {
			return nil, err
		}
	}
	return leaving, nil
}

func planDrain(resp *clusterpb.StatusResponse, names []string) (leaving, returning []*clusterpb.Node, err error) {
	var staying uint32
	for _, n := range resp.Nodes {
		kept := slices.Contains(names, n.Node.Name)
		switch {
		case n.RouterOnly || n.Node.Dead && n.Replicas == 0:
		case n.Node.Name == "" && !n.Node.Dead && !n.Node.Draining:
			return nil, nil, fmt.Errorf("node %s was started without --name, so --except cannot tell whether to keep it: drain nodes one by one", n.Node.Label())
		case n.Node.Name != "" && !kept:
			leaving = append(leaving, n.Node)
		case n.Node.Dead:
		case n.Node.Draining && kept:
			returning, staying = append(returning, n.Node), staying+1
		case !n.Node.Draining:
			staying++
		}
	}
	if resp.Replicas == 0 {
		return nil, nil, errNoCatalog
	}
	if len(leaving) > 0 && staying < resp.Replicas {
		return nil, nil, fmt.Errorf("that would leave %s for %s: keep more nodes, or lower the number of replicas",
			human.Count(staying, "node"), human.Count(resp.Replicas, "replica"))
	}
	return leaving, returning, nil
}

// AwaitDrained waits until a node holds no replica, and returns the size of the damaged files that it still has.
func (c *Client) AwaitDrained(ctx context.Context, node string) (setAsideBytes uint64, err error) {
	began := false // The first status may be from before the change.
	err = c.await(ctx, func(resp *clusterpb.StatusResponse) (string, error) {
		n := resp.Node(node)
		switch began = began || n.GetNode().GetDraining(); {
		case n == nil, n.Node.Draining && n.HoldsNothing():
			setAsideBytes = n.GetSetAsideBytes()
			return "", nil
		case began && !n.Node.Draining:
			return "", errors.New("the drain was canceled")
		case n.Replicas == 0:
			return "the node has yet to delete " + human.Count(n.Leftovers, "replica"), nil
		default:
			return fmt.Sprintf("the node still holds %s (%s)", human.Count(n.Replicas, "replica"), human.Size(n.Size)), nil
		}
	})
	return setAsideBytes, err
}
