package cli

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
)

// findNode returns nil if the cluster has no node with the id.
func findNode(resp *clusterpb.StatusResponse, id string) *clusterpb.NodeStatus {
	for _, n := range resp.Nodes {
		if n.Node.Id == id {
			return n
		}
	}
	return nil
}

// chooseNode returns the one node that an operator means.
func chooseNode(ctx context.Context, nodes []*clusterpb.NodeStatus, name string) (*clusterpb.Node, error) {
	// A name such as db1 may also be the start of an id.
	named := slices.ContainsFunc(nodes, func(n *clusterpb.NodeStatus) bool { return n.Node.Name == name })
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
