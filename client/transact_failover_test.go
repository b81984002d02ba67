package client

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"trestle/proto/keys"
	"trestle/proto/keytext"
	"trestle/proto/tablepb"
	"trestle/test/must"
)

func transact(ctx context.Context, c *Client) error {
	return must.ErrorOf(c.Transact(ctx, Patch("p", "r").In("things").Add("N", 1)))
}

func transacting(t *testing.T, requests chan<- *tablepb.TransactRequest, answer error) *stub {
	s := &stub{answer: func(context.Context) error { return answer }}
	s.transact = func(request *tablepb.TransactRequest) *tablepb.TransactResponse {
		requests <- request
		return new(tablepb.TransactResponse)
	}
	return s.start(t)
}

func TestATransactionIsRepeatedUnderItsToken(t *testing.T) {
	lost, busy := refusal(codes.DeadlineExceeded, "OperationTimedOut"), refusal(codes.Unavailable, "ServerBusy")
	for _, test := range []struct{ first, second, want error }{
		{lost, nil, nil},
		{busy, nil, nil},
		{lost, refusal(codes.FailedPrecondition, "ConditionFailed"), ErrConditionFailed},
		{lost, refusal(codes.NotFound, "TableNotFound"), ErrOutcomeUnknown},
		{lost, busy, ErrOutcomeUnknown},
		{busy, busy, ErrUnavailable},
	} {
		requests := make(chan *tablepb.TransactRequest, 2)
		c := connect(t, []string{transacting(t, requests, test.first).address, transacting(t, requests, test.second).address})
		expectError(t, transact(t.Context(), c), test.want)
		must.Equal(t, len(requests), 2)
		if first, second := <-requests, <-requests; first.Token == "" || first.Token != second.Token || !first.FirstTry || second.FirstTry {
			t.Errorf("after %v, the tries were %v and %v", test.first, first, second)
		}
	}
}

func TestAWriteInDoubtIsNotRepeatedOnceItMayBeForgotten(t *testing.T) {
	next := healthy(t)
	c := connect(t, []string{refusing(t, codes.DeadlineExceeded, "OperationTimedOut").address, next.address})
	expectError(t, c.invoke(t.Context(), &call{
		method: tablepb.TableService_Write_FullMethodName, request: new(tablepb.WriteRequest), reply: new(writeReply),
		writes: true, beforeRepeat: func(bool) {}, forgotten: time.Now(),
	}), ErrOutcomeUnknown)
	next.expectCalls(t, 0)
}

func TestATransactionKeepsOutOfTheStreamOfAnOldNode(t *testing.T) {
	old, current := healthy(t), transacting(t, make(chan *tablepb.TransactRequest, 1), nil)
	c := connectWithStreams(t, []string{old.address})
	expectError(t, transact(t.Context(), c), errors.ErrUnsupported)
	expectError(t, must.ErrorOf(c.ReadTransaction(t.Context(), TableKey{Table: "things"})), errors.ErrUnsupported)
	old.expectMultiplexed(t, 0)

	c = connectWithStreams(t, []string{current.address})
	must.OK(t, errors.Join(transact(t.Context(), c), must.ErrorOf(c.Transact(t.Context(), Check("p", "r").In("things").ReturnOld()))))
	current.expectMultiplexed(t, 1)
}

func TestTheDecidingRouteIsThatOfTheGreatestKey(t *testing.T) {
	var r routes
	var all []TableKey
	stored := map[uint64][]byte{}
	for name, table := range map[string]keys.Table{"one": {ID: 1, Seed: 250, Slots: 16}, "two": {ID: 256, Seed: 10, Slots: 256}, "three": {ID: 3, Seed: 10, Slots: 1}} {
		for i := range 20 {
			key, id := TableKey{name, strconv.Itoa(i), ""}, uint64(len(all))
			start := keytext.Partition(key.PartitionKey)
			r.learn(name, key.PartitionKey, &tablepb.Route{TableId: table.ID, Seed: table.Seed, Slots: uint32(table.Slots), RangeId: id, Start: start, End: keys.After(start)})
			all, stored[id] = append(all, key), table.Key(keys.Position(key.PartitionKey, ""))
		}
	}
	for i := range uint64(len(all)) {
		for j := range i {
			want := i
			if bytes.Compare(stored[j], stored[i]) > 0 {
				want = j
			}
			must.Equal(t, r.deciding([]TableKey{all[i], {Table: "unknown"}, all[j]}).rangeID, want)
		}
	}
}

func TestASlowTransactionStaysWithItsLeaderWhileThatAnswers(t *testing.T) {
	c := newStubCluster(t)
	c.leader.answer = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	c.table.client.leaderTimeout, c.table.client.readTimeout = time.Millisecond, time.Hour
	done := make(chan error, 1)
	go func() { done <- must.ErrorOf(c.table.client.Transact(t.Context(), Patch("p", "r").In(c.table.name))) }()
	must.Await(t, "the leader to be asked after", func() bool { return c.leader.identified.Load() > 5 && c.leader.calls.Load() == 1 })
	c.follower.expectCalls(t, 1)
	c.leader.silent.Store(true)
	must.OK(t, <-done)
	c.follower.expectCalls(t, 2)
}

func TestATransactionLearnsTheRouteOfTheItemThatTheServerNames(t *testing.T) {
	s := (&stub{transact: func(*tablepb.TransactRequest) *tablepb.TransactResponse {
		return &tablepb.TransactResponse{RoutedItem: 1, Route: &tablepb.Route{Slots: 1}}
	}}).start(t)
	c := connect(t, []string{s.address})
	must.Get(c.Transact(t.Context(), Patch("p", "r").In("first"), Patch("p", "r").In("second")))
	must.Equal(t, []bool{c.routes.find("first", "p") != nil, c.routes.find("second", "p") != nil}, []bool{false, true})
}
