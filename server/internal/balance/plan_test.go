package balance

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
)

// world is a cluster in which every step succeeds within a second, and load is measured with noise.
type world struct {
	t       *testing.T
	random  *rand.Rand
	now     time.Time
	planner *planner
	catalog registry.Registry
	nodes   map[string]*clusterpb.NodeReport
	down    map[string]bool
	// stalled nodes answer, but never catch up.
	stalled map[string]bool
	ranges  []*worldRange
	lastID  uint64
	// disturbed counts each range's moves and changes of leader.
	disturbed map[uint64]int
}

type worldRange struct {
	state  *clusterpb.RangeState
	leader string
	load   float64
	split  clusterpb.SplitReason
	merged bool
}

const deadAfter = 10 * time.Minute

// newWorld has three nodes, each with every range, and the first leading them all.
func newWorld(t *testing.T, seed uint64, ranges int, zones ...string) *world {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), planner: newPlanner(deadAfter, MergePolicy{}), lastID: 1000,
		nodes: map[string]*clusterpb.NodeReport{}, down: map[string]bool{}, stalled: map[string]bool{}, disturbed: map[uint64]int{},
	}
	w.catalog.Update(&clusterpb.SyncResponse{Revision: 1, Whole: true})
	w.record(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: &clusterpb.Settings{Replicas: 3}}}, false)
	for i, zone := range append(zones, "", "", "")[:3] {
		w.join(fmt.Sprint(i+1), zone)
	}
	for id := range ranges + 1 {
		descriptor := &clusterpb.RangeDescriptor{Id: uint64(id), Generation: 1, Span: &clusterpb.Span{Start: []byte{byte(id)}}}
		for i := range uint64(3) {
			descriptor.Members = append(descriptor.Members, &clusterpb.Member{Node: fmt.Sprint(i + 1), Replica: i + 1, Voter: true})
		}
		r := &worldRange{state: &clusterpb.RangeState{Index: 1, Range: descriptor}, leader: "1"}
		if id > 0 {
			r.state.Size, r.load = 128<<20+w.random.Int64N(128<<20), 100*w.random.ExpFloat64()
		}
		w.ranges = append(w.ranges, r)
	}
	return w
}

func (w *world) join(id, zone string) {
	w.nodes[id] = &clusterpb.NodeReport{Node: id, Zone: zone, Address: "host" + id, Cores: 2, Version: clusterpb.LatestVersion}
}

func (w *world) record(record *clusterpb.Record, deleted bool) {
	w.catalog.Update(&clusterpb.SyncResponse{Revision: w.catalog.Revision() + 1, Changes: []*clusterpb.Change{{Record: record, Deleted: deleted}}})
}

func (w *world) survey() *Survey {
	var reports []*clusterpb.NodeReport
	for _, id := range slices.Sorted(maps.Keys(w.nodes)) {
		report := proto.CloneOf(w.nodes[id])
		report.Time += int64(entity.TicksOf(w.now))
		report.DiskFreeBytes = report.DiskBytes
		for _, r := range w.living() {
			if report.DiskBytes > 0 && r.state.Range.MemberOn(id) != nil {
				report.DiskFreeBytes -= uint64(r.state.Size)
				report.DiskLow = report.DiskFreeBytes < report.DiskReserveBytes
			}
			for _, member := range r.state.Range.Members {
				if w.down[r.leader] && member.Voter {
					r.leader = member.Node
				}
			}
			if r.leader != id {
				continue
			}
			leader := &clusterpb.LeaderReport{Term: 1, Load: new(r.load * (0.8 + 0.4*w.random.Float64())), Split: r.split}
			for _, member := range r.state.Range.Members {
				leader.Followers = append(leader.Followers, &clusterpb.FollowerReport{Replica: member.Replica, CaughtUp: !w.down[member.Node] && !w.stalled[member.Node]})
			}
			report.Replicas = append(report.Replicas, &clusterpb.ReplicaReport{RangeId: r.state.Range.Id, State: proto.CloneOf(r.state), Leader: leader})
		}
		if !w.down[id] {
			reports = append(reports, report)
		}
	}
	return newSurvey(&w.catalog, reports)
}

