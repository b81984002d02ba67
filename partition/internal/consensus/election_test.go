package consensus

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"trestle/partition/integrity"
	"trestle/proto/clusterpb"
	"trestle/proto/multiplex"
	"trestle/test/must"
)

// scriptedPeers answers for every other replica of a group.
type scriptedPeers struct {
	clusterpb.UnimplementedRaftServiceServer
	answer func(context.Context, *clusterpb.RaftCall) bool
	// reply, if set, takes the place of every answer.
	reply *atomic.Pointer[clusterpb.RaftReply]
}

func (p scriptedPeers) Exchange(stream clusterpb.RaftService_ExchangeServer) error {
	return multiplex.Serve(stream.Context(), multiplex.Stream[*clusterpb.RaftReply, *clusterpb.RaftCall]{
		Send: func(replies []*clusterpb.RaftReply) error {
			return stream.Send(&clusterpb.ExchangeResponse{Replies: replies, Standing: &clusterpb.Standing{}})
		},
		Recv: func() ([]*clusterpb.RaftCall, error) {
			frame, err := stream.Recv()
			return frame.GetCalls(), err
		},
	}, func(ctx context.Context, call *clusterpb.RaftCall) *clusterpb.RaftReply {
		if fixed := p.reply.Load(); fixed != nil {
			return &clusterpb.RaftReply{Id: call.Id, Term: fixed.Term, Error: fixed.Error}
		}
		return &clusterpb.RaftReply{Id: call.Id, Term: call.Term, Success: p.answer(ctx, call)}
	})
}

func refuseAll(context.Context, *clusterpb.RaftCall) bool { return false }

type idleMachine struct{}

func (idleMachine) Apply([]*Entry)              {}
func (idleMachine) MakeDurable()                {}
func (idleMachine) Snapshot() (Snapshot, error) { return nil, errors.New("no snapshots") }

type noEvents struct{}

func (noEvents) Elected()    {}
func (noEvents) Leaderless() {}
func (noEvents) Wedged()     {}

func member(replica uint64) *clusterpb.Member {
	return &clusterpb.Member{Node: string(serverID(replica)), Replica: replica, Voter: true}
}

type testGroup struct {
	*Group
	t          *testing.T
	failure    atomic.Pointer[error]
	peersReply atomic.Pointer[clusterpb.RaftReply]
}

// newTestGroup starts replica 1, with entry 10 of term 1 applied.
func newTestGroup(t *testing.T, members []*clusterpb.Member, answer func(context.Context, *clusterpb.RaftCall) bool) *testGroup {
	server, listener := grpc.NewServer(), bufconn.Listen(1<<20)
	g := &testGroup{t: t}
	clusterpb.RegisterRaftServiceServer(server, scriptedPeers{answer: answer, reply: &g.peersReply})
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient("passthrough:///peers", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return listener.Dial() }))
	must.OK(t, err)
	db, err := pebble.Open("", &pebble.Options{FS: vfs.NewMem(), Logger: quiet{pebble.DefaultLogger}})
	must.OK(t, err)
	fail := func(err error) { g.failure.Store(&err) }
	lineage, err := OpenLineage("1", db, fail)
	must.OK(t, err)
	g.Group, err = Open(Config{
		RangeID: 1, Self: members[0], State: &clusterpb.RangeState{Index: 10, Term: 1, MembersIndex: 10, Range: &clusterpb.RangeDescriptor{Members: members}},
		Machine: idleMachine{}, Storage: lineage.SharedLog(1, 1), LogBytes: 1 << 20, Events: noEvents{},
		Transport: NewTransport(t.Context(), TransportConfig{
			Dial: func(string, Lane) (grpc.ClientConnInterface, error) { return conn, nil }, Lineage: lineage, Room: func() Room { return RoomAmple },
		}),
		Logger: slog.New(slog.DiscardHandler), Metrics: NewMetrics(nil), Fail: fail,
	})
	must.OK(t, err)
	t.Cleanup(func() {
		must.OK(t, errors.Join(g.Stop(), conn.Close(), db.Close()))
		server.Stop()
	})
	return g
}

func (g *testGroup) append(term uint64, a *clusterpb.Append) error {
	reply, err := g.receive(g.t.Context(), &clusterpb.RaftCall{From: member(2), Term: term, Kind: &clusterpb.RaftCall_Append{Append: a}})
	if err == nil && !reply.Success {
		return errors.New("refused")
	}
	return err
}

