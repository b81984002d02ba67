package cli

import (
	"fmt"
	"io"
	"net"
	"strconv"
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

func (f connectionForm) print(out io.Writer, account string, key []byte, nodes []server.NodeInfo) error {
	text, err := f.text(account, key, nodes)
	if err == nil {
		_, err = fmt.Fprintln(out, text)
	}
	return err
}

// text names the first node, since Azure's SDKs take only one. On request it lists them all for Trestle's.
func (f connectionForm) text(name string, key []byte, nodes []server.NodeInfo) (string, error) {
	account := client.Account{Name: name, Key: key, TableEndpoint: scheme(nodes[0]) + "://" + nodes[0].Address + "/" + name}
	if !f.grpcEndpoints {
		return account.ConnectionString(), nil
	}
	urls := make([]string, len(nodes))
	for i, node := range nodes {
		host, portText, err := net.SplitHostPort(node.Address)
		if err != nil {
			return "", err
		}
		port, err := strconv.Atoi(portText)
		if err != nil {
			return "", err
		}
		urls[i] = scheme(node) + "://" + net.JoinHostPort(host, strconv.Itoa(port+server.GRPCPortOffset))
	}
	account.GrpcEndpoint = strings.Join(urls, ",")
	return account.ConnectionString(), nil
}

func scheme(node server.NodeInfo) string {
	if node.TLS {
		return "https"
	}
	return "http"
}