// run returns how many steps of each kind were taken.
func (w *world) run(length time.Duration) map[stepKind]int {
	w.t.Helper()
	taken := map[stepKind]int{}
	for end := w.now.Add(length); w.now.Before(end); w.now = w.now.Add(time.Second) {
		survey := w.survey()
		stepped := map[*shard]bool{}
		for _, s := range w.planner.plan(survey, nil, w.now) {
			if stepped[s.shard] || s.right != nil && stepped[s.right] {
				w.t.Fatalf("range %d has two steps in one round", s.shard.Id)
			}
			stepped[s.shard], stepped[s.right] = true, true
			taken[s.kind]++
			w.take(s)
		}
		for _, cmd := range survey.CatalogUpdates(&w.catalog) {
			if node := cmd.GetObserveNode(); node != nil {
				w.record(&clusterpb.Record{Kind: &clusterpb.Record_Node{Node: node}}, false)
			} else if id := cmd.GetForgetNode(); id != "" {
				w.record(&clusterpb.Record{Kind: &clusterpb.Record_Node{Node: &clusterpb.Node{Id: id}}}, true)
			}
		}
	}
	return taken
}

func (w *world) take(s step) {
	w.t.Helper()
	r := w.ranges[s.shard.Id]
	descriptor := r.state.Range
	if s.kind == addReplica || s.kind == handOver {
		w.disturbed[descriptor.Id]++
	}
	switch s.kind {
	case addReplica:
		w.lastID++
		descriptor.Members = append(descriptor.Members, &clusterpb.Member{Node: s.member.Node, Replica: w.lastID})
	case promoteReplica:
		descriptor.MemberOn(s.member.Node).Voter = true
		if slices.ContainsFunc(descriptor.Members, func(m *clusterpb.Member) bool { return w.catalog.Node(m.Node).GetDead() }) {
			w.t.Fatalf("range %d now needs its new voter for a majority: %v", descriptor.Id, descriptor.Members)
		}
	case removeReplica:
		descriptor.Members = slices.DeleteFunc(descriptor.Members, func(m *clusterpb.Member) bool { return m.Node == s.member.Node })
		if voters := len((&shard{RangeDescriptor: descriptor}).voters()); voters < 3-oneIf(w.down[s.member.Node]) || s.member.Node == r.leader {
			w.t.Fatalf("range %d lost node %s, leaving %d voters led by %s", descriptor.Id, s.member.Node, voters, r.leader)
		}
	case handOver:
		r.leader = s.member.Node
	case mergeRanges:
		if len(strangers(s.shard, s.right)) > 0 {
			w.t.Fatalf("%v and %v are on different nodes", descriptor, s.right.RangeDescriptor)
		}
		right := w.ranges[s.right.Id]
		descriptor.Span.End, right.merged = right.state.Range.Span.End, true
		r.state.Size, r.load = r.state.Size+right.state.Size, r.load+right.load
	case splitRange:
		child := &worldRange{state: proto.CloneOf(r.state), leader: r.leader, split: r.split}
		child.state.Range.Id = uint64(len(w.ranges))
		w.ranges = append(w.ranges, child)
	}
}

func (w *world) living() []*worldRange {
	return slices.DeleteFunc(slices.Clone(w.ranges), func(r *worldRange) bool { return r.merged })
}

func (w *world) holds(node string) (ranges int) {
	for _, r := range w.living() {
		ranges += oneIf(r.state.Range.MemberOn(node) != nil)
	}
	return ranges
}

func (w *world) wantQuiet() {
	w.t.Helper()
	if taken := w.run(5 * time.Minute); len(taken) > 0 {
		w.t.Errorf("the balancer is still at work: %v", taken)
	}
}

func TestJoiningNodesFillUpEvenlyWithoutFlapping(t *testing.T) {
	for seed := range uint64(5) {
		w := newWorld(t, seed, 40)
		w.run(time.Minute)
		w.join("4", "")
		w.join("5", "")
		// An even share for the two is 48 replicas, and the catalog grows by 2.
		if taken := w.run(5 * time.Minute); taken[addReplica] > 55 {
			t.Errorf("seed %d: %v", seed, taken)
		}
		// Noise may tip a move that was nearly worth making, but must never undo one.
		clear(w.disturbed)
		w.run(20 * time.Minute)
		if len(w.disturbed) > 2 || slices.ContainsFunc(slices.Collect(maps.Values(w.disturbed)), func(times int) bool { return times > 1 }) {
			t.Errorf("seed %d: ranges were moved or handed over %v times", seed, w.disturbed)
		}

		var sizes, loads []float64
		for _, node := range w.survey().Status(&w.catalog).Nodes {
			sizes, loads = append(sizes, float64(node.Size)), append(loads, node.Load)
		}
		if slices.Max(sizes) > 1.4*slices.Min(sizes) || slices.Max(loads) > 2*slices.Min(loads) {
			t.Errorf("seed %d: sizes %.0f, loads %.0f", seed, sizes, loads)
		}
		if members := len(w.ranges[0].state.Range.Members); members != catalogReplicas {
			t.Errorf("the catalog has %d replicas on five nodes", members)
		}
	}
}

