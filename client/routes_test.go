package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"trestle/proto/keytext"
	"trestle/proto/tablepb"
	"trestle/test/must"
)

func TestAPartitionHasTheLatestRouteThatHeldItUnlessAnotherOverlapsThat(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const letters = "abcdefghijkl"
	bound := func(i int) []byte {
		if i == 0 || i == len(letters) {
			return nil
		}
		return keytext.Partition(letters[i : i+1])
	}
	var r routes
	var want [len(letters)]uint64
	for id := uint64(1); id < 500; id++ {
		from := random.IntN(len(letters))
		to := min(len(letters), from+1+random.IntN(4))
		r.learn("t", letters[from:from+1], &tablepb.Route{RangeId: id, Slots: 1, Start: bound(from), End: bound(to)})
		overlapped := slices.Clone(want[from:to])
		for i := range want {
			if from <= i && i < to {
				want[i] = id
			} else if slices.Contains(overlapped, want[i]) {
				want[i] = 0
			}
			var got uint64
			if found := r.find("t", letters[i:i+1]); found != nil {
				got = found.rangeID
			}
			if got != want[i] {
				t.Fatalf("after route %d, %c has the route %d, want %d", id, letters[i], got, want[i])
			}
		}
	}
}

// stubCluster is two nodes, of which the second leads all partitions.
type stubCluster struct {
	follower, leader *stub
	table            *Table

	mu sync.Mutex
	// routings has that of each write, in order.
	routings []*tablepb.Routing
	rangeID  uint64
}

func newStubCluster(t *testing.T) *stubCluster {
	c := &stubCluster{rangeID: 7}
	transact := func(*tablepb.TransactRequest) *tablepb.TransactResponse { return new(tablepb.TransactResponse) }
	c.follower = (&stub{node: "follower", write: c.write, transact: transact}).start(t)
	c.leader = (&stub{node: "leader", write: c.write, transact: transact}).start(t)
	c.table = connect(t, []string{c.follower.address, c.leader.address}).Table("routed")
	c.table.client.nodes.search()
	must.OK(t, c.insert(t.Context()))
	c.follower.expectCalls(t, 1)
	c.routings = nil
	return c
}

func (c *stubCluster) write(request *tablepb.WriteRequest) *tablepb.WriteResponse {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := request.Routing
	c.routings = append(c.routings, proto.CloneOf(known))
	switch {
	case known.GetRangeId() == c.rangeID:
		return &tablepb.WriteResponse{Index: known.Index + 1}
	case len(known.GetWriteId()) > 0:
		return &tablepb.WriteResponse{Misrouted: true}
	default:
		return &tablepb.WriteResponse{Route: &tablepb.Route{Node: "leader", RangeId: c.rangeID, Slots: 1, Index: 100}}
	}
}

func (c *stubCluster) insert(ctx context.Context) error {
	return must.ErrorOf(c.table.Insert(ctx, Entity{PartitionKey: "p"}))
}

func TestWritesGoToTheLeaderWithNewIdsAndTheLatestIndex(t *testing.T) {
	c := newStubCluster(t)
	must.OK(t, errors.Join(c.insert(t.Context()), c.insert(t.Context())))
	c.leader.expectCalls(t, 2)
	if first, second := c.routings[0], c.routings[1]; bytes.Equal(first.WriteId, second.WriteId) || first.Index != 100 || second.Index != 101 || second.InDoubt {
		t.Errorf("the writes had %v", c.routings)
	}

	c.rangeID++
	must.OK(t, errors.Join(c.insert(t.Context()), c.insert(t.Context())))
	if afresh, next := c.routings[3], c.routings[4]; afresh.SizeVT() > 0 || next.RangeId != c.rangeID {
		t.Errorf("after a split the writes had %v", c.routings[2:])
	}
}

func TestAWriteInDoubtGoesOnThroughAnotherNodeAsTheSameWrite(t *testing.T) {
	for name, test := range map[string]struct {
		second error
		want   []error
	}{
		"applied":        {nil, nil},
		"judged":         {refusal(codes.AlreadyExists, "EntityAlreadyExists"), []error{ErrEntityExists}},
		"refused":        {refusal(codes.Unavailable, "ServerBusy"), []error{ErrOutcomeUnknown}},
		"table has gone": {refusal(codes.NotFound, "TableNotFound"), []error{ErrOutcomeUnknown}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newStubCluster(t)
			arrived := make(chan struct{})
			c.leader.answer = func(ctx context.Context) error { close(arrived); <-ctx.Done(); return ctx.Err() }
			c.follower.answer = func(context.Context) error { return test.second }
			c.table.client.leaderTimeout = 300 * time.Millisecond
			err := c.insert(t.Context())
			<-arrived
			for _, kind := range []error{ErrEntityExists, ErrOutcomeUnknown, ErrUnavailable, ErrTableNotFound} {
				if errors.Is(err, kind) != slices.Contains(test.want, kind) || (err == nil) != (test.want == nil) {
					t.Fatalf("got %v, want %v", err, test.want)
				}
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.routings[0].InDoubt = true; len(c.routings) != 2 || !proto.Equal(c.routings[0], c.routings[1]) {
				t.Errorf("the tries had %v", c.routings)
			}
			if c.table.client.nodes.known.Load().byNode["leader"] != nil {
				t.Error("the silent node is still taken for healthy")
			}
		})
	}
}

