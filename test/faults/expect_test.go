//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
	"trestle/test/must"
)

// expect reports whether the client can go on after what insist returned.
func (a *actor) expect(what string, outcome history.Outcome, allowed ...history.Outcome) bool {
	ok := slices.Contains(allowed, outcome)
	if !ok && outcome != history.Unknown {
		a.t.Errorf("%s at %v: got %s, want one of %v", what, time.Since(a.began), outcome, allowed)
	}
	return ok
}

func (a *actor) expectRows(what string, want, got []client.Entity) bool {
	diff := cmp.Diff(spelled(want...), spelled(got...))
	if diff != "" {
		a.t.Errorf("%s, at %v (-want +got):\n%s", what, time.Since(a.began), diff)
	}
	return diff == ""
}

// spelled gives each entity's keys, and its properties with their types. It leaves out the ETag, which a try in doubt may change.
func spelled(entities ...client.Entity) (texts []string) {
	for _, e := range entities {
		var properties []string
		for _, p := range e.Properties {
			properties = append(properties, fmt.Sprintf("%s=%T(%[2]v)", p.Name, p.Value))
		}
		slices.Sort(properties)
		texts = append(texts, fmt.Sprint(keyOf(e), properties))
	}
	return texts
}

// write is insist for a write, which has to succeed. A try in doubt may still land at any time.
func (a *actor) write(table string, ops ...driver.Op) (ok, doubted bool) {
	outcome, doubted := a.insist(func(ctx context.Context, d driver.Driver) error { return must.ErrorOf(d.Write(ctx, table, ops...)) })
	return a.expect("a write to "+table, outcome, history.OK), doubted
}

// all is insist for all the pages of a query, which has to succeed.
func (a *actor) all(table string, q client.Query) (entities []client.Entity, ok bool) {
	outcome, _ := a.insist(func(ctx context.Context, d driver.Driver) (err error) {
		entities, err = driver.All(ctx, d, table, q)
		return err
	})
	return entities, a.expect(fmt.Sprintf("a query of %s for %q", table, q.Filter), outcome, history.OK)
}

// expectCount has the servers count a filter's matches, and reports whether they gave one of the allowed numbers.
func (a *actor) expectCount(table, filter string, allowed ...int) bool {
	var count int
	outcome, _ := a.insist(func(ctx context.Context, _ driver.Driver) (err error) {
		count, err = a.anyTable(table).Count(ctx, client.Query{Filter: filter})
		return err
	})
	if !a.expect("a count of "+table, outcome, history.OK) {
		return false
	}
	if !slices.Contains(allowed, count) {
		a.t.Errorf("at %v, %s counts %d for %q, want one of %v", time.Since(a.began), table, count, filter, allowed)
		return false
	}
	a.counts.add("counts", 1)
	return true
}

// countPlans notes how the ranges found a page, so that the test can check that a run used each index.
func (w *workload) countPlans(stats *client.Stats) {
	for _, plan := range stats.Plans {
		w.counts.add(pagesBy(plan), 1)
	}
}

func pagesBy(plan string) string { return fmt.Sprintf("pages by %q", plan) }
