package client

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trestle/proto/tablepb"
)

func TestRequestsThatCannotBeSentAreInvalidRatherThanInDoubt(t *testing.T) {
	s := healthy(t)
	ctx, c := t.Context(), connect(t, []string{s.address})
	table := c.Table("things")
	const bad = "\xff"
	with := func(name string, value any) Entity { return Entity{Properties: []Property{{name, value}}} }
	errorOf := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"create":      c.CreateTable(ctx, bad),
		"drop":        c.DeleteTable(ctx, bad),
		"table":       errorOf(c.Table(bad).Insert(ctx, Entity{})),
		"key":         errorOf(table.Insert(ctx, Entity{RowKey: bad})),
		"name":        errorOf(table.Insert(ctx, with(bad, 1))),
		"string":      errorOf(table.Insert(ctx, with("A", bad))),
		"nil":         errorOf(table.Insert(ctx, with("A", nil))),
		"uint":        errorOf(table.Insert(ctx, with("A", uint(1)))),
		"too large":   errorOf(table.Insert(ctx, with("A", make([]byte, tablepb.MaxWriteBytes)))),
		"etag":        table.Delete(ctx, "p", "r", bad),
		"get":         errorOf(table.Get(ctx, bad, "r")),
		"select":      errorOf(table.Get(ctx, "p", "r", bad)),
		"filter":      errorOf(table.QueryPage(ctx, Query{Filter: bad})),
		"token":       errorOf(c.ListTablesPage(ctx, TableQuery{Token: bad})),
		"page size":   errorOf(table.QueryPage(ctx, Query{PageSize: math.MaxInt})),
		"parsed GUID": errorOf(ParseGUID("c9da6455213d42c99a793e9149a57833")),
	} {
		if !errors.Is(err, ErrInvalid) || errors.Is(err, ErrOutcomeUnknown) {
			t.Errorf("%s: error = %v, want ErrInvalid", name, err)
		}
	}
	_, err := table.Batch(ctx, Insert(Entity{}), Insert(with("A", struct{}{})))
	if refusal, ok := errors.AsType[*Error](err); !ok || refusal.Operation != 1 {
		t.Errorf("error = %v, want one that blames operation 1", err)
	}
	s.expectCalls(t, 0)
}

func TestQueryFollowsTokensLazily(t *testing.T) {
	s := (&stub{pages: map[string]*tablepb.QueryResponse{
		"":      {Entities: []*tablepb.Entity{{RowKey: "a"}, {RowKey: "b"}}, NextPageToken: "empty"},
		"empty": {NextPageToken: "more"},
		"more":  {Entities: []*tablepb.Entity{{RowKey: "c"}}, NextPageToken: "refused"},
	}}).start(t)
	entities := connect(t, []string{s.address}).Table("things").Query(t.Context(), Query{})
	for _, err := range entities {
		expectError(t, err, nil)
		break
	}
	s.expectCalls(t, 1)

	// Each loop starts from the beginning.
	for range 2 {
		var got []string
		for e, err := range entities {
			if err != nil {
				e.RowKey = err.Error()
			}
			got = append(got, e.RowKey)
		}
		if diff := cmp.Diff([]string{"a", "b", "c", "InvalidInput: refused"}, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}

func TestAValueOfAnUnknownTypeIsNotDropped(t *testing.T) {
	page := &tablepb.QueryResponse{Entities: []*tablepb.Entity{{Properties: []*tablepb.Property{{Name: "Future"}}}}}
	s := (&stub{pages: map[string]*tablepb.QueryResponse{"": page}}).start(t)
	if _, err := connect(t, []string{s.address}).Table("things").QueryPage(t.Context(), Query{}); err == nil || !strings.Contains(err.Error(), "Future") {
		t.Errorf("error = %v, want one that names the property", err)
	}
}

func TestEntityKeepsItsPropertiesInOrder(t *testing.T) {
	var e Entity
	for i, name := range []string{"Z", "A", "M", "Z"} {
		e.Set(name, i)
	}
	e.Remove("A")
	e.Remove("Absent")
	if diff := cmp.Diff([]Property{{"Z", 3}, {"M", 2}}, e.Properties); diff != "" || e.Get("M") != 2 || e.Get("A") != nil {
		t.Errorf("entity = %v (-want +got):\n%s", e, diff)
	}
}
