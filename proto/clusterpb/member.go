// Package clusterpb is what nodes store and say to each other.
package clusterpb

// FindReplica returns the member with the given replica id, or nil.
func FindReplica(members []*Member, replica uint64) *Member {
	for _, member := range members {
		if member.Replica == replica {
			return member
		}
	}
	return nil
}

// MemberOn returns the range's member on the given node, or nil.
func (d *RangeDescriptor) MemberOn(node string) *Member {
	for _, member := range d.GetMembers() {
		if member.Node == node {
			return member
		}
	}
	return nil
}
