package harness

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// Options describe a cluster.
type Options struct {
	// Nodes is 3 if it is 0.
	Nodes int
	// ServeFlags and InitFlags are added to those of "trestle serve" and "trestle init".
	ServeFlags, InitFlags []string
	// Binary is the path of the command that makes the cluster, or "" for the one built from this source.
	Binary string
	// Named gives the nodes the names n0, n1 and so on.
	Named bool
	// Machine, if set, says where the node with an index runs. Otherwise all share this machine's loopback address.
	Machine func(index int) Machine
}

// Machine gives one node an address, and so every port, to itself.
type Machine struct {
	Host, Dir string
	// Enter is a command, by its full path, that replaces itself with the rest of its arguments on the machine.
	Enter []string
	// Env holds more variables, each as NAME=VALUE.
	Env []string
}

// Cluster is a set of "trestle serve" processes, with their data on disk.
type Cluster struct {
	Nodes  []*Node
	Secret string

	t       testing.TB
	options Options
	key     string
}

// Node is one member of a Cluster. Its Process is its latest run.
type Node struct {
	*Process
	Endpoint
	Dir   string
	Index int
	// Binary, ServeFlags and Env are for the next run. They begin as in the cluster's Options.
	Binary          string
	ServeFlags, Env []string
	// Runs ends with the latest.
	Runs []*Process

	cluster *Cluster
	machine Machine
}

// StartCluster starts nodes, runs "trestle init", and waits until every node is ready.
func StartCluster(t testing.TB, o Options) *Cluster {
	t.Helper()
	c := StartEmptyNodes(t, o)
	first := c.Nodes[0]
	sh := c.Shell().With("TRESTLE_ACCOUNT_KEY=" + first.Key)
	sh.Binary = o.Binary
	p := sh.Start(append([]string{"init", "--account", first.Account}, o.InitFlags...)...)
	if code := p.Wait(); code != 0 {
		t.Fatalf("trestle init exited with %d", code)
	}
	p.Quiet = true // It has printed the account's key.
	c.WaitReady()
	return c
}

// StartEmptyNodes starts nodes that are yet to be made a cluster.
func StartEmptyNodes(t testing.TB, o Options) *Cluster {
	t.Helper()
	if o.Nodes == 0 {
		o.Nodes = 3
	}
	c := NewCluster(t, o)
	for range o.Nodes {
		c.AddNode()
	}
	for _, n := range c.Nodes {
		n.Start()
	}
	return c
}

// NewCluster returns a cluster with no nodes yet.
func NewCluster(t testing.TB, o Options) *Cluster {
	return &Cluster{Secret: NewKey(), t: t, options: o, key: NewKey()}
}

// AddNode makes room for one more node, and returns it without starting it.
func (c *Cluster) AddNode() *Node {
	c.t.Helper()
	n := &Node{Endpoint: Endpoint{Account: "testaccount", Key: c.key}, Index: len(c.Nodes), cluster: c}
	n.Binary, n.ServeFlags = c.options.Binary, c.options.ServeFlags
	if c.options.Machine == nil {
		n.Port, n.Dir = Ports(c.t), c.t.TempDir()
	} else {
		n.machine = c.options.Machine(n.Index)
		n.Host, n.Port, n.Dir, n.Env = n.machine.Host, defaultPort, n.machine.Dir, n.machine.Env
	}
	c.Nodes = append(c.Nodes, n)
	return n
}

// NewKey returns a random account key in base64.
func NewKey() string {
	key := make([]byte, 64)
	_, _ = rand.Read(key) // It never fails.
	return base64.StdEncoding.EncodeToString(key)
}

// Shell returns an operator's shell, which has the cluster's secret and the addresses of the nodes that it has now.
func (c *Cluster) Shell() Shell {
	return NewShell(c.t, "TRESTLE_CLUSTER_SECRET="+c.Secret, "TRESTLE_JOIN="+strings.Join(c.Addresses(), ","))
}

// Endpoints returns each node's endpoint.
func (c *Cluster) Endpoints() (endpoints []Endpoint) {
	for _, n := range c.Nodes {
		endpoints = append(endpoints, n.Endpoint)
	}
	return endpoints
}

// Addresses names each node as --join does.
func (c *Cluster) Addresses() []string {
	addresses := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		addresses[i] = n.Address(0)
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
	args := []string{"serve", "--data", n.Dir, "--host", cmp.Or(n.Host, Host), "--port", strconv.Itoa(n.Port), "--join", strings.Join(c.Addresses(), ",")}
	if c.options.Named {
		args = append(args, "--name", fmt.Sprint("n", n.Index))
	}
	sh := NewShell(c.t, "TRESTLE_CLUSTER_SECRET="+c.Secret).With(n.Env...)
	sh.Binary = n.Binary
	cmd := sh.Command(append(args, n.ServeFlags...)...)
	if enter := n.machine.Enter; len(enter) > 0 {
		cmd.Path, cmd.Args = enter[0], slices.Concat(enter, cmd.Args)
	}
	n.Process = Start(c.t, fmt.Sprintf("node %d (run %d)", n.Index, len(n.Runs)+1), cmd)
	n.Runs = append(n.Runs, n.Process)
}

// WaitReady waits until the node has caught up.
func (n *Node) WaitReady() {
	n.cluster.t.Helper()
	n.Eventually(n.name+" to be ready", n.Ready)
}

// StartAndWait runs the node, and waits until it has caught up.
func (n *Node) StartAndWait() {
	n.cluster.t.Helper()
	n.Start()
	n.WaitReady()
}
