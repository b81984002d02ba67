package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"trestle/test/must"
)

// pair is two mocks, and the options of jobs between them.
type pair struct {
	t              *testing.T
	source, target *cosmos
	Options
	said []string
	// counts has the target count entities, as Trestle does.
	counts bool
}

func newPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{t: t, source: startCosmos(t), target: startCosmos(t)}
	p.Options = Options{
		From: p.source.account(), To: p.target.account(), Copy: true, CheckpointDir: t.TempDir(), Parallel: 4, RetryTime: must.Timeout,
		Confirm: func(string) error { return nil },
	}
	return p
}

func (p *pair) run(ctx context.Context) (Progress, error) {
	j, err := New(p.Options)
	if err != nil {
		return Progress{}, err
	}
	if p.counts {
		j.counter = p.target
	}
	_, err = j.Run(ctx, func(notice string) { p.said = append(p.said, notice) })
	return j.Progress(), err
}

func (p *pair) succeeds() Progress {
	p.t.Helper()
	done, err := p.run(p.t.Context())
	must.OK(p.t, err)
	must.Equal(p.t, done.Differences, 0)
	return done
}

func (p *pair) fails(want string) {
	p.t.Helper()
	_, err := p.run(p.t.Context())
	must.Contain(p.t, fmt.Sprint(err), want)
}

// resumeToFinish leaves a ledger, and has the next run make only the last pass.
func (p *pair) resumeToFinish() {
	p.t.Helper()
	agree, told := p.Confirm, false
	p.Follow = &Follow{Interval: time.Hour, Finishing: func() bool { return told }}
	p.Confirm = func(string) error { return errors.New("not yet") }
	p.fails("not yet")
	l := must.Get(must.Get(New(p.Options)).openLedger())
	must.OK(p.t, errors.Join(l.markFollowing(), l.close(true)))
	p.Confirm, told = agree, true
}

func (p *pair) wantEqual(from, to string) {
	p.t.Helper()
	must.Equal(p.t, p.target.values(to), p.source.values(from))
}

func (c *cosmos) fill(table string, count int, value string) {
	c.with(func() {
		for i := range count {
			c.set(table, key{fmt.Sprint("p", i%3), fmt.Sprint(i)}, value, time.Hour)
		}
	})
}

func (c *cosmos) intercept(before func(http.ResponseWriter, *http.Request) bool) {
	c.with(func() { c.before = before })
}

func (c *cosmos) countableID(_ context.Context, table string) (id uint64) {
	c.with(func() { id = uint64(reflect.ValueOf(c.tables[table]).Pointer()) })
	return id
}

func (c *cosmos) countOlder(_ context.Context, table string, before time.Time) (count int, ok bool) {
	c.with(func() {
		for _, d := range c.tables[table] {
			if d.Timestamp.Time().Before(before) {
				count++
			}
		}
	})
	return count, true
}

func isListing(r *http.Request) bool {
	return r.URL.Query().Has("$top") && !strings.Contains(r.URL.Query().Get("$filter"), "RowKey eq") && len(r.URL.Query().Get("$top")) > 1
}

func isRound(r *http.Request) bool { return strings.Contains(r.URL.RawQuery, "Timestamp%20ge") }

func TestCosmosIsASourceAndATarget(t *testing.T) {
	p := newPair(t)
	p.Verify = true
	p.source.fill("order-lines", 150, strings.Repeat("1,500 bytes....", 100))
	p.source.with(func() {
		for i := range 90 {
			p.source.set("Orders", key{"large", fmt.Sprint(i)}, strings.Repeat("x", 30_000), 0)
		}
	})
	p.succeeds()
	p.wantEqual("order-lines", "order-lines")
	p.wantEqual("Orders", "Orders")
	must.Contain(t, strings.Join(p.said, "\n"), "Access policies are left out: the source has none")

	p.target = startCosmos(t)
	p.To, p.target.azureNames, p.Tables = p.target.account(), true, []string{"order-lines", "orders", "Orders", "orderlines", "a_b"}
	for _, table := range []string{"orders", "orderlines", "a_b"} {
		p.source.fill(table, 2, table)
	}
	p.Renames = map[string]string{}
	for _, step := range [][3]string{
		{`"a_b" is not a table's name for the target`, "a_b", "under"},
		{"order-lines and orderlines would both be orderlines", "orderlines", "older"},
		{"differ only in case", "orders", "lower"},
	} {
		p.fails(step[0])
		p.Renames[step[1]] = step[2]
	}
	must.Equal(t, p.target.writes, 0)
	p.succeeds()
	p.wantEqual("order-lines", "orderlines")
	p.wantEqual("Orders", "Orders")
	for from, to := range p.Renames {
		p.wantEqual(from, to)
	}
}

