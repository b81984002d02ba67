package activity

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/registry"
	"trestle/test/must"
)

// cluster has the nodes that are up. Its one range is on a, b and c.
type cluster map[string]*Watcher

func startCluster(nodes ...string) cluster {
	c := cluster{}
	for _, node := range nodes {
		c.start(logOf(node))
	}
	c.pass(1)
	return c
}

func (c cluster) start(l *Log) {
	held := &clusterpb.RangeDescriptor{Id: 1}
	catalog, update := new(registry.Registry), &clusterpb.SyncResponse{Revision: 1, Whole: true}
	for _, node := range []string{"a", "b", "c"} {
		held.Members = append(held.Members, &clusterpb.Member{Node: node, Voter: true})
		record := &clusterpb.Record{Kind: &clusterpb.Record_Node{Node: &clusterpb.Node{Id: node}}}
		update.Changes = append(update.Changes, &clusterpb.Change{Record: record})
	}
	catalog.Update(update)
	c[l.self] = &Watcher{Log: l, Cluster: c, Catalog: catalog, Held: func() []*clusterpb.RangeDescriptor { return []*clusterpb.RangeDescriptor{held} }}
	c[l.self].begin()
}

func (c cluster) Nodes() []string { return slices.Sorted(maps.Keys(c)) }

func (c cluster) Activity(_ context.Context, node string, req *clusterpb.ActivityRequest) (*clusterpb.ActivityResponse, error) {
	if c[node] == nil {
		return nil, errors.New("it is down")
	}
	return c[node].Log.Share(req.After), nil
}

func (c cluster) pass(rounds int) {
	for range rounds {
		for _, node := range c.Nodes() {
			c[node].askPeers(context.Background())
		}
	}
}

// story returns the events other than starts, oldest first.
func story(l *Log) (lines []string) {
	for _, e := range slices.Backward(l.Events(KeptOfEachKind, func(e *clusterpb.Event) bool { return e.Text != "Started" })) {
		lines = append(lines, strings.TrimSpace(e.Label+" "+e.Text))
	}
	return lines
}

// stored returns what a log's file would hold.
func stored(l *Log) [][]byte {
	changes, _ := l.changesSince(0, true)
	records, _, _ := encode(changes)
	return records
}

func TestEveryNodeLearnsOfAnOutageThatOneSaw(t *testing.T) {
	c := startCluster("a", "b", "c")
	delete(c, "b")
	c.pass(missedAfter)
	delete(c, "c")
	c.pass(missedAfter + 3)
	c.start(logOf("b"))
	c.pass(2)
	want := []string{"name of b Does not answer", "name of c Does not answer", "Lost the quorum of 1 range", "name of b Answers again", quorumIsBack}
	must.Equal(t, story(c["a"].Log), want)
	must.Equal(t, story(c["b"].Log), want)
}

func TestAnOutageThatSpreadsIsAnotherEventButARestartInItIsNot(t *testing.T) {
	c := startCluster("a", "b", "c", "d")
	ranges := append(c["a"].Held(), &clusterpb.RangeDescriptor{Id: 2, Members: []*clusterpb.Member{
		{Node: "a", Voter: true}, {Node: "c", Voter: true}, {Node: "d", Voter: true},
	}})
	pass := func() {
		c["a"].Held = func() []*clusterpb.RangeDescriptor { return ranges }
		c.pass(missedAfter + 1)
	}
	losses := func() []string {
		return slices.DeleteFunc(story(c["a"].Log), func(line string) bool { return !strings.Contains(line, "quorum") })
	}
	delete(c, "b")
	delete(c, "c")
	pass()
	delete(c, "d")
	pass()
	want := []string{"Lost the quorum of 1 range", "Lost the quorum of 2 ranges"}
	must.Equal(t, losses(), want)

	later := logOf("a", stored(c["a"].Log)...)
	later.correctClock(-2 * sameSighting)
	c.start(later)
	pass()
	must.Equal(t, losses(), want)
}

func TestOneMissedRoundIsNoEvent(t *testing.T) {
	c := startCluster("a", "b", "c")
	all := maps.Clone(c)
	for range 3 {
		delete(c, "b")
		delete(c, "c")
		c.pass(1)
		maps.Copy(c, all)
		c.pass(1)
	}
	must.Equal(t, story(c["a"].Log), nil)
}

func TestARouterThatGoesIsOneEventWhoeverSawIt(t *testing.T) {
	c := startCluster("a", "b", "c", "router")
	delete(c, "router")
	c.pass(missedAfter + 2)
	for _, w := range c {
		must.Equal(t, story(w.Log), []string{"name of router Does not answer"})
		must.Equal(t, len(w.peers), 2)
	}
}

