//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"trestle/server"
	"trestle/test/harness"
	"trestle/test/internal/sandbox"
	"trestle/test/must"
)

// Each node has a network namespace, with one link to the tests' own. That one routes between the nodes and
// holds the clients, so rules there can tell any sender and receiver apart.

var ruleTables atomic.Int32

// connect makes a namespace, and returns its path and its address.
func (l *lab) connect() (namespace, host string) {
	h, err := sandbox.NewHost()
	must.OK(l.t, err)
	l.t.Cleanup(func() { must.OK(l.t, h.Remove()) })
	l.links = append(l.links, filepath.Base(h.Namespace))
	return h.Namespace, h.Address
}

// bytesSentTo returns all that the link to a node has carried towards it.
func (l *lab) bytesSentTo(node int) (int, error) {
	const sentColumn = 8
	devices, err := os.ReadFile("/proc/net/dev")
	for line := range strings.Lines(string(devices)) {
		if name, counters, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == l.links[node] {
			return strconv.Atoi(strings.Fields(counters)[sentColumn])
		}
	}
	return 0, errors.Join(err, fmt.Errorf("there are no counters for %s", l.links[node]))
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
	must.OK(l.t, sandbox.Run(fmt.Sprintf("table ip %s {\nchain rules {\ntype filter hook %s priority 0\n%s\n}\n}\n",
		table, where, strings.Join(rules, "\n")), "nft", "-f", "-"))
	return func() { must.OK(l.t, sandbox.Run("", "nft", "delete", "table", "ip", table)) }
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

// loseReplies lets requests to some ports through, but breaks the connection when some of the answers are sent.
// Merely dropping them would only delay them, since TCP sends them again.
func loseReplies(from []*harness.Node, percent int, portOffsets ...int) (rules []string) {
	for _, offset := range portOffsets {
		rules = append(rules, fmt.Sprintf("ip saddr %s tcp sport %d tcp flags & psh == psh numgen random mod 100 < %d reject with tcp reset",
			hosts(from), server.DefaultPort+offset, percent))
	}
	return rules
}
