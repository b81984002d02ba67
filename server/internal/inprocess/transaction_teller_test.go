package inprocess

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/router"
	"trestle/test/must"
)

// stop is a point among a transaction's commands, which are numbered from 1.
type stop struct {
	command int
	after   bool
}

// A transfer of a bank has two prepares, its last part, and two resolves.
const transferCommands = 5

var (
	beforeCommit = stop{command: 3}
	afterCommit  = stop{command: 3, after: true}
)

// teller is a router that makes one transaction, and stops on the way. It is then only slow, and tells a leader that it is at work.
type teller struct {
	*cluster
	own  *router.Router
	name string
	at   stop
	// reached is closed when it stops, and released when it may go on.
	reached, released chan struct{}
	release           func()
	frozen, dead      atomic.Bool
	hangUp            context.CancelFunc
	// asked counts the leaders' questions, and attempts those that have sent a last part.
	asked, attempts atomic.Int64
	// attempt is the id of the latest.
	attempt atomic.Uint64

	// turn has its commands go one at a time, and guards applied.
	turn    sync.Mutex
	applied int

	done   chan struct{}
	result router.Transacted
	err    error
}

// startTeller does not wait for it to stop.
func (c *cluster) startTeller(t router.Transaction, at stop) *teller {
	s := &teller{cluster: c, name: "teller " + rand.Text(), at: at, reached: make(chan struct{}), released: make(chan struct{}), done: make(chan struct{})}
	s.release = sync.OnceFunc(func() { close(s.released) })
	s.own = router.New(router.Config{Cluster: s})
	c.tellers.Store(s.name, s)
	var ctx context.Context
	ctx, s.hangUp = context.WithCancel(c.as("key/teller"))
	c.t.Cleanup(func() {
		s.die()
		s.own.Close()
	})
	go func() {
		defer close(s.done)
		s.result, s.err = s.own.Transact(ctx, account, t)
	}()
	return s
}

// stopped returns a teller that has got as far as a stop.
func (c *cluster) stopped(t router.Transaction, at stop) *teller {
	c.t.Helper()
	s := c.startTeller(t, at)
	s.awaitStop()
	return s
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (s *teller) awaitStop() {
	s.t.Helper()
	must.Await(s.t, "the router stops", func() bool { return isClosed(s.reached) })
}

func (s *teller) Self() string { return s.name }

func (s *teller) Call(ctx context.Context, id string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	cmd := req.GetCommand()
	if cmd.GetTransact() == nil && cmd.GetResolve() == nil {
		return s.send(ctx, id, req)
	}
	s.turn.Lock()
	defer s.turn.Unlock()
	s.attempt.Store(cmp.Or(cmd.GetTransact().GetAttempt().GetId(), s.attempt.Load()))
	s.pause(stop{command: s.applied + 1})
	resp, err := s.send(ctx, id, req)
	if resp.GetOutcome() != nil {
		if s.applied++; cmd.GetTransact() != nil && !cmd.GetTransact().Prepare {
			s.attempts.Add(1)
		}
		s.pause(stop{command: s.applied, after: true})
	}
	if err == nil && (s.dead.Load() || ctx.Err() != nil) {
		return nil, errCut
	}
	return resp, err
}

func (s *teller) send(ctx context.Context, id string, req *clusterpb.CallRequest) (*clusterpb.CallResponse, error) {
	if s.dead.Load() || ctx.Err() != nil {
		return nil, router.ErrNotSent
	}
	// A leader changes the command, which a network would have copied.
	return s.cluster.Call(ctx, id, proto.CloneOf(req))
}

func (s *teller) pause(at stop) {
	if at == s.at && !isClosed(s.reached) {
		close(s.reached)
		<-s.released
	}
}

// answer is for a leader that asks after an attempt.
func (s *teller) answer(ctx context.Context, attempt uint64) (*clusterpb.CallResponse, error) {
	s.asked.Add(1)
	if s.frozen.Load() {
		select {
		case <-s.released:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	if s.dead.Load() {
		return nil, router.ErrNotSent
	}
	return running(s.own, attempt), nil
}

func running(r *router.Router, attempt uint64) *clusterpb.CallResponse {
	return &clusterpb.CallResponse{Kind: &clusterpb.CallResponse_Running{Running: r.IsMaking(attempt)}}
}

// freeze keeps it from answering leaders until it is finished.
func (s *teller) freeze() { s.frozen.Store(true) }

func (s *teller) die() {
	s.dead.Store(true)
	s.hangUp()
	s.release()
	<-s.done
}

// finish lets it go on, and returns what its client is told.
func (s *teller) finish() (router.Transacted, error) {
	s.release()
	<-s.done
	return s.result, s.err
}
