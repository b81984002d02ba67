package balance

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
)

// scrubbed is three nodes with ranges 1 and 2, whose sums are known, and which were scrubbed an hour ago.
type scrubbed struct {
	now     time.Time
	catalog registry.Registry
	reports []*clusterpb.NodeReport
}

func newScrubbed() *scrubbed {
	s := &scrubbed{now: time.Unix(1e9, 0)}
	settings := &clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: &clusterpb.Settings{Replicas: 3}}}
	s.catalog.Update(&clusterpb.SyncResponse{Revision: 1, Whole: true, Changes: []*clusterpb.Change{{Record: settings}}})
	var members []*clusterpb.Member
	leader := &clusterpb.LeaderReport{Term: 1}
	for i := range uint64(3) {
		members = append(members, &clusterpb.Member{Node: fmt.Sprint(i), Replica: i + 1, Voter: true})
		leader.Followers = append(leader.Followers, &clusterpb.FollowerReport{Replica: i + 1, CaughtUp: true})
	}
	for i, member := range members {
		report := &clusterpb.NodeReport{Node: member.Node, Address: member.Node, Version: clusterpb.FourthVersion, Time: int64(entity.TicksOf(s.now))}
		for id := uint64(1); id <= 2; id++ {
			descriptor := &clusterpb.RangeDescriptor{Id: id, Members: members, Span: &clusterpb.Span{Start: []byte{byte(id)}}}
			replica := &clusterpb.ReplicaReport{
				RangeId: id, Replica: member.Replica, AtRest: true, State: &clusterpb.RangeState{Index: 50, Size: 20 << 20, Range: descriptor, Sum: &clusterpb.RowSum{Value: 7}},
				Scrubs: []*clusterpb.Scrub{{Index: 40, Checksum: 1, Time: int64(entity.TicksOf(s.now.Add(-time.Hour - time.Duration(id))))}},
			}
			if i == 0 {
				replica.Leader = proto.CloneOf(leader)
			}
			report.Replicas = append(report.Replicas, replica)
		}
		s.reports = append(s.reports, report)
	}
	return s
}

// replica is of range 1.
func (s *scrubbed) replica(node int) *clusterpb.ReplicaReport { return s.reports[node].Replicas[0] }

func (s *scrubbed) each(change func(*clusterpb.ReplicaReport)) {
	for node := range s.reports {
		change(s.replica(node))
	}
}

func (s *scrubbed) survey() *Survey { return newSurvey(&s.catalog, s.reports) }

func (s *scrubbed) plan(sc *scrubber, version uint32) string {
	var planned []string
	for _, cmd := range sc.plan(s.survey(), version, s.now) {
		if correction := cmd.GetCorrectSum(); correction != nil {
			planned = append(planned, fmt.Sprintf("correct %d by %d", cmd.rangeID, correction.Error))
		} else {
			planned = append(planned, fmt.Sprintf("scrub %d for version %d", cmd.rangeID, cmd.Version()))
		}
	}
	return strings.Join(planned, ", ")
}

func loseSum(r *clusterpb.ReplicaReport) { r.State.Sum.UnknownAt = 30 }

func findError(r *clusterpb.ReplicaReport) {
	loseSum(r)
	r.Scrubs[0].Correction = &clusterpb.CorrectSum{UnknownAt: 30, Error: 5}
}

func TestWhatIsScrubbedAndWhatDiffers(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*scrubbed)
		plan    string
		differs bool
	}{
		"nothing":                             {func(*scrubbed) {}, "", false},
		"a day has passed":                    {func(s *scrubbed) { s.each(func(r *clusterpb.ReplicaReport) { r.Scrubs[0].Time -= 24 * 3600e7 }) }, "scrub 1 for version 4", false},
		"no sum yet":                          {func(s *scrubbed) { s.each(func(r *clusterpb.ReplicaReport) { r.State.Sum = nil }) }, "scrub 1 for version 4", false},
		"a new replica":                       {func(s *scrubbed) { s.replica(2).Scrubs = nil }, "scrub 1 for version 4", false},
		"a node is reading for another range": {func(s *scrubbed) { s.replica(2).Scrubs, s.reports[1].Replicas[1].Scrubbing = nil, true }, "", false},
		"a node is of an older release":       {func(s *scrubbed) { s.replica(2).Scrubs, s.reports[2].Version = nil, clusterpb.ThirdVersion }, "", false},
		"a node is down":                      {func(s *scrubbed) { s.each(findError); s.reports = s.reports[:2] }, "", false},
		"the sum is unknown":                  {func(s *scrubbed) { s.each(loseSum) }, "scrub 1 for version 4", false},
		"all agree on its error":              {func(s *scrubbed) { s.each(findError) }, "correct 1 by 5", false},
		"it has been lost again since": {func(s *scrubbed) {
			s.each(func(r *clusterpb.ReplicaReport) { findError(r); r.State.Sum.UnknownAt = 45 })
		}, "scrub 1 for version 4", false},
		"only a majority agrees": {func(s *scrubbed) { s.each(findError); s.replica(2).Scrubs[0].Checksum = 2 }, "", true},
		"one has finished the next scrub": {func(s *scrubbed) {
			s.replica(1).Scrubs = append(s.replica(1).Scrubs, &clusterpb.Scrub{Index: 45, Checksum: 3})
			s.replica(1).Scrubs[0].Checksum = 2
		}, "", true},
		"they agreed at a later scrub": {func(s *scrubbed) {
			s.each(func(r *clusterpb.ReplicaReport) {
				r.Scrubs = append(r.Scrubs, &clusterpb.Scrub{Index: 45, Time: r.Scrubs[0].Time})
			})
			s.replica(1).Scrubs[0].Checksum = 2
		}, "", false},
		"the sums differ at one index":   {func(s *scrubbed) { s.replica(1).State.Sum.Value++ }, "scrub 1 for version 4", true},
		"the sums differ at two indexes": {func(s *scrubbed) { s.replica(1).State.Sum.Value, s.replica(1).State.Index = 8, 49 }, "", false},
		"one is amid the next entry":     {func(s *scrubbed) { s.replica(1).State.Sum.Value, s.replica(1).AtRest = 8, false }, "", false},
	} {
		s := newScrubbed()
		c.change(s)
		plan, differs := s.plan(&scrubber{every: 24 * time.Hour}, clusterpb.FourthVersion), s.survey().Status(&s.catalog).Ranges[0].Differs()
		if plan != c.plan || differs != c.differs {
			t.Errorf("%s: the plan is %q, and the replicas differ: %v", name, plan, differs)
		}
	}
}

