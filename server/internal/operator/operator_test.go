package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/server/internal/balance"
)

// statusOf describes a cluster of the nodes a1 and a2, with the given data ranges.
func statusOf(spans ...keys.Span) *clusterpb.StatusResponse {
	resp := &clusterpb.StatusResponse{Nodes: []*clusterpb.NodeStatus{
		{Node: &clusterpb.Node{Id: "a1", Address: "127.0.0.1:1"}, Up: true}, {Node: &clusterpb.Node{Id: "a2", Address: "127.0.0.1:2"}, Up: true},
	}}
	for id, span := range append([]keys.Span{{}}, spans...) {
		descriptor := &clusterpb.RangeDescriptor{Id: uint64(id), Span: span.Proto(), Members: []*clusterpb.Member{{Node: "a1"}, {Node: "a2"}}}
		resp.Ranges = append(resp.Ranges, &clusterpb.RangeStatus{Range: descriptor, Leader: "a1"})
	}
	return resp
}

func TestChooseNode(t *testing.T) {
	for name, want := range map[string]string{"a2": "a2", "127.0.0.1:1": "a1", "localhost:2": "a2", "a": "", "b": "", "127.0.0.1:3": ""} {
		if node, err := chooseNode(t.Context(), statusOf().Nodes, name); node.GetId() != want || (err == nil) != (want != "") {
			t.Errorf("%s: got %v and %v, want %q", name, node, err, want)
		}
	}
}

func TestVerifyGoesBackForSplitsAndRestarts(t *testing.T) {
	halves, v := keys.EvenSpans(2), &verifier{verdicts: make(map[uint64]*Verdict)}
	first := statusOf(keys.AllEntities())
	answer := func(second string) *clusterpb.VerifyResponse {
		return &clusterpb.VerifyResponse{Replicas: []*clusterpb.VerifyResponse_Replica{{Node: "a1", Checksum: []byte("x")}, {Node: "a2", Checksum: []byte(second)}}}
	}
	plan := func(now *clusterpb.StatusResponse, wantDue int, wantHope bool) []*Verdict {
		t.Helper()
		due, hopeful := v.plan(first, now)
		if len(due) != wantDue || hopeful != wantHope {
			t.Fatalf("%d ranges are due and hope is %v, want %d and %v", len(due), hopeful, wantDue, wantHope)
		}
		return due
	}
	due := plan(first, 2, true)
	due[0].judge(first, answer("x"))
	due[1].judge(first, answer(""))

	// Range 1 has split, its child has yet to show, and the node that gave no checksum is down.
	now := statusOf(halves[0])
	now.Nodes[1].Up = false
	if plan(now, 0, true); balance.KnowsEveryRange(now) {
		t.Error("the child was not missed")
	}
	now = statusOf(halves...)
	due = plan(now, 2, true)
	due[0].judge(now, answer("x"))
	due[1].judge(now, answer("y"))
	if plan(now, 0, false); !balance.KnowsEveryRange(now) || v.view(true).Result != Different {
		t.Errorf("the result is %s", v.view(true).Result)
	}
}

func TestDrainingAllButSomeNodes(t *testing.T) {
	resp := &clusterpb.StatusResponse{Replicas: 2, Nodes: []*clusterpb.NodeStatus{
		{Node: &clusterpb.Node{Id: "up", Name: "a"}, Replicas: 1},
		{Node: &clusterpb.Node{Id: "draining", Name: "b", Draining: true}, Replicas: 1},
		{Node: &clusterpb.Node{Id: "dead", Name: "c", Dead: true}, Replicas: 1},
		{Node: &clusterpb.Node{Id: "other", Name: "d"}, Replicas: 1},
		{Node: &clusterpb.Node{Id: "router"}, RouterOnly: true},
	}}
	ids := func(nodes []*clusterpb.Node) (ids []string) {
		for _, n := range nodes {
			ids = append(ids, n.Id)
		}
		return ids
	}
	for kept, want := range map[string]string{
		"a b": "[dead other] [draining] <nil>",
		"a d": "[draining dead] [] <nil>",
		"a c": "[] [] that would leave 1 node for 2 replicas: keep more nodes, or lower the number of replicas",
	} {
		leaving, returning, err := planDrain(resp, strings.Fields(kept))
		if got := fmt.Sprint(ids(leaving), ids(returning), err); got != want {
			t.Errorf("keeping %s: got %s, want %s", kept, got, want)
		}
	}
}

func TestVerifyChecksAgainTheRangesThatHaveTheKeysOfAnUncheckedOne(t *testing.T) {
	quarters := keys.EvenSpans(4)
	// Range 2 merges into range 1, which then splits off range 5 in the middle of those keys.
	before, now := statusOf(quarters...), statusOf(append(keys.EvenSpans(4), keys.Span{Start: keys.EvenSpans(8)[3].Start, End: quarters[1].End})...)
	now.Ranges[1].Range.Span.End, now.Ranges[1].Range.Generation = now.Ranges[5].Range.Span.Start, 2
	now.Ranges = slices.Delete(now.Ranges, 2, 3)
	for name, c := range map[string]struct{ left, right, want string }{
		"the right was unchecked": {Identical, Unchecked, "due [1 5], identical [0 3 4], different [], unchecked [1 5]"},
		"the right was checked":   {Identical, Identical, "due [5], identical [0 1 2 3 4], different [], unchecked [5]"},
		"the right differed":      {Identical, Different, "due [5], identical [0 1 3 4], different [2], unchecked [5]"},
		"the left differed":       {Different, Unchecked, "due [5], identical [0 3 4], different [1], unchecked [5]"},
	} {
		v := &verifier{verdicts: make(map[uint64]*Verdict)}
		due, _ := v.plan(before, before)
		for _, verdict := range due {
			verdict.Result, verdict.Replicas, verdict.tries = Identical, []Checksum{{Node: "a1", Checksum: "x"}}, verifyTries
		}
		v.verdicts[1].Result, v.verdicts[2].Result = c.left, c.right
		v.forgetMerged(now)
		due, _ = v.plan(before, now)
		var ids []uint64
		for _, verdict := range due {
			ids = append(ids, verdict.ID)
		}
		view := v.view(true)
		got := fmt.Sprintf("due %v, identical %v, different %v, unchecked %v", ids, view.With(Identical), view.With(Different), view.With(Unchecked))
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
