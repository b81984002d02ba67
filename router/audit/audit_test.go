package audit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"trestle/proto/clusterpb"
	"trestle/test/must"
)

// fixture is a trail that runs, with a catalog that may be down.
type fixture struct {
	*Trail
	mu     sync.Mutex
	down   atomic.Bool
	calls  atomic.Int32
	stored map[uint64]*clusterpb.AuditRecord
	lines  []string
}

func run(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{stored: map[uint64]*clusterpb.AuditRecord{}}
		f.Trail = NewTrail(f.keep, slog.New(slog.NewTextHandler(f, nil)), nil)
		go f.Run(t.Context())
		test(t, f)
	})
}

func (f *fixture) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, rest, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=audit ")
	f.lines = append(f.lines, rest)
	return len(line), nil
}

func (f *fixture) keep(_ context.Context, records []*clusterpb.AuditRecord) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.calls.Add(1); f.down.Load() {
		return errors.New("down")
	}
	for _, r := range records {
		f.stored[r.Id] = r
	}
	return nil
}

func (f *fixture) after(d time.Duration) (records []string) {
	time.Sleep(d)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range f.stored {
		records = append(records, fmt.Sprintf("%s by %q *%d", r.Action, r.Credential, r.Count))
	}
	return slices.Sorted(slices.Values(records))
}

func (f *fixture) logged() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.lines)
}

func from(credential string, host int) *Actor {
	return &Actor{Credential: credential, Address: netip.AddrFrom4([4]byte{192, 0, byte(host >> 8), byte(host)})}
}

func TestLikeRequestsShareARecordForAMinute(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		event := Event{Action: "insert", Account: "shop", Table: "Orders"}
		for range 3 {
			f.Note(from("key/app", 1), event, "Refused")
			time.Sleep(19 * time.Second)
		}
		must.Equal(t, f.after(0), []string{`insert by "key/app" *3`})
		const line = "action=insert result=Refused credential=key/app address=192.0.0.1 account=shop table=Orders"
		must.Equal(t, f.logged(), []string{line})

		f.after(5 * time.Second)
		must.Equal(t, f.logged(), []string{line, line + " count=2"})
		f.NoteEach(from("key/app", 1), event, "Refused")
		f.NoteEach(from("key/app", 1), event, "Refused")
		must.Equal(t, f.after(2*window), []string{`insert by "key/app" *2`, `insert by "key/app" *3`})
		must.Equal(t, f.logged()[2:], []string{line, line})

		calls := f.calls.Load()
		if f.after(time.Hour); f.calls.Load() != calls {
			t.Error("an idle trail calls the catalog")
		}
	})
}

func TestAFloodIsCountedWithinABoundAndHidesNobodyElse(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for host := range 5000 {
			f.Note(from("", host), Event{Action: "authenticate"}, "Refused")
			f.Note(from("key/noisy", host), Event{Action: "get", Account: "shop"}, "Refused")
		}
		f.Note(from("key/quiet", 1), Event{Action: "delete", Account: "shop"}, "Refused")
		records := f.after(2 * window)
		must.Equal(t, len(records), recordsForStrangers+recordsForCredential+3)
		must.Equal(t, len(f.logged()), len(records))
		must.Equal(t, slices.Compact(records), []string{
			`authenticate by "" *1`, `delete by "key/quiet" *1`, `get by "key/noisy" *1`, `other by "" *4980`, `other by "key/noisy" *4900`,
		})

		f.mu.Lock()
		clear(f.stored)
		f.mu.Unlock()
		for subject := range 5000 {
			f.Note(from(fmt.Sprint("subject/", subject), 1), Event{Action: "authenticate"}, "Refused")
		}
		must.Equal(t, len(f.after(2*window)), recordsForRefused+1)
	})
}

func TestAFloodOfFailuresHidesNoOtherAccountAndNoRead(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		for i := range 5000 {
			f.Note(from(fmt.Sprint("key/k", i/200), i), Event{Action: "insert", Account: "noisy"}, "Refused")
			f.Note(from(fmt.Sprint("subject/", i), 1), Event{Action: Authenticate, Account: "shop"}, "Refused")
		}
		f.NoteEach(from("key/k0", 1), Event{Action: "query", Account: "noisy"}, "ok")
		f.Note(from("key/app", 1), Event{Action: "delete", Account: "shop"}, "Refused")
		f.Note(from("operator/eye", 1), Event{Action: "read_keys"}, "Refused")
		f.Note(from("", 1), Event{Action: Authenticate}, "Refused")
		records := f.after(2 * window)
		for _, want := range []string{`query by "key/k0" *1`, `delete by "key/app" *1`, `read_keys by "operator/eye" *1`, `authenticate by "" *1`} {
			must.Contain(t, strings.Join(records, "\n"), want)
		}
		must.Equal(t, len(records), recordsForAccount+1+recordsForRefused+1+4)
	})
}

