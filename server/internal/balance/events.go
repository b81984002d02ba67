package balance

import "fmt"

// noteSilence tells of each node that has stopped answering, or begun again.
func (b *Balancer) noteSilence(s *Survey) {
	silent := make(map[string]bool)
	for _, n := range s.nodes {
		switch silent[n.Id] = !n.up(); {
		case !n.up() && !n.Dead && !b.silent[n.Id]:
			b.Note("node", n.Id, "Does not answer")
		case n.up() && b.silent[n.Id]:
			b.Note("node", n.Id, "Answers again")
		}
	}
	b.silent = silent
}

func (b *Balancer) noteStep(s step) {
	note := func(kind, node, format string) { b.Note(kind, node, fmt.Sprintf(format, s.shard.Id)+" ("+s.why+")") }
	switch s.kind {
	case splitRange:
		note("split", s.shard.leader.Id, "Split range %d")
	case handOver:
		note("election", s.member.Node, "Was handed range %d")
	case addReplica:
		note("replica", s.member.Node, "Began to copy range %d")
	case promoteReplica:
		note("replica", s.member.Node, "Now votes in range %d")
	case removeReplica:
		note("replica", s.member.Node, "Left range %d")
	}
}
