package advice

import (
	"strconv"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

func TestOldKeysAreLetGoOnlyOnceEveryNodeIsDone(t *testing.T) {
	up := func(e *clusterpb.Encryption) *clusterpb.NodeStatus {
		return &clusterpb.NodeStatus{Up: true, Encryption: e}
	}
	printed := func(nodes ...*clusterpb.NodeStatus) string {
		for i, n := range nodes {
			n.Node = &clusterpb.Node{Id: strconv.Itoa(i + 1)}
		}
		var out strings.Builder
		printEncryption(&out, &clusterpb.StatusResponse{Nodes: nodes})
		return out.String()
	}
	done := up(&clusterpb.Encryption{Key: "b", OtherKeys: []string{"a"}})
	must.Equal(t, printed(up(nil)), "")
	must.Equal(t, printed(up(&clusterpb.Encryption{Key: "plain"})), "No node is encrypted.\n")
	must.Equal(t, printed(done, &clusterpb.NodeStatus{Up: true, RouterOnly: true}),
		"Every node is encrypted with key b. Only the first key of the key file is needed now.\n")
	for line, other := range map[string]*clusterpb.NodeStatus{
		"does not answer, and may need any of its encryption keys":    {},
		"is encrypted with key a":                                     up(&clusterpb.Encryption{Key: "a"}),
		"has 2.0KiB left to rewrite until it is encrypted with key b": up(&clusterpb.Encryption{Key: "b", NeededKeys: []string{"a"}, PendingBytes: 2048}),
	} {
		must.Equal(t, printed(done, other), "Node 1 is encrypted with key b.\nNode 2 "+line+".\n")
	}
}