func TestARefusedCredentialIsNotALackOfPolicies(t *testing.T) {
	p := newPair(t)
	p.source.fill("orders", 1, "v")
	p.source.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Query().Has("comp") {
			refuse(w, http.StatusForbidden, "AuthorizationFailure")
		}
		return r.URL.Query().Has("comp")
	})
	p.fails("read the access policies")
}

func TestAMirrorChangesNothingUntilItMay(t *testing.T) {
	p := newPair(t)
	p.source.fill("first", 5, "new")
	p.source.fill("second", 5, "new")
	p.target.fill("second", 8, "old")
	p.Mirror, p.Confirm = true, func(question string) error { return errors.New("no to: " + question) }
	p.fails("no to: Delete 3 entities, in cosmos at " + p.target.url)
	must.Equal(t, []int{p.target.writes, len(p.target.tables)}, []int{8, 1})

	// There is then nothing to ask, and the ledger must not have taken the differences for settled.
	p.source.with(func() {
		for i := 5; i < 8; i++ {
			p.source.set("second", key{fmt.Sprint("p", i%3), fmt.Sprint(i)}, "new", 0)
		}
	})
	must.Equal(t, p.succeeds().Changes, Changes{Added: 5, Changed: 8})
	p.wantEqual("second", "second")
}

func TestABadListingDeletesNothing(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"refused":     func(w http.ResponseWriter) { refuse(w, http.StatusForbidden, "AuthenticationFailed") },
		"table gone":  func(w http.ResponseWriter) { refuse(w, http.StatusNotFound, "TableNotFound") },
		"cut":         func(w http.ResponseWriter) { fmt.Fprint(w, `{"value":[`) },
		"no list":     func(w http.ResponseWriter) { fmt.Fprint(w, `{}`) },
		"ended early": func(w http.ResponseWriter) { fmt.Fprint(w, `{"value":[]}`) },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.source.pageSize = 10
			p.source.fill("orders", 30, "v")
			p.target.fill("orders", 30, "v")
			p.resumeToFinish()
			p.source.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				bad := isListing(r) && r.URL.Query().Has("NextPartitionKey")
				if bad {
					answer(w)
				}
				return bad
			})
			if _, err := p.run(t.Context()); err == nil {
				t.Error("a last pass claims to be exact")
			}
			p.wantEqual("orders", "orders")
			// With no ledger, whole entities are listed.
			p.Follow, p.Mirror, p.Restart = nil, true, true
			if _, err := p.run(t.Context()); err == nil && !strings.Contains(p.said[len(p.said)-1], "warning") {
				t.Errorf("a mirror said only %q", p.said)
			}
			p.wantEqual("orders", "orders")
		})
	}
}

func TestATableIsNotMirroredOntoItself(t *testing.T) {
	// Each writer gets past one more check, by changing the table before some of the requests.
	for name, writesBefore := range map[string]func(*http.Request) bool{
		"still":                 func(*http.Request) bool { return false },
		"between lookups":       func(r *http.Request) bool { return !isListing(r) },
		"between listings":      isListing,
		"between all the reads": func(*http.Request) bool { return true },
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.To.TableEndpoint, p.Mirror = p.source.listen(t), true
			p.source.fill("orders", 6, "v")
			turn := 0
			p.source.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
				if r.Method != http.MethodGet {
					t.Errorf("the mirror sent %s %s", r.Method, r.URL)
				}
				if writesBefore(r) {
					turn++
					clear(p.source.tables["orders"])
					for i := range 6 {
						p.source.set("orders", key{"p", fmt.Sprint(i + turn%2)}, fmt.Sprint(turn), 0)
					}
				}
				return false
			})
			if _, err := p.run(t.Context()); name != "between all the reads" && !errors.Is(err, errSameTable) {
				t.Errorf("the mirror ended with %v", err)
			}
		})
	}
}

func TestRoundsReachBackByTheOverlap(t *testing.T) {
	p := newPair(t)
	p.source.fill("orders", 20, "v")
	var finishing atomic.Bool
	p.Follow = &Follow{Interval: 5 * time.Millisecond, Overlap: time.Minute, Finishing: finishing.Load}
	late, tooLate := key{"p", "late"}, key{"p", "too late"}
	rounds := 0
	p.source.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if rounds > 0 && isListing(r) && !isRound(r) && !finishing.Load() {
			// No pass gets to help, however slow the machine is.
			refuse(w, http.StatusServiceUnavailable, "ServerBusy")
			finishing.Store(true)
			return true
		}
		if !isRound(r) || r.URL.Query().Has("NextPartitionKey") {
			return false
		}
		if rounds++; rounds == 1 {
			p.source.set("orders", late, "v", 59*time.Second)
			p.source.set("orders", tooLate, "v", 61*time.Second)
		} else if rounds == 3 {
			if got := p.target.values("orders"); got[late] == "" || got[tooLate] != "" {
				t.Errorf("the rounds brought %v", slices.Collect(maps.Keys(got)))
			}
			finishing.Store(true)
		}
		return false
	})
	must.Equal(t, p.succeeds().Changes, Changes{Added: 22})
	p.wantEqual("orders", "orders")
}

