package clusterpb

// Node returns the status of the node with an id, or nil.
func (s *StatusResponse) Node(id string) *NodeStatus {
	for _, n := range s.Nodes {
		if n.Node.Id == id {
			return n
		}
	}
	return nil
}

// Label is Node.Label by id. It returns just the id of a node that the status lacks.
func (s *StatusResponse) Label(id string) string {
	if n := s.Node(id); n != nil {
		return n.Node.Label()
	}
	return id
}

// UnderReplicated is false of a leaderless range, since only a leader knows which replicas have caught up.
func (r *RangeStatus) UnderReplicated() bool {
	return !r.Leaderless() && len(r.Healthy) < int(r.Wanted)
}
