package server

import (
	"google.golang.org/grpc"

	"trestle/server/internal/peers"
	"trestle/server/secret"
)

// Dial returns an operator's connection to the cluster port of a node, named HOST:PORT by its Config.Port.
func Dial(secrets secret.Ring, node string) (*grpc.ClientConn, error) {
	address, err := addressOf(node, ClusterPortOffset)
	if err != nil {
		return nil, err
	}
	return peers.Dial(secrets, address)
}
