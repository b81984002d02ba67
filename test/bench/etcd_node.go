package main

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"

	"trestle/test/internal/process"
)

const etcdNodes = 3

// serveEtcd runs one node until it is signalled. Its settings are etcd's defaults, so it syncs its log.
// It logs only errors, to spare it a warning for each slow request.
func serveEtcd(dir, firstPortText, nodeText string) error {
	port, portErr := strconv.Atoi(firstPortText)
	node, nodeErr := strconv.Atoi(nodeText)
	if err := errors.Join(portErr, nodeErr); err != nil {
		return err
	}
	at := func(node, offset int) []url.URL {
		return []url.URL{{Scheme: "http", Host: process.Address(port + node*portStep + offset)}}
	}
	var members []string
	for member := range etcdNodes {
		members = append(members, fmt.Sprintf("node%d=%s", member, &at(member, 1)[0]))
	}
	cfg := embed.NewConfig()
	cfg.Name, cfg.InitialCluster, cfg.LogLevel = "node"+nodeText, strings.Join(members, ","), "error"
	cfg.Dir = filepath.Join(dir, cfg.Name)
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = at(node, 0), at(node, 0)
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = at(node, 1), at(node, 1)
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return err
	}
	<-etcd.Server.ReadyNotify()
	fmt.Println(readyLine)
	return <-etcd.Err()
}
