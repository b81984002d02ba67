package advice

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/server/internal/human"
)

// adviseOnDownNodes says what will become of the replicas on nodes that are down, and what the operator must do.
func adviseOnDownNodes(out io.Writer, s *clusterpb.StatusResponse) {
	var down []*clusterpb.Node
	var takers uint32
	for _, n := range s.Nodes {
		if !n.Up && n.Replicas > 0 {
			down = append(down, n.Node)
		} else if n.Up && !n.RouterOnly && !n.Node.Draining {
			takers++
		}
	}
	if len(down) == 0 {
		return
	}
	isUp := func(node string) bool { return s.Node(node).GetUp() }
	fmt.Fprintf(out, "Down, with replicas: %s\n", nameNodes(down))
	switch {
	case slices.ContainsFunc(s.Ranges, func(r *clusterpb.RangeStatus) bool { return r.Range.LacksMajority(isUp) }):
		fmt.Fprint(out, `Some ranges have no majority, so they can't be rebuilt. Start those nodes again with their data, and nothing is lost.
Only if the data is gone for good, restore a backup or use "trestle recover".
`)
	case takers < s.Replicas:
		fmt.Fprintf(out, "Too few nodes are left to rebuild %s of each range. Start those nodes again, or add %s.\n",
			human.Count(s.Replicas, "replica"), human.Count(s.Replicas-takers, "node"))
	default:
		waiting := slices.DeleteFunc(down, func(n *clusterpb.Node) bool { return n.Dead || n.Draining })
		if len(waiting) == 0 {
			fmt.Fprintln(out, "Those replicas are being rebuilt on the other nodes, as their disks allow.")
			return
		}
		fmt.Fprintln(out, "Unless a node is back within --dead-after, its replicas are rebuilt on the others.")
		for _, n := range waiting {
			fmt.Fprintf(out, "If %s is gone for good, \"trestle cluster drain %s\" begins that now.\n", nameNode(n), human.Safe(n.Id))
		}
		return
	}
	if set, replicas := scaledDown(s); set != "" && os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		fmt.Fprintf(out, `If "kubectl scale" removed their pods, bring them back:
  kubectl scale statefulset %s --replicas=%d
To scale down, use "helm upgrade --set nodes=N", which drains first. Helm 4 then needs --force-conflicts.
`, set, replicas)
	}
}

var podName = regexp.MustCompile(`^([a-z][-a-z0-9]*)-([0-9]{1,4})$`)

// scaledDown returns the StatefulSet whose last pods are down with replicas, if any, and the size that has them all.
// That is never less than what it has running.
func scaledDown(s *clusterpb.StatusResponse) (set string, replicas int) {
	running := 0
	for _, n := range s.Nodes {
		name := podName.FindStringSubmatch(n.Node.Name)
		if name == nil || n.RouterOnly {
			continue
		}
		ordinal, _ := strconv.Atoi(name[2]) // The pattern has checked it.
		if n.Up {
			running = max(running, ordinal+1)
		} else if n.Replicas > 0 && ordinal >= replicas {
			set, replicas = name[1], ordinal+1
		}
	}
	if replicas <= running {
		return "", 0
	}
	return set, replicas
}

func nameNode(n *clusterpb.Node) string { return human.Safe(n.ShortLabel()) }

func nameNodes(nodes []*clusterpb.Node) string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = nameNode(n)
	}
	slices.Sort(names)
	return strings.Join(names, ", ")
}
