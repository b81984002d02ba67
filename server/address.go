package server

import (
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"

	"google.golang.org/grpc"

	"trestle/server/internal/peers"
	"trestle/server/secret"
)

// NodeInfo says how clients reach a node.
type NodeInfo struct {
	// Address is HOST:PORT, as the node was named.
	Address string
	TLS     bool
}

// RESTURL returns the node's REST endpoint, without an account.
func (n NodeInfo) RESTURL() string { return n.scheme() + n.Address }

// GRPCURL returns the endpoint of the node's public gRPC.
func (n NodeInfo) GRPCURL() string {
	address, _ := addressOf(n.Address, GRPCPortOffset) // The node has been dialed or started by this name.
	return n.scheme() + address
}

func (n NodeInfo) scheme() string {
	if n.TLS {
		return "https://"
	}
	return "http://"
}

// Dial returns an operator's connection to the cluster port of a node, named HOST:PORT by its Config.Port.
func Dial(proof secret.Proof, node string) (*grpc.ClientConn, error) {
	address, err := ClusterAddress(node)
	if err != nil {
		return nil, err
	}
	return peers.Dial(proof, address)
}

// ClusterAddress returns the address that Dial connects to.
func ClusterAddress(node string) (string, error) { return addressOf(node, ClusterPortOffset) }

// addressOf returns the address of one of a node's ports, given the HOST:PORT that names the node.
func addressOf(node string, offset int) (string, error) {
	host, portText, err := net.SplitHostPort(node)
	port, _ := strconv.Atoi(portText)
	if err != nil || port < 1 || port+AdminPortOffset > math.MaxUint16 {
		return "", fmt.Errorf("%q does not name a node: give HOST:PORT, with the node's --port", node)
	}
	return net.JoinHostPort(host, strconv.Itoa(port+offset)), nil
}

func gossipAddresses(nodes []string) (addresses []string, err error) {
	for _, node := range slices.Compact(slices.Sorted(slices.Values(nodes))) {
		address, err := addressOf(node, GossipPortOffset)
		if err != nil {
			return nil, err
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
