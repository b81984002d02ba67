//go:build simulation && unix

package balance

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

const (
	simulatedNodes, simulatedZones = 500, 3
	// At 4 to 6 GiB each, this is 500 TiB.
	simulatedRanges = 102_400
	// Encoding the nodes' reports takes the simulation longer than all else, so only some rounds have to decode them.
	decodeEvery = 20
)

// simulation is a world that is too large to describe afresh for each survey, so its nodes' reports share their parts.
type simulation struct {
	*world
	scrubber scrubber
	rounds   int
	// decoding is the CPU time that the last reports took to decode, and worst the leader's highest share of a core.
	decoding time.Duration
	worst    float64
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func newSimulation(t *testing.T) *simulation {
	s := &simulation{world: newWorld(t, 1, 0, "1", "2", "0"), scrubber: scrubber{every: 24 * time.Hour}}
	for n := 4; n <= simulatedNodes; n++ {
		s.join(fmt.Sprint(n), fmt.Sprint(n%simulatedZones))
	}
	var turns [simulatedZones][]int
	for id := uint64(1); id <= simulatedRanges; id++ {
		descriptor := &clusterpb.RangeDescriptor{Id: id, Generation: 1, Span: &clusterpb.Span{
			Start: keys.Position(fmt.Sprintf("customer-%020d", id), ""), End: keys.Position(fmt.Sprintf("customer-%020d", id+1), ""),
		}}
		for zone := range simulatedZones {
			// Each zone's nodes are its number, and every third after it.
			// They take turns, in an order that changes.
			if len(turns[zone]) == 0 {
				turns[zone] = s.random.Perm((simulatedNodes-zone-1)/simulatedZones + 1)
			}
			node := zone + 1 + simulatedZones*turns[zone][0]
			turns[zone] = turns[zone][1:]
			descriptor.Members = append(descriptor.Members, &clusterpb.Member{Node: fmt.Sprint(node), Replica: uint64(zone + 1), Voter: true})
		}
		s.ranges = append(s.ranges, &worldRange{
			state:  &clusterpb.RangeState{Index: 1, Range: descriptor, Size: 4<<30 + s.random.Int64N(2<<30), Sum: &clusterpb.RowSum{Value: id}},
			leader: descriptor.Members[s.random.IntN(simulatedZones)].Node, load: 100 * s.random.ExpFloat64(),
		})
	}
	return s
}

func (s *simulation) reports() (reports []*clusterpb.NodeReport) {
	now, byNode := int64(entity.TicksOf(s.now)), make(map[string]*clusterpb.NodeReport)
	for id, node := range s.nodes {
		if !s.down[id] {
			byNode[id] = proto.CloneOf(node)
			byNode[id].Time, reports = now, append(reports, byNode[id])
		}
	}
	scrubs, noise := []*clusterpb.Scrub{{Index: 1, Time: now}, {Index: 2, Time: now}}, rand.New(rand.NewPCG(uint64(now), 0))
	for _, r := range s.ranges {
		leader := &clusterpb.LeaderReport{Term: 1, Load: new(r.load * (0.8 + 0.4*noise.Float64()))}
		for _, member := range r.state.Range.Members {
			if s.down[r.leader] && member.Voter {
				r.leader = member.Node
			}
			leader.Followers = append(leader.Followers, &clusterpb.FollowerReport{Replica: member.Replica, CaughtUp: !s.down[member.Node]})
		}
		for _, member := range r.state.Range.Members {
			if report := byNode[member.Node]; report != nil {
				of := &clusterpb.ReplicaReport{RangeId: r.state.Range.Id, Replica: member.Replica, State: r.state, AtRest: true, Scrubs: scrubs}
				if report.Replicas = append(report.Replicas, of); member.Node == r.leader {
					of.Leader = leader
				}
			}
		}
	}
	return reports
}

// round does all that the catalog's leader does in one, and returns the number of steps.
func (s *simulation) round() int {
	reports, decoded := s.reports(), s.rounds%decodeEvery == 0
	if s.rounds++; decoded {
		encoded := make([][]byte, len(reports))
		for i, report := range reports {
			encoded[i] = must.Get(proto.Marshal(report))
		}
		began := cpuTime()
		for i := range reports {
			reports[i] = new(clusterpb.NodeReport)
			must.OK(s.t, proto.Unmarshal(encoded[i], reports[i]))
		}
		s.decoding = cpuTime() - began
	}

	began := cpuTime()
	survey := newSurvey(&s.catalog, reports)
	steps := s.planner.plan(survey, nil, s.now)
	update := &clusterpb.SyncResponse{Revision: s.catalog.Revision() + 1}
	change := func(record *clusterpb.Record, deleted bool) {
		update.Changes = append(update.Changes, &clusterpb.Change{Record: proto.CloneOf(record), Deleted: deleted})
	}
	for _, cmd := range survey.CatalogUpdates(&s.catalog) {
		for _, descriptor := range cmd.GetUpdateRanges().GetRanges() {
			change(&clusterpb.Record{Kind: &clusterpb.Record_Range{Range: descriptor}}, false)
		}
		if node := cmd.GetObserveNode(); node != nil {
			change(&clusterpb.Record{Kind: &clusterpb.Record_Node{Node: node}}, false)
		} else if id := cmd.GetForgetNode(); id != "" {
			change(&clusterpb.Record{Kind: &clusterpb.Record_Node{Node: &clusterpb.Node{Id: id}}}, true)
		}
	}
	s.catalog.Update(update)
	s.scrubber.plan(survey, clusterpb.LatestVersion, s.now)
	survey.disputes()
	spent := cpuTime() - began + s.decoding

	// Shared state records compare at once, so only a round that decoded them shows the whole cost.
	length := spent + pauseFor(len(s.ranges), true)
	if s.now = s.now.Add(length); decoded {
		s.worst = max(s.worst, spent.Seconds()/length.Seconds())
	}
	for _, taken := range steps {
		s.take(taken)
		s.ranges[taken.shard.Id].state.Range.Generation += uint64(oneIf(taken.kind != handOver))
	}
	return len(steps)
}

// converge runs until a round has no step, even after the ranges that were moved have had their rest.
func (s *simulation) converge(what string) {
	s.t.Helper()
	began, rounds := s.now, s.rounds
	clear(s.disturbed)
	for quiet := 0; quiet < 3; {
		if quiet++; s.round() > 0 {
			quiet = 0
		}
		if s.rounds-rounds > 400 {
			s.t.Fatalf("%s: the balancer is still at work", what)
		}
	}
	sizes := make(map[string]float64)
	for _, r := range s.ranges[1:] {
		zones := make(map[string]bool)
		for _, member := range r.state.Range.Members {
			sizes[member.Node] += float64(r.state.Size) / (1 << 40)
			zones[s.nodes[member.Node].Zone] = true
			if s.down[member.Node] || !member.Voter {
				s.t.Fatalf("%s: a range is not whole: %v", what, r.state.Range)
			}
		}
		if len(zones) != simulatedZones || len(r.state.Range.Members) != simulatedZones {
			s.t.Fatalf("%s: a range is not in each zone once: %v", what, r.state.Range)
		}
	}
	var held []float64
	for id := range s.nodes {
		if !s.down[id] {
			held = append(held, sizes[id])
		}
	}
	if slices.Max(held) > 1.3*slices.Min(held) {
		s.t.Errorf("%s: the nodes are not even", what)
	}
	s.t.Logf("%s: %d rounds in %v, %d ranges moved or handed over; nodes hold %.2f to %.2f TiB",
		what, s.rounds-rounds, s.now.Sub(began).Round(time.Second), len(s.disturbed), slices.Min(held), slices.Max(held))
}

// TestSimulate500Nodes has each step take effect by the next round, so its times leave out the copying of data.
func TestSimulate500Nodes(t *testing.T) {
	s := newSimulation(t)
	s.converge("the leaders are chosen at random")

	for _, id := range []string{"7", "100", "250", "400", "499"} {
		s.down[id] = true
	}
	s.round()
	s.now = s.now.Add(deadAfter)
	s.converge("five nodes of one zone die")

	s.join("new", "1")
	s.round()
	s.planner = newPlanner(deadAfter, MergePolicy{})
	s.converge("a node joins, and the catalog's leader changes")
	t.Logf("the catalog's leader used at most %.0f%% of a core", 100*s.worst)
}