func TestANodeScrubsOneRangeAtATime(t *testing.T) {
	s, sc := newScrubbed(), &scrubber{every: time.Minute}
	s.each(func(r *clusterpb.ReplicaReport) { r.Scrubs[0].Time -= 1e7 })
	want := func(plan string) {
		t.Helper()
		if got := s.plan(sc, clusterpb.ThirdVersion); got != plan {
			t.Errorf("the plan is %q, want %q", got, plan)
		}
	}
	want("scrub 1 for version 3")
	want("")
	s.each(func(r *clusterpb.ReplicaReport) {
		r.Scrubs = append(r.Scrubs, &clusterpb.Scrub{Index: 51, Time: s.reports[0].Time})
	})
	want("scrub 2 for version 3")
	s.now = s.now.Add(scrubTimeout)
	want("scrub 2 for version 3")
}

func TestSmallRangesAreScrubbedTogether(t *testing.T) {
	s := newScrubbed()
	for _, report := range s.reports {
		for _, r := range report.Replicas {
			r.State.Size, r.Scrubs = 7<<20, nil
		}
	}
	if got := s.plan(&scrubber{every: time.Minute}, clusterpb.FourthVersion); got != "scrub 1 for version 4, scrub 2 for version 4" {
		t.Errorf("the plan is %q", got)
	}
}

func TestARangeWhoseReplicasDifferIsLeftAsItIs(t *testing.T) {
	s := newScrubbed()
	s.replica(0).Leader.Split = clusterpb.SplitReason_SPLIT_REASON_SIZE
	if steps := newPlanner(deadAfter, MergePolicy{}).plan(s.survey(), nil, s.now); len(steps) != 1 {
		t.Fatalf("the steps are %v", steps)
	}
	s.replica(2).Scrubs[0].Checksum = 2
	if steps := newPlanner(deadAfter, MergePolicy{}).plan(s.survey(), nil, s.now); len(steps) != 0 {
		t.Errorf("the steps are %v", steps)
	}
}

func TestADifferenceIsRememberedUntilAllAgreeAgain(t *testing.T) {
	s := newScrubbed()
	tell := func(want int) {
		t.Helper()
		news := s.survey().disputes()
		for _, d := range news {
			d.Disputed = d.copies
		}
		if len(news) != want {
			t.Errorf("%d replicas are told, want %d", len(news), want)
		}
	}
	tell(0)
	s.replica(2).Scrubs[0].Checksum = 2
	tell(3)
	tell(0)
	all := s.reports
	s.reports = all[:2]
	if tell(0); !s.survey().Status(&s.catalog).Ranges[0].Differs() {
		t.Error("the difference is forgotten while the odd one is down")
	}
	s.reports = all
	s.replica(2).Scrubs, s.replica(2).Disputed = nil, nil
	tell(0)
	s.each(func(r *clusterpb.ReplicaReport) { r.Scrubs = append(r.Scrubs, &clusterpb.Scrub{Index: 60}) })
	if tell(2); s.survey().Status(&s.catalog).Ranges[0].Differs() {
		t.Error("the difference outlasts a scrub at which all agree")
	}
}

func TestARangeWhoseClockIsAheadIsNamed(t *testing.T) {
	s := newScrubbed()
	s.replica(0).State.Clock = int64(entity.TicksOf(s.now.Add(time.Hour)))
	s.reports[0].Replicas[1].State.Clock = int64(entity.TicksOf(s.now.Add(time.Second)))
	if ranges := s.survey().Status(&s.catalog).Ranges; time.Duration(ranges[0].ClockAhead) != time.Hour || ranges[1].ClockAhead != 0 {
		t.Errorf("the ranges are ahead by %d and %d ns", ranges[0].ClockAhead, ranges[1].ClockAhead)
	}
}
