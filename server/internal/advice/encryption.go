package advice

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"trestle/partition/encryption"
	"trestle/proto/clusterpb"
	"trestle/server/internal/human"
)

// printEncryption says that keys may be removed only if every node that holds data has said so. It prints nothing
// unless some node has a key file, and reports whether there is nothing to attend to.
func printEncryption(out io.Writer, s *clusterpb.StatusResponse) (settled bool) {
	var nodes []*clusterpb.NodeStatus
	for _, n := range byAddress(s) {
		if !n.RouterOnly {
			nodes = append(nodes, n)
		}
	}
	if !slices.ContainsFunc(nodes, func(n *clusterpb.NodeStatus) bool { return n.GetEncryption() != nil }) {
		return true
	}
	first := nodes[0].Encryption
	if !slices.ContainsFunc(nodes, func(n *clusterpb.NodeStatus) bool {
		return !n.Encryption.Done() || n.Encryption.Problem != "" || n.Encryption.Key != first.Key
	}) {
		if first.Key == encryption.Plain {
			fmt.Fprint(out, "No node is encrypted.")
		} else {
			fmt.Fprintf(out, "Every node is %s.", describeKey(first.Key))
		}
		if slices.ContainsFunc(nodes, func(n *clusterpb.NodeStatus) bool { return len(n.Encryption.OtherKeys) > 0 }) {
			fmt.Fprint(out, " Only the first key of the key file is needed now.")
		}
		fmt.Fprintln(out)
		return true
	}
	for _, n := range nodes {
		switch e := n.Encryption; {
		case !n.Up:
			fmt.Fprintf(out, "Node %s does not answer, and may need any of its encryption keys.\n", n.Node.Id)
		case e == nil:
			fmt.Fprintf(out, "Node %s is %s.\n", n.Node.Id, describeKey(encryption.Plain))
		case e.Problem != "":
			fmt.Fprintf(out, "Node %s could not start again with its key file: %s.\n", n.Node.Id, human.Safe(e.Problem))
		case len(e.NeededKeys) > 0:
			fmt.Fprintf(out, "Node %s has %s left to rewrite until it is %s.\n", n.Node.Id, human.Size(e.PendingBytes), describeKey(e.Key))
		case len(e.SetAsideKeys) > 0:
			var kinds []string
			for _, id := range e.SetAsideKeys {
				kinds = append(kinds, describeKey(id))
			}
			fmt.Fprintf(out, "Node %s is %s, but for its damaged-* folders, which are %s.\n", n.Node.Id, describeKey(e.Key), strings.Join(kinds, " or "))
		default:
			fmt.Fprintf(out, "Node %s is %s.\n", n.Node.Id, describeKey(e.Key))
		}
	}
	return false
}

func describeKey(id string) string {
	if id == encryption.Plain {
		return "not encrypted"
	}
	return "encrypted with key " + human.Safe(id)
}
