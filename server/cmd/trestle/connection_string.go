package main

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"trestle/server"
)

func printConnectionString(out io.Writer, account, key string, nodes []server.NodeInfo) error {
	text, err := connectionString(account, key, nodes)
	if err == nil {
		_, err = fmt.Fprintln(out, text)
	}
	return err
}

// connectionString names the first node to Azure's SDKs, which take only one, and every node to Trestle's.
func connectionString(account, key string, nodes []server.NodeInfo) (string, error) {
	grpcURLs := make([]string, len(nodes))
	for i, node := range nodes {
		host, portText, err := net.SplitHostPort(node.Address)
		if err != nil {
			return "", err
		}
		port, err := strconv.Atoi(portText)
		if err != nil {
			return "", err
		}
		grpcURLs[i] = scheme(node) + "://" + net.JoinHostPort(host, strconv.Itoa(port+server.GRPCPortOffset))
	}
	return fmt.Sprintf("DefaultEndpointsProtocol=%[1]s;AccountName=%[2]s;AccountKey=%[3]s;TableEndpoint=%[1]s://%[4]s/%[2]s;GrpcEndpoint=%[5]s",
		scheme(nodes[0]), account, key, nodes[0].Address, strings.Join(grpcURLs, ",")), nil
}

func scheme(node server.NodeInfo) string {
	if node.TLS {
		return "https"
	}
	return "http"
}