func TestARestartedNodeEndsAnOutageUnlessAnotherHas(t *testing.T) {
	ago := func(age time.Duration, text string) *clusterpb.Activity {
		return &clusterpb.Activity{Events: []*clusterpb.Event{{Kind: "quorum", Time: int64(entity.TicksOf(time.Now().Add(-age))), Text: text, Witness: "x"}}}
	}
	for _, ended := range []bool{false, true} {
		c, last := startCluster("b", "c"), logOf("a")
		if last.add(ago(2*time.Hour, "Lost")); ended {
			c["b"].Log.add(ago(time.Hour, quorumIsBack))
		}
		c.start(logOf("a", stored(last)...))
		c.pass(2)
		must.Equal(t, story(c["a"].Log), []string{"Lost", quorumIsBack})
	}
}

func TestNodesPassOnEachChangeOnce(t *testing.T) {
	c := startCluster("a", "b", "c")
	now := serve(c["b"].Log, "b", noon, time.Minute, 3)
	c.pass(2)
	must.Equal(t, c["a"].Log.Chart("b", time.Hour, now), c["b"].Log.Chart("b", time.Hour, now))
	must.Equal(t, lastReads(c["a"].Log.Chart("b", time.Hour, now), 1), []float64{3})
	must.Equal(t, c["b"].Log.Share(c["a"].peers["b"].cursor).Activity.String(), "")

	// A new run counts its revisions afresh.
	c.start(logOf("b"))
	c["b"].Log.Note("node", "b", "News")
	c.pass(1)
	must.Equal(t, story(c["a"].Log), []string{"name of b News"})
}

// version3 answers as that release does: with totals and its own events, whatever it is asked.
type version3 struct{ resp *clusterpb.ActivityResponse }

func (version3) Nodes() []string { return []string{"a", "old"} }

func (v version3) Activity(context.Context, string, *clusterpb.ActivityRequest) (*clusterpb.ActivityResponse, error) {
	return v.resp, nil
}

func TestANodeOfTheLastReleaseIsMeasuredByTheOthers(t *testing.T) {
	w := startCluster("a")["a"]
	w.Held = func() []*clusterpb.RangeDescriptor { return nil }
	events := []*clusterpb.Event{{Time: 1, Kind: "split", Node: "old", Text: "Split range 1"}, {Time: 2, Kind: "node", Node: "a", Text: "Answers again"}}
	w.Cluster = version3{&clusterpb.ActivityResponse{Traffic: &clusterpb.Traffic{Since: 9, Reads: 10}, Events: events}}
	w.askPeers(t.Context())
	w.peers["old"].last.at = time.Now().Add(-interval)
	w.Cluster = version3{&clusterpb.ActivityResponse{Traffic: &clusterpb.Traffic{Since: 9, Reads: 22, Writes: 4, Failed: 3, Refused: 1}, Events: events}}
	w.askPeers(t.Context())
	process, sample := w.Log.Latest("old", time.Now())
	must.Equal(t, process.GetStarted(), 9)
	// That release counts a failure as a read or a write too.
	must.Equal(t, []uint64{sample.GetReads(), sample.GetWrites(), sample.GetFailed()}, []uint64{9, 3, 3})
	must.Equal(t, story(w.Log), []string{"Split range 1", "Answers again"})
	must.Equal(t, len(w.Log.OwnEvents()), 1)
}

func TestANodeOfTheLastReleaseKeepsItsNameWithoutTheCatalog(t *testing.T) {
	w := startCluster("a")["a"]
	w.Log.add(logOf("old").Share(new(clusterpb.ActivityCursor)).Activity)
	w.Cluster = version3{&clusterpb.ActivityResponse{Traffic: new(clusterpb.Traffic)}}
	w.askPeers(t.Context())
	must.Equal(t, w.Log.labelOf("old"), "name of old")
}

// crowd is a cluster whose nodes are all taken for alive, and count how often they are asked.
type crowd struct {
	nodes []string
	asked map[string]*atomic.Int32
	hung  string
}

func watchCrowd(size int) (*Watcher, *crowd) {
	w, c := startCluster("a")["a"], &crowd{nodes: []string{"a", "b", "c"}, asked: make(map[string]*atomic.Int32)}
	for len(c.nodes) < size {
		c.nodes = append(c.nodes, fmt.Sprint("n", len(c.nodes)))
	}
	for _, node := range c.nodes[1:] {
		c.asked[node] = new(atomic.Int32)
	}
	w.Cluster = c
	return w, c
}

func (c *crowd) Nodes() []string { return c.nodes }

func (c *crowd) Activity(_ context.Context, node string, _ *clusterpb.ActivityRequest) (*clusterpb.ActivityResponse, error) {
	if c.asked[node].Add(1); node == c.hung {
		return nil, errors.New("it does not answer")
	}
	return &clusterpb.ActivityResponse{Cursor: new(clusterpb.ActivityCursor)}, nil
}

