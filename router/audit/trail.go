package audit

import (
	"context"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/protobuf/proto"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/wait"
)

// Like requests within one window share a record. Past their bounds, so do unlike ones.
const window = time.Minute

const (
	flushInterval = time.Second
	// So many records may wait for a catalog that does not answer. Later ones are only in the log.
	maxWaiting = 10_000
	// RecordsPerCommand bounds an entry of the catalog's log.
	RecordsPerCommand = 500
)

// Trail is one node's way to the audit trail. It logs every record, and stores those that no catalog command carries.
type Trail struct {
	store         func(context.Context, []*clusterpb.AuditRecord) error
	logger        *slog.Logger
	made, dropped prometheus.Counter
	wake          chan struct{}

	mu        sync.Mutex
	windowEnd time.Time
	tallies   map[likeness]*tally
	// shares has the weight of the tallies in each.
	shares map[share]int
	// waiting has the records to store, by id. Only a tally's is ever changed.
	waiting map[uint64]*clusterpb.AuditRecord
}

type likeness struct {
	Event
	credential, result string
	address            netip.Addr
}

type tally struct {
	*clusterpb.AuditRecord
	// logged is how many of its requests have a line of their own.
	logged uint64
}

// NewTrail returns a trail that needs to be Run. The registry may be nil.
func NewTrail(store func(context.Context, []*clusterpb.AuditRecord) error, logger *slog.Logger, registry prometheus.Registerer) *Trail {
	with := promauto.With(registry)
	return &Trail{
		store: store, logger: logger, wake: make(chan struct{}, 1),
		tallies: map[likeness]*tally{}, shares: map[share]int{}, waiting: map[uint64]*clusterpb.AuditRecord{},
		made: with.NewCounter(prometheus.CounterOpts{Name: "trestle_audit_events_total", Help: "Requests that this node has audited."}),
		dropped: with.NewCounter(prometheus.CounterOpts{
			Name: "trestle_audit_dropped_total", Help: "Audit records that are only in this node's log, since the catalog was not answering. None is of a change.",
		}),
	}
}

// Stored logs a record that the catalog has.
func (t *Trail) Stored(record *clusterpb.AuditRecord) {
	t.made.Inc()
	t.log(record)
}

// Add logs a record, and stores it soon.
func (t *Trail) Add(record *clusterpb.AuditRecord) {
	t.Stored(record)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.enqueue(record)
}

// Note records what may be asked for without end, and changes nothing: a refusal or a failure.
// Of the requests that share a record, the first is logged at once, and the others in one line when the window ends.
func (t *Trail) Note(actor *Actor, event Event, result string) {
	t.note(actor, event, result, boundsOf(actor, event, result), false)
}

// NoteEach is Note with a line in the log for each request.
func (t *Trail) NoteEach(actor *Actor, event Event, result string) {
	t.note(actor, event, result, boundsOf(actor, event, result), true)
}

// NoteAlways is Note with no bound, so that no flood can hide it. It is for what has few kinds, such as a backup.
func (t *Trail) NoteAlways(actor *Actor, event Event, result string) {
	t.note(actor, event, result, nil, false)
}

func (t *Trail) note(actor *Actor, event Event, result string, bounds []bound, each bool) {
	t.made.Inc()
	now := time.Now()
	t.mu.Lock()
	ended := t.endWindow(now)
	counted, own := t.tallyOf(now, actor, event, result, bounds)
	counted.Count++
	if each = each || own && counted.Count == 1; each {
		counted.logged++
	}
	t.enqueue(counted.AuditRecord)
	t.mu.Unlock()
	t.log(ended...)
	if each {
		t.log(event.Record(entity.TicksOf(now), actor, result))
	}
}

