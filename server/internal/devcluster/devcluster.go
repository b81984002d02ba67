// Package devcluster runs the development account on this machine: on one node in this process,
// or on several child processes that are restarted when they die.
package devcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/internal/datadir"
	"trestle/server/internal/inject"
	"trestle/server/secret"
)

const (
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
	// Port is the first node's. With 0, free ports are picked.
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
	// Accounts are made, or given these keys.
	Accounts []Account
	// Faults are injected once Prepare has returned.
	Faults inject.Faults
	// Prepare, if set, is called once every node serves requests, and before any says that it is ready.
	Prepare func(Running) error
	// Ready is called after that.
	Ready func(Running) error
}

// Running is a cluster that serves requests.
type Running struct {
	// Config has the port that was picked, if any.
	Config
	// Dir is nil in memory.
	Dir *datadir.Development
	// PIDs has each node's process.
	PIDs []int
	// CertFile and TokenFile are set with OIDC.
	CertFile, TokenFile string
}

// NodeInfos says how a client on this machine reaches each node.
func (cfg Config) NodeInfos() (nodes []server.NodeInfo) {
	for _, address := range cfg.addresses() {
		nodes = append(nodes, server.NodeInfo{Address: address, TLS: cfg.OIDC})
	}
	return nodes
}

func (cfg Config) addresses() []string {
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
func (cfg Config) ConsoleURL() string { return adminURL(cfg.Port) }

func (cfg Config) addressesOn(host string) []string {
	addresses := make([]string, cfg.Nodes)
	for i := range addresses {
		addresses[i] = net.JoinHostPort(host, strconv.Itoa(cfg.Port+i*server.PortStep))
	}
	return addresses
}

// Run runs the cluster until ctx ends.
func Run(ctx context.Context, cfg Config) (err error) {
	c := &cluster{Config: cfg, record: Record{Secret: secret.Generate()}}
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
	if cfg.Port != 0 {
		return c.runOn(ctx, cfg.Port)
	}
	var name string
	if cfg.DataDir != "" {
		name, _ = filepath.Abs(cfg.DataDir) // Without it, the ports are merely others than last time.
	}
	release, err := server.OnFreePorts(cfg.Nodes, name, func(port int) error { return c.runOn(ctx, port) })
	if err == nil {
		release()
	}
	return err
}

func (c *cluster) runOn(ctx context.Context, port int) error {
	c.Port = port
	c.record.Nodes = c.addressesOn(loopback)
	if c.OIDC {
		stop, err := c.startIssuer(ctx)
		if err != nil {
			return err
		}
		defer stop()
	}
	if c.Nodes == 1 {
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
	// opened is set once the children are to have their openOrder.
	opened atomic.Bool
}

// spec describes a node, counting from 1.
func (c *cluster) spec(number int) nodeSpec {
	spec := nodeSpec{Host: c.Host, Domain: c.Domain, Port: c.Port + (number-1)*server.PortStep, Secret: c.record.Secret, SplitBytes: c.SplitBytes, Memory: c.Memory, LogLevel: c.LogLevel, KeepDeleted: c.KeepDeleted}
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
	return c.NodeInfos()[number-1].RESTURL() + "/" + tablepb.DevAccount
}

func (c *cluster) runHere(ctx context.Context) error {
	node, err := c.spec(1).start()
	if err != nil {
		return err
	}
	err = c.serve(ctx, nodeControls{
		initialize:  func(g server.Genesis) error { return node.Init(ctx, g) },
		waitServing: node.WaitReady,
		open:        func() { openOrder{c.Faults}.carryOut(node) },
	})
	return errors.Join(err, stop(node))
}

// nodeControls are the steps that differ between a node in this process and children.
type nodeControls struct {
	initialize  func(server.Genesis) error
	waitServing func(context.Context) error
	open        func()
}

// serve takes nodes that are listening, makes them a cluster unless they are one, and waits until ctx ends.
func (c *cluster) serve(ctx context.Context, nodes nodeControls) error {
	// The record is kept only while the port is held, so it never replaces or removes that of another run.
	if remove, err := c.record.publish(c.Port); err != nil {
		c.notify("Other trestle commands will not find this cluster by themselves: %v", err)
	} else {
		defer remove()
	}
	err := nodes.initialize(c.genesis())
	hasRunBefore := errors.Is(err, server.ErrAlreadyInitialized)
	if hasRunBefore {
		err = nil
		if c.Ranges != 0 {
			c.notify("--ranges applies only to a new data directory, and this one keeps the ranges that it has.")
		}
	}
	if err == nil {
		err = nodes.waitServing(ctx)
	}
	if err == nil {
		err = c.upgrade(ctx)
	}
	if err == nil && len(c.Accounts) > 0 {
		err = c.addAccounts(ctx)
	}
	if err == nil && hasRunBefore && c.lacksDevAccount(ctx) {
		// It is not made unasked, since the user may have meant to shut out its published key.
		c.notify("Warning: %s has been deleted, so the connection strings that are printed for it won't work. "+
			"To make it anew, start with --account %[1]s:%s", tablepb.DevAccount, tablepb.DevKey)
	}
	if err == nil && c.Prepare != nil {
		err = c.Prepare(c.running())
	}
	if err == nil && c.OIDC {
		err = c.offerTokens(ctx)
	}
	if err == nil {
		nodes.open()
		err = c.Ready(c.running())
	}
	if err != nil && ctx.Err() == nil {
		return err
	}
	<-ctx.Done()
	return nil
}

func (c *cluster) running() Running {
	r := Running{Config: c.Config, Dir: c.dir}
	if c.Nodes == 1 {
		r.PIDs = []int{os.Getpid()}
	}
	for i := range c.children {
		r.PIDs = append(r.PIDs, c.children[i].Load().cmd.Process.Pid)
	}
	if c.OIDC {
		r.CertFile, r.TokenFile = c.tokens.certFile, c.tokens.tokenFile
	}
	return r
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
	return server.Genesis{
		Replicas: min(c.Nodes, maxReplicas), Ranges: cmp.Or(c.Ranges, c.Nodes),
		Account: tablepb.DevAccount, Keys: [][]byte{publishedKey, randomKey()},
	}
}

func (c *cluster) notify(format string, args ...any) { fmt.Fprintf(c.Notices, format+"\n", args...) }