func TestTheNodesOfALargeClusterTakeTurnsToBeAsked(t *testing.T) {
	for _, want := range []struct{ nodes, rounds, mostAtOnce int }{{17, 1, 16}, {100, 7, 15}, {500, 25, 20}} {
		w, c := watchCrowd(want.nodes)
		calls := func() (sum int) {
			for _, count := range c.asked {
				sum += int(count.Load())
			}
			return sum
		}
		most := 0
		for range 2 * want.rounds {
			before := calls()
			w.askPeers(t.Context())
			most = max(most, calls()-before)
		}
		must.Equal(t, most, want.mostAtOnce)
		for _, count := range c.asked {
			must.Equal(t, count.Load(), 2)
		}
		must.Equal(t, story(w.Log), nil)

		// One that misses its turn is asked again at once, and then neither comes nor goes while it waits.
		c.hung = "b"
		for range want.rounds + missedAfter - 1 {
			w.askPeers(t.Context())
		}
		must.Equal(t, story(w.Log), []string{"Does not answer"})
		for range 2 * want.rounds {
			w.askPeers(t.Context())
		}
		must.Equal(t, story(w.Log), []string{"Does not answer"})
	}
}

func TestAChartWaitsForANodesTurnButNotForOneThatIsSilent(t *testing.T) {
	w, c := watchCrowd(500)
	serve(w.Log, "b", noon.Add(-time.Hour), time.Hour, 1)
	now := serve(w.Log, "a", noon.Add(-time.Hour), time.Hour+longestTurn*interval, 10)
	w.askPeers(t.Context())
	points := w.Log.Chart("", time.Minute, now)
	must.Equal(t, slices.Compact(lastReads(points, len(points))), []float64{11})
	c.hung = "b"
	for range longestTurn {
		w.askPeers(t.Context())
	}
	must.Equal(t, lastReads(w.Log.Chart("", time.Minute, now), 1), []float64{10})
}

func TestAWrongWallClockMovesNoSampleOrEvent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ahead = 3*time.Hour + 700*time.Millisecond
		started := time.Now().Add(-ahead)
		w := startCluster("a", "b", "c")["a"]
		w.Read = func() Reading { return Reading{Traffic: new(clusterpb.Traffic), ClockError: ahead} }
		ctx, stop := context.WithTimeout(t.Context(), 10*interval)
		defer stop()
		w.Run(ctx)

		now := time.Now().Add(-ahead)
		must.Equal(t, lastReads(w.Log.Chart("a", time.Minute, now), 5), []float64{0, 0, 0, 0, 0})
		process, _ := w.Log.Latest("a", now)
		must.Equal(t, process.Started, int64(entity.TicksOf(started)))
		w.Log.Note("split", "a", "Split range 1")
		must.Equal(t, w.Log.events["split"][0].value.Time, int64(entity.TicksOf(now)))
	})
}

func TestAFrozenNodeDoesNotBlameItsDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := &Watcher{Log: logOf("a")}
		round := func(after time.Duration, stalled bool) {
			time.Sleep(after)
			w.noteStall(after, stalled)
		}
		round(13*time.Second, true)
		for _, stalled := range []bool{true, false, true, true, true, false, false} {
			round(interval, stalled)
		}
		must.Equal(t, story(w.Log), []string{"name of a Stood still for about 13s", "name of a Its disk has stalled", "name of a Its disk works again"})
	})
}

func TestAnEventListsOnlySoManyRanges(t *testing.T) {
	l := logOf("a")
	l.witness("quorum", "", "Lost", make([]uint64, 2*maxRanges)...)
	must.Equal(t, len(l.events["quorum"][0].value.Ranges), maxRanges)
}

func TestEventsAreBoundedByKind(t *testing.T) {
	l := logOf("a")
	l.witness("quorum", "", "Lost \xff"+strings.Repeat("!", 1000))
	for id := range uint64(3 * KeptOfEachKind) {
		l.NoteElection(id + 1)
		l.noteElections()
	}
	for id := range uint64(1000) {
		l.NoteElection(id)
	}
	l.noteElections()
	lines := story(logOf("a", stored(l)...))
	must.Equal(t, len(lines), KeptOfEachKind+1)
	must.Equal(t, lines[0], "Lost ?"+strings.Repeat("!", maxTextRunes-6))
	must.Equal(t, slices.Contains(lines, "name of a Became the leader of 999 ranges and the catalog"), true)
}

func TestOnlyTheLastFewNodesThatLeftAreKept(t *testing.T) {
	l := logOf("a")
	now := serve(l, "member", noon, interval, 1)
	for i := range keptDeparted + 5 {
		now = serve(l, fmt.Sprint("router ", i), now, interval, 1)
	}
	l.forgetDeparted(func(node string) bool { return node == "member" })
	for node, want := range map[string]bool{"a": true, "member": true, "router 4": false, "router 5": true} {
		must.Equal(t, l.histories[node] != nil, want)
	}
}

func TestNodesKeepTheirNamesWithoutTheCatalog(t *testing.T) {
	l := logOf("a", stored(startCluster("a", "b")["a"].Log)...)
	status := &clusterpb.StatusResponse{Nodes: []*clusterpb.NodeStatus{{Node: &clusterpb.Node{Id: "b"}}, {Node: &clusterpb.Node{Id: "c"}}}}
	l.NameNodes(status)
	b := status.Nodes[0].Node
	must.Equal(t, []string{b.Name, b.Address, status.Nodes[1].Node.ShortLabel()}, []string{"name of b", "b:1", "c"})
}