// tallyOf reports whether the tally is the request's own, rather than one for all that are past a bound.
func (t *Trail) tallyOf(now time.Time, actor *Actor, event Event, result string, bounds []bound) (_ *tally, own bool) {
	like := likeness{event, actor.Credential, result, actor.Address}
	if found := t.tallies[like]; found != nil {
		return found, true
	}
	full := slices.IndexFunc(bounds, func(b bound) bool { return t.shares[b.share] >= b.records })
	if own = full < 0; !own {
		by := bounds[full]
		actor, event = &Actor{Credential: by.credential}, Event{Action: "other", Account: by.account, Detail: "too many kinds of request to list"}
		like = likeness{Event: event, credential: by.credential, result: result}
	}
	if t.tallies[like] == nil {
		if len(t.tallies) == 0 {
			t.windowEnd = now.Add(window)
		}
		for _, b := range bounds {
			t.shares[b.share] += event.weight()
		}
		t.tallies[like] = &tally{AuditRecord: event.Record(entity.TicksOf(now), actor, result)}
		t.tallies[like].Count = 0
	}
	return t.tallies[like], own
}

// endWindow returns what is left to log of a window that is over.
func (t *Trail) endWindow(now time.Time) (unlogged []*clusterpb.AuditRecord) {
	if now.Before(t.windowEnd) {
		return nil
	}
	for _, counted := range t.tallies {
		if counted.Count > counted.logged {
			rest := proto.CloneOf(counted.AuditRecord)
			rest.Count, rest.Request = counted.Count-counted.logged, ""
			unlogged = append(unlogged, rest)
		}
	}
	clear(t.tallies)
	clear(t.shares)
	return unlogged
}

func (t *Trail) enqueue(record *clusterpb.AuditRecord) {
	if t.waiting[record.Id] == nil && len(t.waiting) >= maxWaiting {
		t.dropped.Inc()
		return
	}
	t.waiting[record.Id] = record
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Run stores the records that wait, until ctx ends. It sleeps while there are none.
func (t *Trail) Run(ctx context.Context) {
	for {
		select {
		case <-t.wake:
		case <-ctx.Done():
			t.tick(time.Now().Add(window))
			return
		}
		for busy := true; busy; {
			_ = t.Flush(ctx) // What it could not store still waits.
			busy = wait.Pause(ctx, flushInterval) && t.tick(time.Now())
		}
	}
}

// tick ends a window that is over, and reports whether there is more to do.
func (t *Trail) tick(now time.Time) (busy bool) {
	t.mu.Lock()
	ended := t.endWindow(now)
	busy = len(t.tallies)+len(t.waiting) > 0
	t.mu.Unlock()
	t.log(ended...)
	return busy
}

// Flush stores the records that are waiting.
func (t *Trail) Flush(ctx context.Context) error {
	t.mu.Lock()
	records := slices.Collect(maps.Values(t.waiting))
	for i := range records {
		records[i] = proto.CloneOf(records[i])
	}
	t.mu.Unlock()
	for some := range slices.Chunk(records, RecordsPerCommand) {
		if err := t.store(ctx, some); err != nil {
			return err
		}
		t.mu.Lock()
		for _, stored := range some {
			if t.waiting[stored.Id].GetCount() == stored.Count {
				delete(t.waiting, stored.Id)
			}
		}
		t.mu.Unlock()
	}
	return nil
}

func (t *Trail) log(records ...*clusterpb.AuditRecord) {
	for _, r := range records {
		var attributes []slog.Attr
		for _, field := range [...][2]string{
			{"action", r.Action}, {"result", r.Result}, {"credential", r.Credential}, {"address", r.Address}, {"account", r.Account},
			{"table", r.Table}, {"new_table", r.NewTable}, {"detail", r.Detail}, {"request", r.Request},
		} {
			if field[1] != "" {
				attributes = append(attributes, slog.String(field[0], field[1]))
			}
		}
		if r.Count > 1 {
			attributes = append(attributes, slog.Uint64("count", r.Count))
		}
		t.logger.LogAttrs(context.Background(), slog.LevelInfo, "audit", attributes...)
	}
}