func TestANewPlannerFinishesMovesWithoutUndoingThem(t *testing.T) {
	w := newWorld(t, 1, 20)
	w.run(time.Minute)
	w.join("4", "")
	for range 40 {
		w.planner = newPlanner(deadAfter, MergePolicy{})
		w.run(minUptime + time.Second)
	}
	w.run(time.Minute)
	w.wantQuiet()
	if held := w.holds("4"); held < 12 {
		t.Errorf("node 4 holds %d of 63 replicas", held)
	}
}

func TestReplicasSpreadOverZonesAndStayThere(t *testing.T) {
	w := newWorld(t, 1, 20, "a", "a", "b")
	w.join("4", "c")
	w.run(5 * time.Minute)
	w.wantQuiet()
	if a1, a2, b, c := w.holds("1"), w.holds("2"), w.holds("3"), w.holds("4"); b != 21 || c != 21 || a1+a2 != 21 || min(a1, a2) < 7 {
		t.Errorf("the nodes hold %d, %d, %d and %d", a1, a2, b, c)
	}
}

func TestASilentNodeKeepsItsReplicasUntilItIsDead(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.join("4", "")
	w.run(5 * time.Minute)
	held := w.holds("2")
	w.down["2"] = true
	if w.run(deadAfter - time.Second); w.holds("2") != held {
		t.Errorf("node 2 went from %d replicas to %d before it was dead", held, w.holds("2"))
	}
	if w.run(time.Minute); w.holds("2") > 0 || w.catalog.Node("2") != nil {
		t.Errorf("dead node 2 has %d replicas, and the record %v", w.holds("2"), w.catalog.Node("2"))
	}
}

func TestWithNoSpareNodeADeadOneKeepsItsPlaceUntilOneComes(t *testing.T) {
	w := newWorld(t, 1, 5)
	w.run(time.Minute)
	w.down["3"] = true
	if w.run(2 * deadAfter); w.holds("3") != 6 {
		t.Errorf("node 3 has %d replicas", w.holds("3"))
	}
	w.join("4", "")
	if w.run(time.Minute); w.holds("4") != 6 || w.holds("3") > 0 {
		t.Errorf("nodes 3 and 4 have %d and %d replicas", w.holds("3"), w.holds("4"))
	}
}

func TestADeadNodeThatItsLeaderHearsFromStaysUntilItsReplacementVotes(t *testing.T) {
	w := newWorld(t, 1, 0)
	w.run(time.Minute)
	w.down["3"] = true
	w.run(2 * deadAfter)
	w.join("4", "")
	for left := time.Minute; w.holds("4") == 0 && left > 0; left -= time.Second {
		w.run(time.Second)
	}
	survey := w.survey()
	sh := survey.ranges[0]
	sh.follower(sh.MemberOn("3")).CaughtUp = true
	if steps := w.planner.plan(survey, nil, w.now); len(steps) != 1 || steps[0].kind != promoteReplica {
		t.Errorf("the steps are %v", steps)
	}
	req, err := new(Balancer).requestFor(t.Context(), w.planner.plan(w.survey(), nil, w.now)[0])
	if change := req.GetChangeMembers(); err != nil || !change.Remove || !change.IfLost {
		t.Errorf("with the node silent, the request is %v, %v", req, err)
	}
}

// Node 2 will be back, and node 3 never. Without the first, the range would need the second.
func TestADrainingNodeThatIsDownStaysWhileItsRangeLacksAMajority(t *testing.T) {
	w := newWorld(t, 1, 0)
	w.join("4", "")
	w.run(time.Minute)
	catalog := w.ranges[0].state.Range
	catalog.Members = []*clusterpb.Member{
		{Node: "1", Replica: 1, Voter: true}, {Node: "2", Replica: 2, Voter: true}, {Node: "3", Replica: 3, Voter: true}, {Node: "4", Replica: 4},
	}
	draining := proto.CloneOf(w.catalog.Node("2"))
	draining.Draining, w.down["2"], w.down["3"] = true, true, true
	w.record(&clusterpb.Record{Kind: &clusterpb.Record_Node{Node: draining}}, false)
	if taken := w.run(time.Second); len(taken) > 0 {
		t.Errorf("the steps were %v", taken)
	}
	w.down["3"] = false
	if w.run(time.Minute); w.holds("2") > 0 || catalog.CountVoters() != 3 {
		t.Errorf("the members are %v", catalog.Members)
	}
}

