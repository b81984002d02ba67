//go:build faults && linux

package faults

import (
	"fmt"
	"strings"
	"sync/atomic"

	"trestle/server"
	"trestle/test/harness"
)

// Each node has a network namespace, with one link to the tests' own. That one routes between the nodes and
// holds the clients, so rules there can tell any sender and receiver apart.

var links, ruleTables atomic.Int32

// connect makes a namespace, and returns its path and its address.
func (l *lab) connect() (namespace, host string) {
	number := links.Add(1)
	name, subnet := fmt.Sprint("node", number), fmt.Sprintf("10.%d.%d", number/256, number%256)
	must(l.t, tool(fmt.Sprintf(`netns add %[1]s
		link add %[1]s type veth peer name eth0 netns %[1]s
		address add %[2]s.1/24 dev %[1]s
		link set dev %[1]s up
`, name, subnet), "ip", "-batch", "-"))
	l.t.Cleanup(func() { must(l.t, tool("", "ip", "netns", "delete", name)) })
	namespace = "/run/netns/" + name
	must(l.t, tool(fmt.Sprintf(`link set lo up
		address add %[1]s.2/24 dev eth0
		link set eth0 up
		route add default via %[1]s.1
`, subnet), "nsenter", "--net="+namespace, "ip", "-batch", "-"))
	return namespace, subnet + ".2"
}

// hook is where a rule sees packets.
type hook string

const (
	betweenNodes hook = "forward"
	toClients    hook = "input"
)

// filter puts nftables rules in force, all at one instant, until heal is called.
func (l *lab) filter(where hook, rules ...string) (heal func()) {
	table := fmt.Sprint("fault", ruleTables.Add(1))
	must(l.t, tool(fmt.Sprintf("table ip %s {\nchain rules {\ntype filter hook %s priority 0\n%s\n}\n}\n",
		table, where, strings.Join(rules, "\n")), "nft", "-f", "-"))
	return func() { must(l.t, tool("", "nft", "delete", "table", "ip", table)) }
}

func hosts(nodes []*harness.Node) string {
	var list []string
	for _, n := range nodes {
		list = append(list, n.Host)
	}
	return "{ " + strings.Join(list, ", ") + " }"
}

func path(from, to []*harness.Node) string {
	return "ip saddr " + hosts(from) + " ip daddr " + hosts(to)
}

// isolate silently drops all that passes between some nodes and the rest. Clients still reach both sides.
func (l *lab) isolate(nodes ...*harness.Node) (heal func()) {
	return l.filter(betweenNodes, path(nodes, l.others(nodes...))+" drop", path(l.others(nodes...), nodes)+" drop")
}

// loseReplies lets requests to some ports through, but breaks the connection in place of a part of the answers.
// Merely dropping them would only delay them, since TCP sends them again.
func loseReplies(from []*harness.Node, percent int, portOffsets ...int) (rules []string) {
	for _, offset := range portOffsets {
		rules = append(rules, fmt.Sprintf("ip saddr %s tcp sport %d tcp flags & psh == psh numgen random mod 100 < %d reject with tcp reset",
			hosts(from), server.DefaultPort+offset, percent))
	}
	return rules
}