func TestAVoterHearsACandidateThatItDoesNotYetKnowAsOne(t *testing.T) {
	t.Parallel()
	joining := member(3)
	joining.Voter = false
	for _, c := range []struct {
		candidate, lastIndex uint64
		granted              bool
	}{{3, 11, true}, {4, 12, true}, {3, 10, false}, {4, 9, false}} {
		g := newTestGroup(t, []*clusterpb.Member{member(1), member(2), joining}, refuseAll)
		ballot := &clusterpb.Ballot{LastIndex: c.lastIndex, LastTerm: 1}
		for _, call := range []*clusterpb.RaftCall{{Kind: &clusterpb.RaftCall_PreVote{PreVote: ballot}}, {Kind: &clusterpb.RaftCall_Vote{Vote: ballot}}} {
			call.From, call.Term = member(c.candidate), 2
			if reply, err := g.receive(t.Context(), call); err != nil || reply.Success != c.granted {
				t.Errorf("%v was answered with %v and %v", call, reply, err)
			}
		}
		// The vote is the candidate's, and not that of the voter whose id stood in.
		rival := &clusterpb.RaftCall{From: member(2), Term: 2, Kind: &clusterpb.RaftCall_Vote{Vote: &clusterpb.Ballot{LastIndex: 20, LastTerm: 1}}}
		if reply, err := g.receive(t.Context(), rival); err != nil || reply.Success == c.granted {
			t.Errorf("after replica %d, a rival was answered with %v and %v", c.candidate, reply, err)
		}
	}
}

func TestALeaderThatContradictsACommittedEntryStopsTheReplica(t *testing.T) {
	t.Parallel()
	noops := func(terms ...uint64) (entries []*clusterpb.Append_Entry) {
		for _, term := range terms {
			entries = append(entries, &clusterpb.Append_Entry{Term: term, Type: uint32(raft.LogNoop)})
		}
		return entries
	}
	for name, c := range map[string]struct {
		term   uint64
		append *clusterpb.Append
		stops  bool
	}{
		"another entry":                   {4, &clusterpb.Append{PreviousIndex: 11, PreviousTerm: 3, Entries: noops(4, 4)}, true},
		"another entry before its own":    {4, &clusterpb.Append{PreviousIndex: 12, PreviousTerm: 2}, true},
		"a later term where none is left": {4, &clusterpb.Append{PreviousIndex: 7, PreviousTerm: 1, Entries: noops(4)}, true},
		"the same entries again":          {4, &clusterpb.Append{PreviousIndex: 8, PreviousTerm: 1, Entries: noops(1, 1, 3, 3)}, false},
		"another that is not committed":   {4, &clusterpb.Append{PreviousIndex: 12, PreviousTerm: 3, Entries: noops(4)}, false},
		"a deposed leader's":              {2, &clusterpb.Append{PreviousIndex: 10, PreviousTerm: 1, Entries: noops(2, 2)}, false},
	} {
		g := newTestGroup(t, []*clusterpb.Member{member(1), member(2), member(3)}, refuseAll)
		must.OK(t, g.append(3, &clusterpb.Append{PreviousIndex: 10, PreviousTerm: 1, Entries: noops(3, 3, 3), CommitIndex: 12}))
		err := g.append(c.term, c.append)
		if stopped := g.failure.Load() != nil; stopped != c.stops || stopped != integrity.IsDamage(err) {
			t.Errorf("%s: stopped is %v, with %v", name, stopped, err)
		}
		if entry, _ := g.log.entry(12); entry.Term != 3 {
			t.Errorf("%s: the committed entry now has term %d", name, entry.Term)
		}
	}
}

func TestAnIdleLeaderThatWasReplacedWhileItsNodeStoodStillResigns(t *testing.T) {
	t.Parallel()
	for name, reply := range map[string]*clusterpb.RaftReply{"a later term": {Term: 9}, "the voters have moved": {Error: "not here"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTestGroup(t, []*clusterpb.Member{member(1), member(2), member(3)}, func(context.Context, *clusterpb.RaftCall) bool { return true })
			g.Campaign()
			must.Await(t, "the leader to have nothing more to say", func() bool {
				return g.progressOf(member(2)).told > 10 && g.progressOf(member(3)).told > 10
			})
			g.peersReply.Store(reply)
			g.cfg.Transport.noteInterval(time.Hour)
			must.Await(t, "the leader to resign", func() bool { return !g.IsLeader() })
		})
	}
}

func TestAnIdleLeaderTriesAgainAfterRaftHasGivenUpOnAFollower(t *testing.T) {
	t.Parallel()
	g := newTestGroup(t, []*clusterpb.Member{member(1), member(2), member(3)}, func(context.Context, *clusterpb.RaftCall) bool { return true })
	g.Campaign()
	must.Await(t, "the follower to be level", func() bool { return g.progressOf(member(2)).told > 10 })
	g.abandon(g.Term(), member(2))
	must.Await(t, "another append to reach it", func() bool { return g.isActive(member(2)) })
}