func TestACatalogThatShrinksLosesItsSilentVoterBeforeItsDrainingOne(t *testing.T) {
	w := newWorld(t, 1, 0)
	w.join("4", "")
	w.join("5", "")
	w.run(5 * time.Minute)
	draining := proto.CloneOf(w.catalog.Node("5"))
	draining.Draining, w.down["2"] = true, true
	w.record(&clusterpb.Record{Kind: &clusterpb.Record_Node{Node: draining}}, false)
	catalog := w.ranges[0].state.Range
	if w.run(time.Second); len(catalog.Members) != 4 || w.holds("2") > 0 {
		t.Errorf("after one step the members are %v", catalog.Members)
	}
	if w.run(time.Minute); len(catalog.Members) != 3 || w.holds("5") > 0 {
		t.Errorf("in the end the members are %v", catalog.Members)
	}
}

func TestAnEmptiedNodeIsRefilledWithoutWaiting(t *testing.T) {
	w := newWorld(t, 1, 5)
	w.run(time.Minute)
	w.down["3"] = true
	w.join("new", "")
	w.nodes["new"].Address = w.nodes["3"].Address
	if w.run(time.Minute); w.holds("new") != 6 || w.holds("3") > 0 {
		t.Errorf("the old and new nodes have %d and %d replicas", w.holds("3"), w.holds("new"))
	}
}

func TestAReplicaThatNeverCatchesUpIsRemovedAndNeverPromoted(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.join("4", "")
	w.stalled["4"] = true
	if taken := w.run(2 * stuckAfter); taken[promoteReplica] > 0 || taken[removeReplica] == 0 {
		t.Errorf("the steps were %v", taken)
	}
}

func TestANearlyFullDiskIsRelievedAndARouterIsGivenNothing(t *testing.T) {
	w := newWorld(t, 1, 10)
	w.join("4", "")
	w.join("router", "")
	w.nodes["1"].DiskLow, w.nodes["router"].RouterOnly = true, true
	w.run(5 * time.Minute)
	w.wantQuiet()
	if w.holds("1")+w.holds("router") > 0 || w.catalog.Node("router") != nil {
		t.Errorf("node 1 holds %d, and the router %d", w.holds("1"), w.holds("router"))
	}
}

func TestSplitsForLoadStopAtARangeForEachCore(t *testing.T) {
	w := newWorld(t, 1, 1)
	w.ranges[1].split = clusterpb.SplitReason_SPLIT_REASON_LOAD
	if w.run(time.Minute); len(w.ranges) != 1+3*2 {
		t.Errorf("three nodes of two cores have %d ranges", len(w.ranges)-1)
	}
}

func TestASmallDiskIsGivenOnlyWhatItCanKeep(t *testing.T) {
	w := newWorld(t, 1, 40)
	w.join("4", "")
	w.nodes["4"].DiskBytes, w.nodes["4"].DiskReserveBytes = 3<<30, 256<<20
	w.run(5 * time.Minute)
	if taken := w.run(10 * time.Minute); taken[addReplica] > 0 || w.holds("4") < 5 {
		t.Errorf("node 4 holds %d, and the balancer went on to %v", w.holds("4"), taken)
	}
}

func TestMovesThatCannotBeMadeDoNotHideThoseThatCan(t *testing.T) {
	// Zone a has one node, which seems to gain by losing any range, and most by losing a large one. None can leave it.
	w := newWorld(t, 1, maxWeighed+400, "a", "b", "c")
	others := []string{"4", "5", "6", "7"}
	for _, id := range others {
		w.join(id, "b")
	}
	// In zone b, node 2 has all the small ranges, and that is too much.
	for i, r := range w.ranges[1:] {
		if r.state.Size, r.load = 190<<20, 0; i < maxWeighed {
			r.state.Size, r.state.Range.Members[1].Node = 200<<20, others[i%len(others)]
		}
	}
	if w.run(15 * time.Second); w.holds("2") > 395 {
		t.Errorf("node 2 still holds %d ranges", w.holds("2"))
	}
}
