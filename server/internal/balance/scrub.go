package balance

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

// To scrub a range is to have each of its replicas read and hash all that it holds, at one point in the log.
// The replicas keep and report their latest results, so any survey can compare them. A difference is then told to
// each of them, so that it outlasts the absence of the one that differs.

const (
	// A range whose sum is unknown, or whose replicas have no result in common, is scrubbed again after this long.
	// Any sooner, and one with many bulk deletes would be read without end.
	rescrubAfter = time.Minute
	// A scrub that has been asked for has this long to show in the reports.
	scrubTimeout = 10 * time.Second
	// A node scrubs this many ranges at once, counting each as one more for each of its MiB.
	scrubsAtOnce = 16
)

// hostedReplica is a node's report of its replica of a range.
type hostedReplica struct {
	node *node
	*clusterpb.ReplicaReport
}

// copies returns the reports of the range's members that have state.
func (r *shard) copies() []hostedReplica {
	return slices.DeleteFunc(slices.Clone(r.replicas), func(h hostedReplica) bool { return clusterpb.FindReplica(r.Members, h.Replica) == nil })
}

func (h hostedReplica) scrubAt(at *clusterpb.Scrub) *clusterpb.Scrub {
	if i := slices.IndexFunc(h.Scrubs, func(s *clusterpb.Scrub) bool { return s.Index == at.Index && s.CommandsAhead == at.CommandsAhead }); i >= 0 {
		return h.Scrubs[i]
	}
	return nil
}

// compare says what each replica holds, if any two are known to differ.
func (r *shard) compare() []*clusterpb.Copy {
	copies := r.copies()
	for i, a := range copies {
		for _, b := range copies[:i] {
			for _, ours := range slices.Backward(a.Scrubs) {
				if theirs := b.scrubAt(ours); theirs != nil && theirs.Checksum != ours.Checksum {
					return describeScrub(copies, ours)
				} else if theirs != nil {
					break
				}
			}
		}
	}
	// Two replicas that have applied the same entries must have the same state record, with its size and its sum.
	for i, a := range copies {
		isLevel := func(b hostedReplica) bool { return a.AtRest && b.AtRest && b.State.Index == a.State.Index }
		if first := slices.IndexFunc(copies[:i], isLevel); first >= 0 && !proto.Equal(a.State, copies[first].State) {
			return describeStates(slices.DeleteFunc(copies, func(b hostedReplica) bool { return !isLevel(b) }))
		}
	}
	return nil
}

// disputed is differing, or else how the replicas were last known to differ, if they have not all agreed since.
func (r *shard) disputed() []*clusterpb.Copy {
	known := r.differing
	for _, h := range r.copies() {
		if len(known) == 0 {
			known = h.Disputed
		}
	}
	return known
}

type dispute struct {
	hostedReplica
	copies []*clusterpb.Copy
}

// disputes returns what to tell the replicas that have yet to hear of a difference, or of its end.
func (s *Survey) disputes() (news []dispute) {
	for _, r := range s.ranges {
		differing := r.differing
		last, _ := r.lastScrub()
		agreed := len(differing) == 0 && last != nil && s.canScrub(r) && !slices.ContainsFunc(r.copies(), func(h hostedReplica) bool { return h.Scrubbing })
		for _, h := range r.copies() {
			// A difference in state records brings on a scrub, which says more.
			if agreed && len(h.Disputed) > 0 || len(differing) > 0 && differing[0].Entities != nil && len(h.Disputed) == 0 {
				news = append(news, dispute{h, differing})
			}
		}
	}
	return news
}

func describeScrub(copies []hostedReplica, at *clusterpb.Scrub) (described []*clusterpb.Copy) {
	for _, h := range copies {
		if scrub := h.scrubAt(at); scrub != nil {
			described = append(described, &clusterpb.Copy{Node: h.node.Id, Checksum: scrub.Checksum, Entities: &scrub.Entities})
		}
	}
	return described
}

func describeStates(copies []hostedReplica) (described []*clusterpb.Copy) {
	for _, h := range copies {
		content, _ := proto.MarshalOptions{Deterministic: true}.Marshal(h.State) // It has just been unmarshalled, or stored.
		described = append(described, &clusterpb.Copy{Node: h.node.Id, Checksum: xxhash.Sum64(content)})
	}
	return described
}

