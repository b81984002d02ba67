// Package devcluster runs the development account on this machine: on one node in this process,
// or on several child processes that are restarted when they die.
package devcluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/internal/datadir"
	"trestle/server/secret"
)

const (
	// PortStep is the distance between the nodes' ports.
	PortStep = 10
	// MaxNodes is the most that a cluster may have.
	MaxNodes = 12

	loopback    = "127.0.0.1"
	maxReplicas = 3
)

// Config describes a development cluster.
type Config struct {
	// DataDir is empty to keep the data in memory, which needs Nodes to be 1.
	DataDir string
	// EncryptionKeyFile, if set, has the keys that encrypt it.
	EncryptionKeyFile string
	// Host is where REST and public gRPC listen. All other ports are on loopback.
	Host string
	// Domain is the one that ACCOUNT.DOMAIN addresses are printed and certified for.
	Domain string
	// Port is the first node's.
	Port  int
	Nodes int
	// Ranges is how many a new cluster has. With 0 it has one for each node.
	Ranges int
	// SplitBytes is the size above which a range splits. With 0 it is the default.
	SplitBytes int64
	// KeepDeleted is how long deleted tables are kept.
	KeepDeleted time.Duration
	// Memory is each node's budget. With 0 it is the default.
	Memory   int64
	LogLevel slog.Level
	// OIDC runs an issuer of bearer tokens, and has the nodes serve TLS.
	OIDC bool
	// Notices takes the lines that tell the user about the nodes.
	Notices io.Writer
	// Ready is called once, when every node can serve requests.
	Ready func() error
}

// Addresses returns the HOST:PORT at which a client on this machine reaches each node.
func (cfg Config) Addresses() []string {
	if ip := net.ParseIP(cfg.Host); cfg.Host == "" || ip.IsUnspecified() {
		return cfg.addressesOn(loopback)
	}
	return cfg.addressesOn(cfg.Host)
}

// DomainURL returns an account's ACCOUNT.DOMAIN address on the first node.
func (cfg Config) DomainURL(account string) string {
	return server.NodeInfo{Address: cfg.addressesOn(account + "." + cfg.Domain)[0], TLS: cfg.OIDC}.RESTURL()
}

// ConsoleURL returns the address of the first node's console.
func (cfg Config) ConsoleURL() string {
	return "http://" + net.JoinHostPort(loopback, strconv.Itoa(cfg.Port+server.AdminPortOffset)) + "/"
}

func (cfg Config) addressesOn(host string) []string {
	addresses := make([]string, cfg.Nodes)
	for i := range addresses {
		addresses[i] = net.JoinHostPort(host, strconv.Itoa(cfg.Port+i*PortStep))
	}
	return addresses
}

// Run runs the cluster until ctx ends.
func Run(ctx context.Context, cfg Config) (err error) {
	c := &cluster{Config: cfg, record: Record{Nodes: cfg.addressesOn(loopback), Secret: secret.Generate()}}
	if cfg.DataDir != "" {
		keys, err := datadir.ReadKeys(cfg.EncryptionKeyFile, cfg.DataDir)
		if err != nil {
			return err
		}
		dir, err := datadir.OpenDevelopment(cfg.DataDir, cfg.Nodes, keys)
		if err != nil {
			return err
		}
		defer dir.Close()
		c.dir, c.record.Secret = dir, dir.Secret()
	} else if cfg.Nodes > 1 {
		return errors.New("--in-memory needs --nodes 1: a node that is restarted must find its data and its votes on disk")
	}
	if c.secrets, err = secret.Parse(c.record.Secret); err != nil {
		return err
	}
	if cfg.OIDC {
		stop, err := c.startIssuer(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}
	if cfg.Nodes == 1 {
		return c.runHere(ctx)
	}
	return c.runChildren(ctx)
}

type cluster struct {
	Config
	dir     *datadir.Development // nil in memory
	record  Record
	secrets secret.Ring
	tokens  *tokenKit // nil without OIDC
	// children holds the latest process of each node, if there are several nodes.
	children []atomic.Pointer[child]
}

// spec describes a node, counting from 1.
func (c *cluster) spec(number int) nodeSpec {
	spec := nodeSpec{Host: c.Host, Domain: c.Domain, Port: c.Port + (number-1)*PortStep, Secret: c.record.Secret, SplitBytes: c.SplitBytes, Memory: c.Memory, LogLevel: c.LogLevel, KeepDeleted: c.KeepDeleted}
	if c.dir != nil {
		spec.DataDir, spec.KeyFile = c.dir.NodePath(number), c.EncryptionKeyFile
	}
	if c.Nodes > 1 {
		spec.Join = c.record.Nodes
	}
	if c.OIDC {
		spec.TLSCert, spec.TLSKey, spec.OIDC = c.tokens.certFile, c.tokens.keyFile, c.tokens.Config()
	}
	return spec
}

// endpoint returns the account's URL on a node, counting from 1.
func (c *cluster) endpoint(number int) string {
	return server.NodeInfo{Address: c.Addresses()[number-1], TLS: c.OIDC}.RESTURL() + "/" + tablepb.DevAccount
}

func (c *cluster) runHere(ctx context.Context) error {
	node, err := c.spec(1).start()
	if err != nil {
		return err
	}
	err = c.serve(ctx, node.WaitReady, func(g server.Genesis) error { return node.Init(ctx, g) })
	return errors.Join(err, stop(node))
}

// serve takes nodes that are listening, makes them a cluster unless they are one, and waits until ctx ends.
func (c *cluster) serve(ctx context.Context, waitReady func(context.Context) error, initialize func(server.Genesis) error) error {
	// The record is kept only while the port is held, so it never replaces or removes that of another run.
	if remove, err := c.record.publish(c.Port); err != nil {
		c.notify("Other trestle commands will not find this cluster by themselves: %v", err)
	} else {
		defer remove()
	}
	err := initialize(c.genesis())
	if errors.Is(err, server.ErrAlreadyInitialized) {
		err = nil
		if c.Ranges != 0 {
			c.notify("--ranges applies only to a new data directory, and this one keeps the ranges that it has.")
		}
	}
	if err == nil {
		err = waitReady(ctx)
	}
	if err == nil {
		err = c.upgrade(ctx)
	}
	if err == nil && c.OIDC {
		err = c.offerTokens(ctx)
	}
	if err == nil {
		err = c.Ready()
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// upgrade spares a developer the step that lets an operator go back to an older release.
func (c *cluster) upgrade(ctx context.Context) error {
	conn, err := server.Dial(c.secrets, c.record.Nodes[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := clusterpb.NewAdminServiceClient(conn).Upgrade(ctx, &clusterpb.UpgradeRequest{Version: clusterpb.LatestVersion}); err != nil && ctx.Err() == nil {
		c.notify(`The newest features need "trestle cluster upgrade", which has failed: %s`, status.Convert(err).Message())
	}
	return nil
}

func (c *cluster) genesis() server.Genesis {
	published, _ := base64.StdEncoding.DecodeString(tablepb.DevKey) // It is a constant.
	second := make([]byte, len(published))
	rand.Read(second)
	return server.Genesis{
		Replicas: min(c.Nodes, maxReplicas), Ranges: cmp.Or(c.Ranges, c.Nodes),
		Account: tablepb.DevAccount, Keys: [][]byte{published, second},
	}
}

func (c *cluster) notify(format string, args ...any) { fmt.Fprintf(c.Notices, format+"\n", args...) }
