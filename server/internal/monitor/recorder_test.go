package monitor

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"trestle/proto/errcode"
	"trestle/router"
	"trestle/router/admission"
)

func newLoggedRecorder() (*Recorder, *strings.Builder) {
	log := new(strings.Builder)
	return NewRecorder(prometheus.NewRegistry(), slog.New(slog.NewTextHandler(log, nil)), 0), log
}

func failure(code errcode.Code) *errcode.Error { return errcode.New(code, "Why.") }

func TestOnlySlowRequestsAndTheServersFailuresAreLogged(t *testing.T) {
	notAdmitted := func(err error) Request {
		r := Request{Account: "shop", Failure: errcode.From(err)}
		r.NotAdmitted(err)
		return r
	}
	const start = `request=7 protocol=rest operation=other `
	for name, c := range map[string]struct {
		request Request
		want    string
	}{
		"fast":        {Request{Account: "shop", Duration: DefaultSlowQuery - 1}, ""},
		"stranger":    {Request{Duration: time.Minute, Failure: failure(errcode.AuthenticationFailed)}, ""},
		"mistake":     {Request{Account: "shop", Failure: failure(errcode.InvalidInput)}, ""},
		"client left": {Request{Account: "shop", Failure: failure(errcode.OperationTimedOut), Abandoned: true}, ""},
		"throttled":   {notAdmitted(failure(errcode.ServerBusy)), ""},
		"overload": {
			notAdmitted(admission.ErrFull),
			`WARN msg="request not served" ` + start + `status=busy duration_ms=0 account=shop error="` + admission.ErrFull.Message + `"`,
		},
		"slow mistake, whose message may quote data": {
			Request{Account: "shop", Table: strings.Repeat("t", 100), Duration: time.Second, Failure: failure(errcode.InvalidInput)},
			`INFO msg="slow query" ` + start + `status=invalid duration_ms=1000 account=shop table=` + strings.Repeat("t", maxLoggedTable),
		},
		"slow transaction": {
			Request{Protocol: GRPC, Operation: Transaction, Account: "shop", Table: "Moves,Stock", Entities: 3, Duration: time.Second},
			`INFO msg="slow query" request=7 protocol=grpc operation=transaction status=ok duration_ms=1000 account=shop table=Moves,Stock entities=3`,
		},
		"slow and in doubt": {
			Request{Account: "shop", Duration: time.Second, Failure: failure(errcode.OperationTimedOut)},
			`WARN msg="request not served" ` + start + `status=timed_out duration_ms=1000 account=shop error=Why.`,
		},
		"bug that a stranger met": {
			Request{Table: "unproven", Failure: errcode.From(errors.New("oops")), Panic: "stack"},
			`ERROR msg="request failed" ` + start + `status=internal duration_ms=0 error=oops panic=stack`,
		},
	} {
		recorder, log := newLoggedRecorder()
		c.request.ID = "7"
		recorder.Record(&c.request)
		if _, got, _ := strings.Cut(strings.TrimSpace(log.String()), "level="); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAFloodOfLinesIsCutShortAndHidesNoOtherKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder, log := newLoggedRecorder()
		slow := &Request{Account: "shop", Duration: time.Minute}
		for range linesAtOnce + 500 {
			recorder.Record(slow)
			recorder.Record(&Request{Failure: failure(errcode.ServerBusy)})
		}
		recorder.Record(&Request{Failure: failure(errcode.InternalError)})
		time.Sleep(time.Second)
		recorder.Record(slow)
		for text, want := range map[string]int{"slow query": linesAtOnce + 1, "not served": linesAtOnce, "request failed": 1, "skipped=500\n": 1} {
			if got := strings.Count(log.String(), text); got != want {
				t.Errorf("%q is in the log %d times, want %d", text, got, want)
			}
		}
	})
}

func TestOnlyTheHTTPServersOwnProblemsAreWarnings(t *testing.T) {
	var log strings.Builder
	errorLog := HTTPErrorLog(slog.New(slog.NewTextHandler(&log, nil)))
	errorLog.Print("http: TLS handshake error from 192.0.2.1:9: EOF")
	errorLog.Print(`http2: server: error reading preface from client 192.0.2.1:9: bogus greeting "http: panic"`)
	errorLog.Print("http: Accept error: too many open files; retrying in 5ms")
	errorLog.Print("http2: panic serving 192.0.2.1:9: oops")
	if got := log.String(); strings.Count(got, "\n") != 2 || !strings.Contains(got, "open files") || !strings.Contains(got, "oops") {
		t.Errorf("the log has:\n%s", got)
	}
}

func TestRecordingAllocatesNothing(t *testing.T) {
	recorder, _ := newLoggedRecorder()
	missing := failure(errcode.ResourceNotFound)
	if allocations := testing.AllocsPerRun(100, func() {
		recorder.Record(&Request{Operation: Query, Account: "shop", Filter: "A eq 1", RowsScanned: 9, Duration: time.Millisecond})
		recorder.Record(&Request{Protocol: GRPC, Operation: Get, Account: "shop", Failure: missing})
	}); allocations != 0 {
		t.Errorf("there were %v allocations", allocations)
	}
}

func BenchmarkRecord(b *testing.B) {
	const took = 40 * time.Microsecond
	flood := make([]*Request, 20*sets*ways)
	for i := range flood {
		flood[i] = query("Orders", router.Query{Filter: fmt.Sprintf("PartitionKey eq 'acme' and P%d gt 7", i)}, took)
	}
	for _, load := range []struct {
		name     string
		requests []*Request
	}{
		{"get", []*Request{{Operation: Get, Account: "shop", Table: "Orders", Duration: took}}},
		{"query", flood[:1]},
		{"flood", flood},
	} {
		for _, tallied := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/workload=%v", load.name, tallied), func(b *testing.B) {
				recorder, _ := newWorkloadRecorder()
				if !tallied {
					recorder.AddTo(nil)
				}
				b.ReportAllocs()
				b.ResetTimer()
				b.RunParallel(func(pb *testing.PB) {
					for i := 0; pb.Next(); i++ {
						req := *load.requests[i%len(load.requests)]
						recorder.Record(&req)
					}
				})
			})
		}
	}
}

func TestALongPollIsNotSlowForItsWait(t *testing.T) {
	r := NewRecorder(nil, slog.New(slog.DiscardHandler), time.Second)
	if r.IsSlow(&Request{Account: "shop", Duration: 20 * time.Second, Waited: 19500 * time.Millisecond}) ||
		!r.IsSlow(&Request{Account: "shop", Duration: 20 * time.Second, Waited: 19 * time.Second}) {
		t.Error("only the time that a request did not wait for changes may count")
	}
}
