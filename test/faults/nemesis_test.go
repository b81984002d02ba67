//go:build faults && linux

package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"time"

	"trestle/server"
	"trestle/test/harness"
	"trestle/test/must"
)

// fault is one way to break a cluster.
type fault struct {
	name   string
	weight int
	// lasts is the mean length. A fault that gives the other nodes no sign has to outlast an election timeout.
	lasts time.Duration
	// inject is given the nodes in order of preference, and returns how to undo what it did.
	inject func(n *nemesis, targets []*harness.Node) (heal func())
	// alone is set for a fault that must start from a whole cluster.
	alone bool
}

const (
	brief = 1200 * time.Millisecond
	long  = 2800 * time.Millisecond
	rest  = 400 * time.Millisecond
)

// The faults of machines stop and start processes, so they come one at a time. Any other fault may overlap one.
var (
	machineFaults = []fault{
		{name: "kill one", weight: 3, lasts: long, inject: func(n *nemesis, nodes []*harness.Node) func() { return n.kill(nodes[:1]) }},
		{name: "kill a majority", weight: 2, lasts: brief, inject: func(n *nemesis, nodes []*harness.Node) func() { return n.kill(majority(nodes)) }},
		{name: "kill all", weight: 1, lasts: rest, inject: (*nemesis).kill},
		{name: "SIGTERM", weight: 2, lasts: brief, inject: (*nemesis).terminate},
		{name: "SIGSTOP", weight: 3, lasts: long, inject: (*nemesis).freeze},
		{name: "nearly full disk", weight: 2, lasts: brief, inject: (*nemesis).nearlyFill},
		{name: "full disk", weight: 2, lasts: brief, inject: (*nemesis).fill},
		{name: "new encryption key", weight: 3, lasts: rest, inject: (*nemesis).changeKey},
		{name: "wiped disk", weight: 1, lasts: rest, inject: (*nemesis).wipe, alone: true},
		{name: "damaged file", weight: 3, lasts: brief, inject: (*nemesis).damageFile, alone: true},
		{name: "directory put back", weight: 2, lasts: brief, inject: (*nemesis).putBack, alone: true},
	}
	otherFaults = []fault{
		{name: "partition", weight: 3, lasts: long, inject: (*nemesis).partition},
		{name: "one-way partition", weight: 2, lasts: long, inject: (*nemesis).partitionOneWay},
		{name: "partition with resets", weight: 4, lasts: brief, inject: (*nemesis).refuse},
		{name: "lost replies to nodes", weight: 3, lasts: brief, inject: (*nemesis).loseNodeReplies},
		{name: "lost replies to clients", weight: 2, lasts: brief, inject: (*nemesis).loseClientReplies},
		{name: "clock forward", weight: 1, lasts: brief, inject: func(n *nemesis, nodes []*harness.Node) func() { return n.jump(nodes, 1) }},
		{name: "clock back", weight: 1, lasts: brief, inject: func(n *nemesis, nodes []*harness.Node) func() { return n.jump(nodes, -1) }},
	}
)

// nemesis injects the faults of one seed.
type nemesis struct {
	*lab
	random *rand.Rand
	counts *tally
}

func (n *nemesis) run(count int) {
	// The plan is made first, so that how the run goes can't change it.
	var plan [][]fault
	for count > 0 {
		together := []fault{n.choose(slices.Concat(machineFaults, otherFaults))}
		isMachine := slices.ContainsFunc(machineFaults, func(f fault) bool { return f.name == together[0].name })
		if isMachine && !together[0].alone && count > 1 && n.random.IntN(3) == 0 {
			together = append(together, n.choose(otherFaults))
		}
		plan, count = append(plan, together), count-len(together)
	}
	for _, together := range plan {
		if n.t.Failed() {
			return
		}
		n.strike(together)
	}
}

func (n *nemesis) choose(faults []fault) fault {
	var lots []fault
	for _, f := range faults {
		lots = append(lots, slices.Repeat([]fault{f}, f.weight)...)
	}
	return pick(n.random, lots)
}

func (n *nemesis) strike(together []fault) {
	if together[0].alone {
		n.await("the ranges to be whole before the fault "+together[0].name, whole)
	}
	var heals []func()
	var lasts time.Duration
	leaders := n.leaders()
	for _, f := range together {
		targets := n.targets(leaders)
		n.note("%s, first on node %d", f.name, targets[0].Index)
		heals, lasts = append(heals, f.inject(n, targets)), max(lasts, f.lasts)
		n.counts.add(f.name, 1)
	}
	time.Sleep(around(n.random, lasts))
	for _, heal := range slices.Backward(heals) {
		heal()
	}
	n.note("healed")
	time.Sleep(around(n.random, rest))
	n.expectRunning()
}

func (n *nemesis) expectRunning() {
	for _, node := range n.Nodes {
		if node.Exited() {
			n.t.Fatalf("node %d exited by itself, with %d", node.Index, node.Wait())
		}
	}
}

// leaders returns each range's leader. Some or all may be missing, so soon after the last fault.
func (n *nemesis) leaders() (leaders []*harness.Node) {
	status, _ := n.status(n.t.Context(), n.random.IntN(len(n.Nodes)))
	for _, r := range status.GetRanges() {
		if leader := n.nodeOf(status, r.Leader); leader != nil {
			leaders = append(leaders, leader)
		}
	}
	return leaders
}

