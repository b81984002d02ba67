//go:build faults && linux

package faults

import (
	"fmt"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/test/harness"
)

// newKey puts a key first in the file that all the nodes share. The old ones stay, for directories that are put back.
func (l *lab) newKey(key string) {
	l.keys = append([]string{key}, l.keys...)
	harness.WriteKeyFile(l.t, l.keyFile, l.keys...)
}

// changeKey rotates the key or, at times, turns encryption off. A node that has no key file gets one at its next start.
// One node is killed at about the time when it rewrites its files.
func (n *nemesis) changeKey(nodes []*harness.Node) func() {
	n.newKey(pick(n.random, []string{harness.NewEncryptionKey(), harness.NewEncryptionKey(), harness.NewEncryptionKey(), "plain"}))
	for _, node := range n.Nodes {
		if !slices.Contains(node.ServeFlags, n.keyFile) {
			node.ServeFlags = slices.Concat(node.ServeFlags, []string{"--encryption-key-file", n.keyFile})
		}
	}
	time.Sleep(around(n.random, 500*time.Millisecond))
	return n.kill(withDisks(nodes)[:1])
}

// awaitRewrites waits until no node's stores need an old key.
func (l *lab) awaitRewrites() {
	l.await("the nodes to have rewritten their files", func(status *clusterpb.StatusResponse) error {
		for _, n := range status.Nodes {
			if len(n.Encryption.GetNeededKeys()) > 0 || n.Encryption.GetProblem() != "" {
				return fmt.Errorf("node %s reports %v", n.Node.Id, n.Encryption)
			}
		}
		return nil
	})
}
