package clusterpb

import "cmp"

// Replaces reports whether n stands where another node stood. Addresses get reused, so names come first.
func (n *Node) Replaces(other *Node) bool {
	switch {
	case other == nil || n.Id == other.Id:
		return false
	case n.Name != "" && other.Name != "":
		return n.Name == other.Name
	default:
		return n.Address == other.Address
	}
}

// Label names the node for an operator.
func (n *Node) Label() string {
	if name := cmp.Or(n.Name, n.Address); name != "" {
		return n.Id + " (" + name + ")"
	}
	return n.Id
}

// ShortLabel is the node's name, or else its address, or else its id.
func (n *Node) ShortLabel() string { return cmp.Or(n.GetName(), n.GetAddress(), n.GetId()) }
