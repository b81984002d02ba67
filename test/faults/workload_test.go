//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/proto/wait"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/internal/history"
	"trestle/test/must"
)

const (
	// A request may take long enough to be retried across most elections, but not across all.
	requestSeconds = 2
	// This is for a node that can't answer, not even to say that the time is up.
	requestTimeout = requestSeconds*time.Second + 300*time.Millisecond

	// Writers rest at the end of each period, since only an idle range lets its followers serve pages.
	lullPeriod, lullLength = 12 * time.Second, 2500 * time.Millisecond
)

// workload is the clients of one lab.
type workload struct {
	*lab
	counts *tally
	// drivers has one for REST and one for gRPC, for each node, and then for all of them.
	drivers [][]driver.Driver
	// clients has the same for the calls that Azure's SDK lacks.
	clients []*client.Client

	random   *rand.Rand
	stopping context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func newWorkload(l *lab, random *rand.Rand) *workload {
	w := &workload{lab: l, random: random, counts: new(tally)}
	for _, n := range l.Nodes {
		w.drivers = append(w.drivers, []driver.Driver{driver.REST(l.t, n.Endpoint, driver.TimeLimit(requestSeconds)), driver.GRPC(l.t, n.Endpoint)})
		w.clients = append(w.clients, harness.Client(l.t, n.Endpoint))
	}
	// This SDK knows every node, so it goes to the leaders, and repeats through one node what is in doubt at another.
	endpoints := l.Endpoints()
	w.drivers = append(w.drivers, []driver.Driver{w.drivers[0][0], driver.GRPC(l.t, endpoints[0], endpoints[1:]...)})
	w.clients = append(w.clients, harness.Client(l.t, endpoints...))
	w.stopping, w.cancel = context.WithCancel(l.t.Context())
	l.t.Cleanup(w.stop)
	return w
}

// createTable is for the start of a run, before any fault.
func (w *workload) createTable(name string, options client.TableOptions, indexes ...string) *client.Table {
	must.OK(w.t, w.clients[0].CreateTableWith(w.t.Context(), name, options))
	table := w.clients[0].Table(name)
	var creating errgroup.Group
	for _, property := range indexes {
		creating.Go(func() error { return table.CreateIndex(w.t.Context(), property, nil) })
	}
	must.OK(w.t, creating.Wait())
	return table
}

// actor is one client, with choices of its own.
type actor struct {
	*workload
	random *rand.Rand
	// writes is set if it has to rest in a lull.
	writes bool
}

// every has a new client take a step, and then pause, until the workload stops.
func (w *workload) every(pause time.Duration, step func(*actor)) { w.start(false, pause, step) }

// writeEvery is every for a client that rests in a lull.
func (w *workload) writeEvery(pause time.Duration, step func(*actor)) { w.start(true, pause, step) }

func (w *workload) newActor(writes bool) *actor {
	return &actor{w, rand.New(rand.NewPCG(w.random.Uint64(), 0)), writes}
}

func (w *workload) start(writes bool, pause time.Duration, step func(*actor)) {
	a := w.newActor(writes)
	w.running.Go(func() {
		for a.pause(pause) {
			step(a)
		}
	})
}

// stop lets the requests in flight finish.
func (w *workload) stop() {
	w.cancel()
	w.running.Wait()
}

func (w *workload) request() (context.Context, context.CancelFunc) {
	return context.WithTimeout(w.t.Context(), requestTimeout)
}

func (a *actor) pause(mean time.Duration) bool {
	return wait.Pause(a.stopping, around(a.random, mean)) && (!a.writes || wait.Pause(a.stopping, a.lullLeft()))
}

// lullLeft returns 0 outside a lull.
func (w *workload) lullLeft() time.Duration {
	if left := lullPeriod - time.Since(w.began)%lullPeriod; left <= lullLength {
		return left
	}
	return 0
}

func (a *actor) anyTable(name string) *client.Table { return pick(a.random, a.clients).Table(name) }

func (a *actor) anyDriver() driver.Driver { return pick(a.random, pick(a.random, a.drivers)) }

// insist repeats a request, through any node, until it has a definite answer. It gives up only if the workload stops.
func (a *actor) insist(request func(context.Context, driver.Driver) error) (outcome history.Outcome, doubted bool) {
	for a.pause(40 * time.Millisecond) {
		ctx, cancel := a.request()
		outcome = outcomeOf(request(ctx, a.anyDriver()))
		cancel()
		if outcome != history.Refused && outcome != history.Unknown {
			return outcome, doubted
		}
		doubted = doubted || outcome == history.Unknown
	}
	return history.Unknown, true
}

// outcomeOf takes Trestle at its word. An answer that says neither "no effect" nor "in doubt" comes back as its code.
func outcomeOf(err error) history.Outcome {
	refusal, answered := errors.AsType[*client.Error](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case err == nil:
		return history.OK
	case errors.Is(err, client.ErrUnavailable), answered && refusal.Code == "ServerBusy", network != nil && network.Op == "dial":
		return history.Refused
	case answered && refusal.Code != "OperationTimedOut":
		return history.Outcome(refusal.Code)
	default:
		return history.Unknown
	}
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func around(random *rand.Rand, mean time.Duration) time.Duration {
	return time.Duration((0.5 + random.Float64()) * float64(mean))
}

// tally counts things by name. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *tally) add(name string, count int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = make(map[string]int)
	}
	c.counts[name] += count
}

func (c *tally) all() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

func (c *tally) addTo(total *tally) {
	for name, count := range c.all() {
		total.add(name, count)
	}
}

func (c *tally) sum() (sum int) {
	for _, count := range c.all() {
		sum += count
	}
	return sum
}

func (c *tally) String() string {
	var parts []string
	counts := c.all()
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s %d", name, counts[name]))
	}
	return strings.Join(parts, ", ")
}