// lastScrub returns the latest result that every voter has, as the first of them found it, and its age by that node's clock.
func (r *shard) lastScrub() (*clusterpb.Scrub, time.Duration) {
	voters := slices.DeleteFunc(r.copies(), func(h hostedReplica) bool { return !clusterpb.FindReplica(r.Members, h.Replica).Voter })
	if len(voters) == 0 || len(voters) < r.CountVoters() {
		return nil, 0
	}
	for _, scrub := range slices.Backward(voters[0].Scrubs) {
		if !slices.ContainsFunc(voters, func(h hostedReplica) bool { return h.scrubAt(scrub) == nil }) {
			return scrub, entity.Ticks(voters[0].node.report.Time).Time().Sub(entity.Ticks(scrub.Time).Time()).Abs()
		}
	}
	return nil, 0
}

// scrubber decides which ranges to scrub, so that no node reads for two at once, unless they are small.
type scrubber struct {
	every time.Duration
	// asked has the ranges whose scrub has been asked for but not yet reported, each with the index of the scrub before.
	asked map[uint64]askedScrub
}

type askedScrub struct {
	at   time.Time
	last uint64
}

type rangeCommand struct {
	rangeID uint64
	*clusterpb.Command
}

// plan returns the commands that start scrubs, and those that record a range's sum once all its voters agree on it.
func (sc *scrubber) plan(s *Survey, version uint32, now time.Time) (commands []rangeCommand) {
	type candidate struct {
		*shard
		last    uint64
		overdue time.Duration
	}
	var due []candidate
	busy, asked := make(map[string]int64), make(map[uint64]askedScrub)
	for _, r := range s.ranges {
		last, age := r.lastScrub()
		earlier, waiting := sc.asked[r.Id]
		if waiting = waiting && earlier.last == last.GetIndex() && now.Sub(earlier.at) < scrubTimeout; waiting {
			asked[r.Id] = earlier
		}
		for _, h := range r.copies() {
			if h.Scrubbing || waiting {
				busy[h.node.Id] += r.scrubCost()
			}
		}
		if !s.canScrub(r) {
			continue
		}
		differing, sum, wait := r.differing, r.state.Sum, sc.every
		switch correction := last.GetCorrection(); {
		case last == nil, len(differing) > 0 && differing[0].Entities == nil && last.Index < r.state.Index:
			wait = 0
		case len(differing) > 0, r.Id == keys.CatalogID, version < clusterpb.FourthVersion:
		case sum == nil:
			wait = 0
		case correction != nil && correction.UnknownAt == sum.UnknownAt:
			commands = append(commands, rangeCommand{r.Id, &clusterpb.Command{Kind: &clusterpb.Command_CorrectSum{CorrectSum: correction}}})
		case sum.UnknownAt != 0:
			wait = min(wait, rescrubAfter)
		}
		if age >= wait {
			due = append(due, candidate{r, last.GetIndex(), age - wait})
		}
	}
	slices.SortStableFunc(due, func(a, b candidate) int { return cmp.Compare(b.overdue, a.overdue) })
	for _, r := range due {
		if slices.ContainsFunc(r.Members, func(m *clusterpb.Member) bool { return busy[m.Node]+r.scrubCost() > scrubsAtOnce }) {
			continue
		}
		for _, member := range r.Members {
			busy[member.Node] += r.scrubCost()
		}
		asked[r.Id] = askedScrub{now, r.last}
		checksum := &clusterpb.Checksum{KeepSum: version >= clusterpb.FourthVersion}
		commands = append(commands, rangeCommand{r.Id, &clusterpb.Command{Kind: &clusterpb.Command_Checksum{Checksum: checksum}}})
	}
	sc.asked = asked
	return commands
}

func (r *shard) scrubCost() int64 { return min(1+r.state.GetSize()>>20, scrubsAtOnce) }

// canScrub reports whether every member would take part. A release before the fourth version would hash at full speed, and report nothing.
func (s *Survey) canScrub(r *shard) bool {
	return r.leader != nil && r.state.Merge == nil && !slices.ContainsFunc(r.Members, func(m *clusterpb.Member) bool {
		return !m.Voter || !s.healthy(r, m) || s.node(m.Node).report.Version < clusterpb.FourthVersion
	})
}
