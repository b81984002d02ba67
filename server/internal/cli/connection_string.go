package cli

import (
	"strings"

	"github.com/spf13/pflag"

	"trestle/client"
	"trestle/server"
)

// connectionForm is how a command prints a connection string.
type connectionForm struct{ grpcEndpoints bool }

func (f *connectionForm) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.grpcEndpoints, "grpc-endpoints", false,
		"put GrpcEndpoint in the connection string, for failover in Trestle's Go SDK; some of Azure's SDKs refuse it")
}

// text names the first node, since Azure's SDKs take only one. On request it lists them all for Trestle's.
func (f connectionForm) text(name string, key []byte, nodes []server.NodeInfo) string {
	account := client.Account{Name: name, Key: key, TableEndpoint: nodes[0].RESTURL() + "/" + name}
	if f.grpcEndpoints {
		urls := make([]string, len(nodes))
		for i, node := range nodes {
			urls[i] = node.GRPCURL()
		}
		account.GrpcEndpoint = strings.Join(urls, ",")
	}
	return account.ConnectionString()
}