func TestACountStandsInForTheTargetsListing(t *testing.T) {
	k := key{"p0", "3"}
	for name, c := range map[string]struct {
		meddle func(target *cosmos)
		want   Changes
		lists  bool
	}{
		"nothing":                  {func(*cosmos) {}, Changes{Deleted: 1}, false},
		"a change by a slow clock": {func(c *cosmos) { c.set("orders", k, "other", 9*time.Second) }, Changes{Changed: 1, Deleted: 1}, false},
		"another table of that size": {func(c *cosmos) {
			c.tables["orders"] = maps.Clone(c.tables["orders"])
			c.set("orders", k, "other", time.Hour)
		}, Changes{Changed: 1, Deleted: 1}, true},
		"an insert and a delete": {func(c *cosmos) {
			delete(c.tables["orders"], k)
			c.set("orders", key{"p0", "stray"}, "v", 0)
		}, Changes{Added: 1, Deleted: 2}, true},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t)
			p.source.fill("orders", 9, "v")
			p.target.fill("orders", 9, "v")
			var finishing, listed atomic.Bool
			p.counts, p.Follow = true, &Follow{Interval: time.Hour, Finishing: finishing.Load}
			p.Confirm = func(string) error {
				p.source.with(func() { delete(p.source.tables["orders"], key{"p1", "1"}) })
				p.target.with(func() { c.meddle(p.target) })
				p.target.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
					listed.CompareAndSwap(false, isListing(r) && !isRound(r))
					return false
				})
				finishing.Store(true)
				return nil
			}
			must.Equal(t, p.succeeds().Changes, c.want)
			p.wantEqual("orders", "orders")
			must.Equal(t, listed.Load(), c.lists)
		})
	}
}

func TestALastPassKnowsThatWritersHaveNotStopped(t *testing.T) {
	p := newPair(t)
	p.source.fill("orders", 5, "v")
	p.target.fill("orders", 4, "v")
	p.resumeToFinish()
	p.Confirm = func(string) error {
		p.source.fill("orders", 5, "later")
		return nil
	}
	p.fails(ErrSourceMoved.Error())
	p.Confirm = func(string) error { return nil }
	must.Equal(t, p.succeeds().Changes, Changes{Changed: 4})
	p.wantEqual("orders", "orders")
	p.fails("there is no run to resume")
}

func TestADeclinedMirrorIsNoRunToFinish(t *testing.T) {
	p := newPair(t)
	p.source.fill("orders", 3, "v")
	p.target.fill("orders", 5, "written since the move")
	agree := p.Confirm
	p.Mirror, p.Confirm = true, func(string) error { return errors.New("declined") }
	p.fails("declined")
	p.Follow, p.Confirm = &Follow{Interval: time.Hour, Finishing: func() bool { return true }}, agree
	p.fails("there is no run to resume")
	must.Equal(t, p.target.writes, 5)
}

func TestATableThatTheSourceLosesIsNamed(t *testing.T) {
	p := newPair(t)
	p.source.fill("brief", 1, "v")
	p.source.fill("orders", 1, "v")
	var finishing atomic.Bool
	p.Follow = &Follow{Interval: time.Hour, Finishing: finishing.Load}
	p.source.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		// The tables are listed again once both have been copied.
		if strings.HasSuffix(r.URL.Path, "/Tables") && len(p.target.values("brief")) > 0 {
			delete(p.source.tables, "brief")
			finishing.Store(true)
		}
		return false
	})
	p.succeeds()
	said := strings.Join(p.said, "\n")
	must.Contain(t, said, "brief: warning: the source no longer has this table")
	must.Equal(t, strings.Count(said, "warning"), 1)
}

func TestALastPassKnowsAWriterThatOnlyAppends(t *testing.T) {
	p := newPair(t)
	p.source.fill("orders", 5, "v")
	p.target.fill("orders", 5, "v")
	p.resumeToFinish()
	written := false
	p.source.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if isListing(r) && !written {
			written, p.source.now = true, p.source.now.Add(time.Minute)
			p.source.set("orders", key{"z", "appended"}, "v", 0)
		}
		return false
	})
	p.fails(ErrSourceMoved.Error())

	t.Log("A Timestamp that is far ahead proves nothing, and would fail every try.")
	p.source.with(func() { p.source.set("orders", key{"z", "restored"}, "v", -time.Hour) })
	p.succeeds()
	p.wantEqual("orders", "orders")
}