func TestLongRecordsCountAsSeveral(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		tables := strings.Repeat("T", tableBytesPerRecord*(recordsForCredential/2-1))
		for host := range recordsForCredential {
			f.NoteEach(from("key/app", host), Event{Action: "get", Account: "shop", Table: tables}, "TableNotFound")
		}
		must.Equal(t, f.after(2*window), []string{`get by "key/app" *1`, `get by "key/app" *1`, `other by "key/app" *98`})
	})
}

func TestAnyTextMakesARecordThatCanBeStored(t *testing.T) {
	const bad = "\xff"
	must.OK(t, must.ErrorOf(proto.Marshal(Event{"get", bad, bad, bad, bad}.Record(1, from(bad, 1), "ok"))))
}

func TestRecordsWaitForTheCatalogWithinABound(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.down.Store(true)
		for range maxWaiting + 5 {
			f.Add(Event{Action: "export"}.Record(1, from("key/1", 1), "ok"))
		}
		must.Equal(t, len(f.after(3*window)), 0)
		f.down.Store(false)
		must.Equal(t, len(f.after(flushInterval)), maxWaiting)
		must.Equal(t, len(f.logged()), maxWaiting+5)
	})
}

func TestARequestThatComesDuringAFlushIsStoredByTheNext(t *testing.T) {
	var trail *Trail
	var counts []uint64
	note := func() { trail.Note(from("key/app", 1), Event{Action: "get"}, "Refused") }
	trail = NewTrail(func(_ context.Context, records []*clusterpb.AuditRecord) error {
		if counts = append(counts, records[0].Count); len(counts) == 1 {
			note()
		}
		return nil
	}, slog.New(slog.DiscardHandler), nil)
	note()
	for range 3 {
		must.OK(t, trail.Flush(t.Context()))
	}
	must.Equal(t, counts, []uint64{1, 2})
}

// unrecorded lists the catalog's commands that change nothing which anyone has asked for, or only finish a recorded change.
var unrecorded = strings.Fields(`finish_table_deletion allocate_id update_ranges observe_node forget_node finish_table_change
	finish_handover finish_purge set_last_backup note_uses add_audit sweep_audit`)

func TestEveryChangeOfTheCatalogHasARecord(t *testing.T) {
	const firstOfTheCatalog = 30
	kinds := new(clusterpb.Command).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range kinds.Len() {
		kind, cmd := kinds.Get(i), new(clusterpb.Command)
		if kind.Number() < firstOfTheCatalog {
			continue
		}
		fill(cmd.ProtoReflect(), kind, 3)
		if events := EventsOf(cmd, true); (len(events) == 0) != slices.Contains(unrecorded, string(kind.Name())) {
			t.Errorf("%s has the events %v", kind.Name(), events)
		} else if text := fmt.Sprint(events); strings.Contains(text, "secret") {
			t.Errorf("%s gives away a key: %s", kind.Name(), text)
		}
	}
}

// fill sets a field's messages, flags and bytes, to a depth.
func fill(m protoreflect.Message, field protoreflect.FieldDescriptor, depth int) {
	var inner protoreflect.Message
	switch {
	case field.IsList() && field.Message() != nil:
		inner = m.Mutable(field).List().AppendMutable().Message()
	case field.IsList():
	case field.Message() != nil:
		inner = m.Mutable(field).Message()
	case field.Kind() == protoreflect.BoolKind:
		m.Set(field, protoreflect.ValueOfBool(true))
	case field.Kind() == protoreflect.BytesKind:
		m.Set(field, protoreflect.ValueOfBytes([]byte("secret")))
	default:
		m.Set(field, field.Default())
	}
	for i := 0; inner != nil && depth > 0 && i < inner.Descriptor().Fields().Len(); i++ {
		fill(inner, inner.Descriptor().Fields().Get(i), depth-1)
	}
}