// targets shuffles the nodes, and mostly puts a leader first.
func (n *nemesis) targets(leaders []*harness.Node) []*harness.Node {
	nodes := slices.Clone(n.Nodes)
	n.random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if aim, which := n.random.IntN(5) > 0, n.random.Uint32(); aim && len(leaders) > 0 {
		i := slices.Index(nodes, leaders[which%uint32(len(leaders))])
		nodes[0], nodes[i] = nodes[i], nodes[0]
	}
	return nodes
}

// some returns the first node or, at times, more or all of them.
func (n *nemesis) some(nodes []*harness.Node) []*harness.Node {
	return nodes[:pick(n.random, []int{1, 1, 2, len(nodes)})]
}

// withDisks leaves out router-only nodes.
func withDisks(nodes []*harness.Node) []*harness.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *harness.Node) bool { return node.Dir == "" })
}

func majority(nodes []*harness.Node) []*harness.Node {
	nodes = withDisks(nodes)
	return nodes[:len(nodes)/2+1]
}

func (n *nemesis) kill(nodes []*harness.Node) func() {
	for _, node := range nodes {
		node.Signal(syscall.SIGKILL)
	}
	return func() {
		for _, node := range nodes {
			node.Wait()
			n.start(node)
		}
	}
}

func (n *nemesis) terminate(nodes []*harness.Node) func() {
	// A signal that comes before the program has begun to listen for it just kills it.
	nodes[0].WaitForLog("msg=listening")
	nodes[0].Signal(syscall.SIGTERM)
	return func() {
		if code := nodes[0].Wait(); code != 0 {
			n.t.Errorf("node %d exited with %d after SIGTERM", nodes[0].Index, code)
		}
		n.start(nodes[0])
	}
}

func (n *nemesis) freeze(nodes []*harness.Node) func() {
	nodes[0].Signal(syscall.SIGSTOP)
	return func() { nodes[0].Signal(syscall.SIGCONT) }
}

// nearlyFill leaves either less than a node's reserve, which stops writes, or less than half, which stops its replicas.
func (n *nemesis) nearlyFill(nodes []*harness.Node) func() {
	var heals []func()
	for _, node := range n.some(withDisks(nodes)) {
		heals = append(heals, n.fillDisk(node, pick(n.random, []int64{220 << 20, 100 << 20})))
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

// fill leaves no room at all. A running node may get by on files that it has set aside, so at times it is restarted too.
func (n *nemesis) fill(nodes []*harness.Node) func() {
	nodes = withDisks(nodes)
	node := nodes[0]
	makeRoom := n.fillDisk(node, 0)
	if n.random.IntN(2) == 0 {
		n.kill(nodes[:1])()
	}
	return func() {
		makeRoom()
		// A node that has met the error may be yet to exit.
		must.Eventually(n.t, fmt.Sprintf("node %d to be ready once its disk has room", node.Index), func() error {
			err := node.Ready()
			if node.Exited() {
				if n.note("node %d has exited", node.Index); !strings.Contains(node.Log(), syscall.ENOSPC.Error()) {
					n.t.Fatalf("node %d exited without blaming its full disk", node.Index)
				}
				n.start(node)
				return fmt.Errorf("it exited with %d", node.Runs[len(node.Runs)-2].Wait())
			}
			return err
		})
	}
}

func (n *nemesis) wipe(nodes []*harness.Node) func() {
	nodes = withDisks(nodes)
	nodes[0].Kill()
	n.wipeDisk(nodes[0])
	return func() { n.start(nodes[0]) }
}

// partition cuts off one node or two, or else cuts just one link.
func (n *nemesis) partition(nodes []*harness.Node) func() {
	if size := pick(n.random, []int{0, 1, 1, 2}); size > 0 {
		return n.isolate(nodes[:size]...)
	}
	return n.filter(betweenNodes, path(nodes[:2], nodes[:2])+" drop")
}

// partitionOneWay stops either a node's packets or its calls, in one direction. With calls, the
// connections that were made from the other side go on working.
func (n *nemesis) partitionOneWay(nodes []*harness.Node) func() {
	from, to := nodes[:1], nodes[1:]
	if n.random.IntN(2) == 0 {
		from, to = to, from
	}
	calls := fmt.Sprint(" tcp dport ", server.DefaultPort+server.ClusterPortOffset)
	return n.filter(betweenNodes, path(from, to)+pick(n.random, []string{"", calls})+" drop")
}

// refuse makes a leader look dead to its peers, which elect another at once. Its own packets vanish, so it
// believes that it leads for as long as it can, and clients still reach it: the best chance for a stale read.
func (n *nemesis) refuse(nodes []*harness.Node) func() {
	inward := path(nodes[1:], nodes[:1])
	return n.filter(betweenNodes, inward+" meta l4proto tcp reject with tcp reset", inward+" drop", path(nodes[:1], nodes[1:])+" drop")
}

func (n *nemesis) loseNodeReplies(nodes []*harness.Node) func() {
	return n.filter(betweenNodes, loseReplies(n.some(nodes), 20, server.ClusterPortOffset)...)
}

func (n *nemesis) loseClientReplies(nodes []*harness.Node) func() {
	return n.filter(toClients, loseReplies(n.some(nodes), 20, 0, server.GRPCPortOffset)...)
}

// jump sets clocks wrong by too little for the cluster to notice, or by far more. Healing is a jump the other way.
func (n *nemesis) jump(nodes []*harness.Node, sign int) func() {
	return n.setClocks(n.some(nodes), time.Duration(sign)*pick(n.random, []time.Duration{3 * time.Second, time.Minute, 48 * time.Hour}))
}
