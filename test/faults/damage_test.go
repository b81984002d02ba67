//go:build faults && linux

package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/test/harness"
	"trestle/test/must"
)

const rebuilt = "starting as a new node"

// damageFile damages any file of a node, which is either running or has just been killed.
func (n *nemesis) damageFile(nodes []*harness.Node) func() {
	// To lose a copy that is being made is a failed write, and no damage.
	n.awaitRewrites()
	node := withDisks(nodes)[0]
	damage, share, which, running := pick(n.random, harness.Damages), n.random.Float64(), n.random.Uint32(), n.random.IntN(2) == 0
	if !running {
		node.Kill()
	}
	// A running node replaces its files.
	must.Eventually(n.t, "a file to be damaged", func() error {
		files := node.Files("*")
		file := files[which%uint32(len(files))]
		n.note("%s is %s, with the node running: %v", file, damage.Name, running)
		return damage.Try(filepath.Join(node.Dir, file), share)
	})
	// It then reads all its files again, so that it can't find the damage during a later fault.
	return func() {
		node.Kill()
		n.start(node)
		n.awaitMended(node, node.Scrubbed)
	}
}

// putBack gives a node the directory that it had a while ago.
func (n *nemesis) putBack(nodes []*harness.Node) func() {
	status := n.await("the nodes' replicas", whole)
	node := nodes[slices.IndexFunc(nodes, func(node *harness.Node) bool {
		return slices.ContainsFunc(status.Nodes, func(s *clusterpb.NodeStatus) bool { return s.Replicas > 0 && n.nodeOf(status, s.Node.Id) == node })
	})]
	node.Kill()
	snapshot := n.t.TempDir()
	must.OK(n.t, os.CopyFS(snapshot, os.DirFS(node.Dir)))
	n.start(node)
	node.WaitReady()
	return func() {
		node.Kill()
		n.wipeDisk(node)
		must.OK(n.t, os.CopyFS(node.Dir, os.DirFS(snapshot)))
		before := strings.Count(logOf(node), rebuilt)
		n.start(node)
		n.awaitMended(node, func() error {
			if strings.Count(logOf(node), rebuilt) == before {
				return errors.New("it runs on what was put back")
			}
			return nil
		})
	}
}

// awaitMended starts the node again if it has given up waiting for a busy cluster to show that it can be spared.
func (n *nemesis) awaitMended(node *harness.Node, mended func() error) {
	must.Eventually(n.t, fmt.Sprintf("node %d to be mended", node.Index), func() error {
		if node.Exited() {
			if n.note("node %d has exited", node.Index); !strings.Contains(node.Log(), " is damaged (") {
				n.t.Fatalf("node %d exited without naming its damage", node.Index)
			}
			n.start(node)
		}
		return errors.Join(node.Ready(), mended())
	})
	n.await("the ranges to be whole again", whole)
}

// expectNoFalseDamage fails a run in which a node took anything else for damage, such as a full disk or a miscounted sum.
// Being rebuilt would otherwise hide that.
func (n *nemesis) expectNoFalseDamage() {
	counts := n.counts.all()
	if done, found := counts["damaged file"]+counts["directory put back"], n.logged(rebuilt); found > done {
		n.t.Errorf("%d nodes were rebuilt, but only %d were damaged", found, done)
	}
	for _, finding := range []string{"are not those that were written", "but its leader has another"} {
		if n.logged(finding) > 0 {
			n.t.Errorf("a node has logged %q", finding)
		}
	}
}
