package harness

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"trestle/server/secret"
)

// Options describe a cluster.
type Options struct {
	// Nodes is 3 if it is 0.
	Nodes int
	// ServeFlags and InitFlags are added to those of "trestle serve" and "trestle init".
	ServeFlags, InitFlags []string
}

// Cluster is a set of "trestle serve" processes, with their data on disk.
type Cluster struct {
	Nodes  []*Node
	Secret string

	t       testing.TB
	options Options
}

// Node is one member of a Cluster. Its Process is its latest run.
type Node struct {
	*Process
	Endpoint
	Dir string

	cluster *Cluster
	index   int
	runs    int
}

// StartCluster starts nodes, runs "trestle init", and waits until every node is ready.
func StartCluster(t testing.TB, o Options) *Cluster {
	t.Helper()
	c := StartEmptyNodes(t, o)
	first := c.Nodes[0]
	cmd := Command(t, append(c.Env(), "TRESTLE_ACCOUNT_KEY="+first.Key),
		append([]string{"init", "--join", strings.Join(c.Addresses(), ","), "--account", first.Account}, o.InitFlags...)...)
	if code := Start(t, "trestle init", cmd).Wait(); code != 0 {
		t.Fatalf("trestle init exited with %d", code)
	}
	c.WaitReady()
	return c
}

// StartEmptyNodes starts nodes that are yet to be made a cluster.
func StartEmptyNodes(t testing.TB, o Options) *Cluster {
	t.Helper()
	if o.Nodes == 0 {
		o.Nodes = 3
	}
	c := &Cluster{Secret: secret.Generate(), t: t, options: o}
	key := NewKey()
	for i := range o.Nodes {
		endpoint := Endpoint{Port: Ports(t), Account: "testaccount", Key: key}
		c.Nodes = append(c.Nodes, &Node{Endpoint: endpoint, Dir: t.TempDir(), cluster: c, index: i})
	}
	for _, n := range c.Nodes {
		n.Start()
	}
	return c
}

// NewKey returns a random account key in base64.
func NewKey() string {
	key := make([]byte, 64)
	_, _ = rand.Read(key) // It never fails.
	return base64.StdEncoding.EncodeToString(key)
}

// Env returns the variables that a command needs to talk to the cluster's nodes.
func (c *Cluster) Env() []string { return []string{"TRESTLE_CLUSTER_SECRET=" + c.Secret} }

// Addresses names each node as --join does.
func (c *Cluster) Addresses() []string {
	addresses := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		addresses[i] = Address(n.Port)
	}
	return addresses
}

// WaitReady waits until every node can serve requests.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	for _, n := range c.Nodes {
		n.WaitReady()
	}
}

// Start runs the node, which must not be running, without waiting for it. To move a node, change its Port first.
func (n *Node) Start() {
	c := n.cluster
	c.t.Helper()
	n.runs++
	args := []string{"serve", "--data", n.Dir, "--host", Host, "--port", strconv.Itoa(n.Port), "--join", strings.Join(c.Addresses(), ",")}
	n.Process = Start(c.t, fmt.Sprintf("node %d (run %d)", n.index, n.runs), Command(c.t, c.Env(), append(args, c.options.ServeFlags...)...))
}

// WaitReady waits until the node can serve requests.
func (n *Node) WaitReady() {
	n.cluster.t.Helper()
	n.Eventually(n.name+" to be ready", n.Ready)
}