func TestCallsSpreadOverTheNodesThatANameResolvesTo(t *testing.T) {
	pages := map[string]*tablepb.QueryResponse{"": {}}
	byHost := map[string]*stub{}
	for i, node := range []string{"a", "b", "b", "c"} {
		byHost[fmt.Sprint("192.0.2.", i)] = (&stub{node: node, pages: pages}).start(t)
	}
	c := connect(t, []string{byHost["192.0.2.0"].address})
	c.nodes.given[0].address = "tables.invalid:1"
	addresses, dial := []string{"192.0.2.0", "192.0.2.1", "192.0.2.2"}, c.nodes.dial
	c.nodes.lookup = func(context.Context, string) ([]string, error) { return addresses, nil }
	c.nodes.dial = func(e endpoint, address string) (*link, error) {
		l, err := dial(e, byHost[strings.TrimSuffix(address, ":1")].address)
		l.address = address
		return l, err
	}
	expect := func(calls ...int32) {
		t.Helper()
		c.nodes.search()
		for range 6 {
			must.OK(t, must.ErrorOf(c.Table("spread").QueryPage(t.Context(), Query{})))
		}
		for i, want := range calls {
			byHost[fmt.Sprint("192.0.2.", i)].expectCalls(t, want)
		}
	}
	expect(3, 3, 0, 0)
	addresses = []string{"192.0.2.0", "192.0.2.3"}
	expect(6, 3, 0, 3)
}

func TestANameThatFailsToResolveHidesNoOthersNodes(t *testing.T) {
	byHost := map[string]*stub{"192.0.2.0": (&stub{node: "a"}).start(t), "192.0.2.1": (&stub{node: "b"}).start(t)}
	c := connect(t, []string{byHost["192.0.2.0"].address, closedPort(t)})
	c.nodes.given[0].address, c.nodes.given[1].address = "tables.invalid:1", "gone.invalid:1"
	byName, dial := map[string][]string{"tables.invalid": {"192.0.2.0", "192.0.2.1"}}, c.nodes.dial
	c.nodes.lookup = func(_ context.Context, host string) ([]string, error) {
		if byName[host] == nil {
			return nil, errors.New("no such host")
		}
		return byName[host], nil
	}
	c.nodes.dial = func(e endpoint, address string) (*link, error) {
		l, err := dial(e, byHost[strings.TrimSuffix(address, ":1")].address)
		l.address = address
		return l, err
	}
	for range 2 {
		c.nodes.search()
		must.Equal(t, len(c.nodes.known.Load().byNode), 2)
		clear(byName)
	}
}

func TestANodeThatWouldIgnoreAConditionIsSentNone(t *testing.T) {
	old := healthy(t)
	table := connect(t, []string{old.address}).Table("routed")
	for _, operation := range []Operation{Insert(Entity{}).If("false"), Insert(Entity{}).ReturnNew(), Patch("", "")} {
		expectError(t, must.ErrorOf(table.Batch(t.Context(), operation)), errors.ErrUnsupported)
	}
	w := NewBulkWriter(t.Context(), table, BulkOptions[int]{})
	expectError(t, errors.Join(w.Add(Insert(Entity{}).If("false"), 0), w.Flush()), errors.ErrUnsupported)
	old.expectCalls(t, 0)
}

func TestAnAddInDoubtIsRepeatedUnderItsIDThroughOneAddress(t *testing.T) {
	c := &stubCluster{rangeID: 7}
	only := &stub{write: c.write, route: &tablepb.Route{RangeId: 7, Slots: 1}}
	answers := []error{refusal(codes.DeadlineExceeded, codeTimedOut), refusal(codes.FailedPrecondition, "ConditionFailed")}
	only.answer = func(context.Context) error { return answers[only.calls.Load()-1] }
	_, err := connect(t, []string{only.start(t).address}, WithRetryTime(time.Minute)).Table("routed").Apply(t.Context(), Patch("p", "r").Add("N", 1).ReturnNew())
	if !errors.Is(err, ErrConditionFailed) || errors.Is(err, ErrOutcomeUnknown) {
		t.Errorf("the range's verdict gave %v", err)
	}
	if first, second := c.routings[0], c.routings[1]; len(first.WriteId) == 0 || !bytes.Equal(first.WriteId, second.WriteId) || !second.InDoubt {
		t.Errorf("the tries had %v", c.routings)
	}
	must.Equal(t, only.multiplexed.Load(), 0)
}
