package activity

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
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
	events := []*clusterpb.Event{{Time: 1, Kind: "split", Node: "old", Text: "Split range 1"}}
	w.Cluster = version3{&clusterpb.ActivityResponse{Traffic: &clusterpb.Traffic{Since: 9, Reads: 10}, Events: events}}
	w.askPeers(t.Context())
	w.peers["old"].last.at = time.Now().Add(-interval)
	w.Cluster = version3{&clusterpb.ActivityResponse{Traffic: &clusterpb.Traffic{Since: 9, Reads: 14}, Events: events}}
	w.askPeers(t.Context())
	process, sample := w.Log.Latest("old", time.Now())
	must.Equal(t, [2]int64{process.GetStarted(), int64(sample.GetReads())}, [2]int64{9, 4})
	must.Equal(t, story(w.Log), []string{"Split range 1"})
	must.Equal(t, len(w.Log.OwnEvents()), 1)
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
