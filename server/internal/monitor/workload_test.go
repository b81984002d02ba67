package monitor

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/registry"
	"trestle/router"
	"trestle/test/must"
)

// newWorkloadRecorder knows of the accounts shop and bank, each with the tables Orders and Items.
func newWorkloadRecorder() (*Recorder, *Workload) {
	update := &clusterpb.SyncResponse{Revision: 1, Whole: true}
	for _, account := range []string{"shop", "bank"} {
		for _, record := range []*clusterpb.Record{
			{Kind: &clusterpb.Record_Account{Account: &clusterpb.Account{Name: account}}},
			{Kind: &clusterpb.Record_Table{Table: &clusterpb.Table{Account: account, Name: "Orders"}}},
			{Kind: &clusterpb.Record_Table{Table: &clusterpb.Table{Account: account, Name: "Items"}}},
		} {
			update.Changes = append(update.Changes, &clusterpb.Change{Record: record})
		}
	}
	catalog := new(registry.Registry)
	catalog.Update(update)
	r, w := NewRecorder(nil, slog.New(slog.DiscardHandler), 0), NewWorkload(catalog)
	r.AddTo(w)
	return r, w
}

func query(table string, q router.Query, took time.Duration) *Request {
	req := &Request{Operation: Query, Account: "shop", Table: table, Duration: took}
	req.Scanned(&q, 10, 1)
	return req
}

func describe(usages []*clusterpb.Usage) (lines []string) {
	for _, u := range usages {
		lines = append(lines, fmt.Sprintf("%s/%s %q %q past=%v: %d in %v, %d slow, %d/%d rows, %v",
			u.Account, u.Table, u.Filter, u.OrderBy, u.Past, u.Requests, time.Duration(u.Time), u.SlowRequests, u.RowsReturned, u.RowsRead, u.Errors))
	}
	return lines
}

func TestRequestsAreAddedUpByAccountTableAndShape(t *testing.T) {
	r, w := newWorkloadRecorder()
	const ms = time.Millisecond
	for _, req := range []*Request{
		query("Orders", router.Query{Filter: "Name eq 'ann'"}, 2*time.Second),
		query("ORDERS", router.Query{Filter: "Name  eq\n7"}, 100*ms),
		query("Orders", router.Query{Filter: "Name eq 'ann'", OrderBy: "Age DESC"}, 30*ms),
		query("Orders", router.Query{Filter: "Name eq 'ann'", OrderBy: " Age desc"}, 30*ms),
		query("Orders", router.Query{Filter: "Name eq 'ann'", AsOf: new(entity.Ticks(1))}, 20*ms),
		{Operation: Transaction, Account: "shop", Table: "Items,Orders", Duration: 9 * ms, Failure: failure(errcode.ConditionFailed)},
		{Operation: Changes, Account: "bank", Table: "Orders", Filter: "A eq 1", Duration: time.Minute, Waited: time.Minute - 5*ms},
		{Operation: Write, Account: "bank", Table: "Orders", Duration: time.Hour, Misrouted: true},
		{Claimed: "shop", Table: "Orders", Duration: ms, Failure: failure(errcode.AuthenticationFailed)},
		{Anonymous: true, Duration: ms, Failure: failure(errcode.NoAuthenticationInformation)},
	} {
		r.Record(req)
	}
	report := w.Report()
	must.Equal(t, describe(slices.Concat(report.Accounts, report.Tables, report.Queries)), []string{
		`shop/ "" "" past=false: 6 in 2.189s, 1 slow, 5/50 rows, map[conflict:1]`,
		`bank/ "" "" past=false: 1 in 5ms, 0 slow, 0/0 rows, map[]`,
		`/ "" "" past=false: 1 in 1ms, 0 slow, 0/0 rows, map[denied:1]`,
		`shop/Orders "" "" past=false: 6 in 2.189s, 1 slow, 5/50 rows, map[conflict:1]`,
		`shop/Items "" "" past=false: 1 in 9ms, 0 slow, 0/0 rows, map[conflict:1]`,
		`bank/Orders "" "" past=false: 1 in 5ms, 0 slow, 0/0 rows, map[]`,
		`shop/Orders "Name eq ?" "" past=false: 2 in 2.1s, 1 slow, 2/20 rows, map[]`,
		`shop/Orders "Name eq ?" "Age desc" past=false: 2 in 60ms, 0 slow, 2/20 rows, map[]`,
		`shop/Orders "Name eq ?" "" past=true: 1 in 20ms, 0 slow, 1/10 rows, map[]`,
	})
	must.Equal(t, report.Partial, false)
}

func TestNothingThatCouldBeDataIsKept(t *testing.T) {
	r, w := newWorkloadRecorder()
	long := strings.Repeat("Größe eq 'secret' or ", 200)
	for _, req := range []*Request{
		query("secret", router.Query{}, 1),
		query(strings.Repeat("secret", 1000), router.Query{}, 1),
		query("Orders", router.Query{Filter: "Name eq secret"}, 1),
		query("Orders", router.Query{Filter: "Name eq 'secret"}, 1),
		query("Orders", router.Query{Filter: "Name eq secret or " + long + "A"}, 1),
		query("Orders", router.Query{OrderBy: "'secret'"}, 1),
		query("Orders", router.Query{Filter: "XXXXXXXXXXXXXX or " + long + "A"}, 1),
		{Account: "secret", Table: "Orders"},
	} {
		r.Record(req)
	}
	report := w.Report()
	if text := report.String(); strings.Contains(text, "secret") || len(report.Queries) != 1 {
		t.Fatal(text)
	}
	if shape := report.Queries[0].Filter; len(shape) > maxShapeBytes+len("…") || !utf8.ValidString(shape) || !strings.HasSuffix(shape, "…") {
		t.Errorf("a long shape is kept as %q", shape)
	}
}

func TestAFloodOfNamesLeavesTheHeavyOnesAndLetsNewOnesIn(t *testing.T) {
	r, w := newWorkloadRecorder()
	r.Record(query("Orders", router.Query{Filter: "Early eq 1"}, 1000*time.Hour))
	for i := range 10 * sets * ways {
		r.Record(&Request{Claimed: fmt.Sprint("a", i), Table: fmt.Sprint("t", i), Duration: time.Hour, Failure: failure(errcode.AuthenticationFailed)})
		r.Record(query(fmt.Sprint("t", i), router.Query{}, time.Hour))
	}
	report := w.Report()
	must.Equal(t, []any{len(report.Accounts), len(report.Tables), len(report.Queries), report.Partial}, []any{2, 1, 1, false})

	for i := range 20 * sets * ways {
		r.Record(query("Orders", router.Query{Filter: fmt.Sprintf("P%d eq 1", i)}, 10*time.Microsecond))
		if i > 10*sets*ways && i%20 == 0 {
			r.Record(query("Orders", router.Query{Filter: "Late eq 1"}, time.Second))
			failing := query("Orders", router.Query{Filter: "Failing eq 1"}, 0)
			failing.Failure = failure(errcode.NotImplemented)
			r.Record(failing)
		}
	}
	report = w.Report()
	last := report.Queries[len(report.Queries)-1]
	must.Equal(t, []any{report.Queries[0].Filter, report.Queries[1].Filter, last.Filter, len(report.Queries), report.Partial},
		[]any{"Early eq ?", "Late eq ?", "Failing eq ?", reportedUsages + 1, true})
	if late := report.Queries[1].Requests; late < 250 || last.Requests < 200 {
		t.Errorf("of 255 requests each, %d and %d were counted", late, last.Requests)
	}
}

func TestANewNameTakesThePlaceOfTheLightest(t *testing.T) {
	var h heaviest
	for i, work := range [ways + 1]time.Duration{5, 9, 2, 7, 8, 3, 6, 4, 1e18} {
		h.add(uint64(i*sets), &outcome{work: work}, func() (usageName, bool) { return usageName{}, true })
	}
	var kept []int64
	for _, u := range h.usages() {
		kept = append(kept, u.Time)
	}
	must.Equal(t, kept, []int64{5, 9, 1e18, 7, 8, 3, 6, 4})
}

func TestFiguresAgeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := newWorkloadRecorder()
		check := func(window time.Duration, requests int64) {
			t.Helper()
			report, got := w.Report(), int64(0)
			for _, u := range report.Accounts {
				got += u.Requests
			}
			must.Equal(t, []int64{report.Window, got}, []int64{int64(window), requests})
		}
		r.Record(&Request{Account: "shop"})
		time.Sleep(59 * time.Minute)
		r.Record(&Request{Account: "shop"})
		check(59*time.Minute, 2)
		time.Sleep(time.Minute)
		check(FullWindow, 1)
		r.Record(&Request{Account: "shop"})
		check(FullWindow, 2)
		time.Sleep(3 * time.Hour)
		check(FullWindow, 0)
	})
}

func TestRequestsAtOnceAreAllCounted(t *testing.T) {
	r, w := newWorkloadRecorder()
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for i := range 500 {
				r.Record(query("Orders", router.Query{Filter: fmt.Sprintf("P%d eq 1", i%ways)}, 1))
			}
		})
	}
	clients.Wait()
	var requests int64
	for _, u := range w.Report().Queries {
		requests += u.Requests
	}
	must.Equal(t, requests, 4000)
}

func TestAWorkloadAllocatesNothingForAKnownName(t *testing.T) {
	r, _ := newWorkloadRecorder()
	missing, q := failure(errcode.TableNotFound), router.Query{Filter: "PartitionKey eq 'a' and Age gt 7"}
	if allocations := testing.AllocsPerRun(100, func() {
		r.Record(&Request{Operation: Get, Account: "shop", Table: "Orders"})
		r.Record(&Request{Operation: Write, Account: "shop", Table: "Missing", Failure: missing})
		r.Record(&Request{Operation: Transaction, Account: "shop", Table: "Items,Orders"})
		req := Request{Operation: Query, Account: "shop", Table: "Orders"}
		req.Scanned(&q, 1, 1)
		r.Record(&req)
	}); allocations != 0 {
		t.Errorf("there were %v allocations", allocations)
	}
}
