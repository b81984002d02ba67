package trestletest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/server/trestletest"
	"trestle/test/must"
)

func azure(t *testing.T, s *trestletest.Server, retries int32) *aztables.ServiceClient {
	if retries == 0 {
		retries = -1 // Azure's SDK takes 0 for its default.
	}
	retry := policy.RetryOptions{MaxRetries: retries, RetryDelay: time.Microsecond, MaxRetryDelay: time.Millisecond}
	service, err := aztables.NewServiceClientFromConnectionString(s.ConnectionString, &aztables.ClientOptions{ClientOptions: azcore.ClientOptions{Retry: retry}})
	must.OK(t, err)
	return service
}

// impatient returns a client that never retries.
func impatient(t *testing.T, s *trestletest.Server) *client.Client {
	c := must.Get(client.New(s.ConnectionString, client.WithRetryTime(0)))
	t.Cleanup(func() { must.OK(t, c.Close()) })
	return c
}

// pager returns the names on the page at a token, and the next token.
type pager func(token string) ([]string, string)

func pagers(t *testing.T, s *trestletest.Server) map[string]pager {
	ctx, service := t.Context(), azure(t, s, 50)
	query := func(q client.Query) pager {
		return func(token string) (names []string, next string) {
			q.Token = token
			page, err := s.Client.Table("orders").QueryPage(ctx, q)
			must.OK(t, err)
			for _, e := range page.Entities {
				names = append(names, e.RowKey)
			}
			return names, page.Next
		}
	}
	return map[string]pager{
		"entities":    query(client.Query{}),
		"small pages": query(client.Query{PageSize: 3}),
		"ordered":     query(client.Query{OrderBy: "N desc"}),
		"Azure's entities": func(token string) (names []string, next string) {
			var options aztables.ListEntitiesOptions
			if token != "" {
				must.OK(t, json.Unmarshal([]byte(token), &options))
			}
			page, err := service.NewClient("orders").NewListEntitiesPager(&options).NextPage(ctx)
			must.OK(t, err)
			for _, raw := range page.Entities {
				var e aztables.Entity
				must.OK(t, json.Unmarshal(raw, &struct{ RowKey *string }{&e.RowKey}))
				names = append(names, e.RowKey)
			}
			if page.NextPartitionKey != nil {
				next = string(must.Get(json.Marshal(map[string]*string{"NextPartitionKey": page.NextPartitionKey, "NextRowKey": page.NextRowKey})))
			}
			return names, next
		},
		"tables": func(token string) ([]string, string) {
			page, err := s.Client.ListTablesPage(ctx, client.TableQuery{Token: token})
			must.OK(t, err)
			return page.Names, page.Next
		},
		"Azure's tables": func(token string) (names []string, next string) {
			var options aztables.ListTablesOptions
			if token != "" {
				options.NextTableName = &token
			}
			page, err := service.NewListTablesPager(&options).NextPage(ctx)
			must.OK(t, err)
			for _, table := range page.Tables {
				names = append(names, *table.Name)
			}
			if page.NextTableName != nil {
				next = *page.NextTableName
			}
			return names, next
		},
	}
}

// readAll fails if a token comes twice, or too many pages in a row are empty.
func readAll(t *testing.T, read pager) (all []string, sizes []int) {
	t.Helper()
	for seen, token := map[string]bool{}, ""; ; {
		names, next := read(token)
		if all, sizes = append(all, names...), append(sizes, len(names)); next == "" {
			return all, sizes
		}
		if seen[next] || len(sizes) >= 3 && slices.Max(sizes[len(sizes)-3:]) == 0 {
			t.Fatalf("paging goes nowhere: the token %q follows pages of %v", next, sizes)
		}
		seen[next], token = true, next
	}
}

func TestShortPagesLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	s := trestletest.Start(t)
	rowKeys, tables := fill(t, s, 25), []string{"orders", "people", "stock", "users"}
	for _, name := range tables[1:] {
		must.OK(t, s.Client.CreateTable(t.Context(), name))
	}
	must.OK(t, s.Client.Table("orders").CreateIndex(t.Context(), "N", nil))
	for name, read := range pagers(t, s) {
		want := rowKeys
		if name == "tables" || name == "Azure's tables" {
			want = tables
		}
		var beganEmpty, beganShort bool
		for seed := range uint64(8) {
			s.SetFaults(trestletest.Faults{ShortPages: 1, Seed: seed})
			got, sizes := readAll(t, read)
			must.Equal(t, got, want)
			if sizes[0] == len(want) || name == "small pages" && slices.Max(sizes) >= 3 {
				t.Errorf("%s: some of the pages of %v is whole", name, sizes)
			}
			beganEmpty, beganShort = beganEmpty || sizes[0] == 0, beganShort || sizes[0] > 0

			s.SetFaults(trestletest.Faults{ShortPages: 1, Seed: seed})
			_, again := readAll(t, read)
			must.Equal(t, again, sizes)
		}
		if !beganEmpty || !beganShort {
			t.Errorf("%s: a first page was empty: %v, and short: %v", name, beganEmpty, beganShort)
		}
	}
}

func TestAnEmptyPageHidesNoErrorAndItsTokenLasts(t *testing.T) {
	t.Parallel()
	s := trestletest.Start(t)
	rowKeys := fill(t, s, 1)
	s.SetFaults(trestletest.Faults{ShortPages: 1})
	if _, err := s.Client.Table("missing").QueryPage(t.Context(), client.Query{}); !errors.Is(err, client.ErrTableNotFound) {
		t.Errorf("a missing table gives %v", err)
	}
	if page := must.Get(azure(t, s, 0).NewClient("orders").NewListEntitiesPager(&aztables.ListEntitiesOptions{Top: new(int32(0))}).NextPage(t.Context())); page.NextPartitionKey != nil {
		t.Error("a query for no entities goes on")
	}
	read := pagers(t, s)["entities"]
	none, token := read("")
	s.SetFaults(trestletest.Faults{})
	rest, next := read(token)
	must.Equal(t, []any{len(none), rest, next}, []any{0, rowKeys, ""})
}

func TestABusyServerWritesNothingAndRepeatsItsChoices(t *testing.T) {
	t.Parallel()
	s, ctx := trestletest.Start(t), t.Context()
	fill(t, s, 0)
	ours, theirs := impatient(t, s).Table("orders"), azure(t, s, 0).NewClient("orders")
	run, written := 0, 0
	for name, isRefused := range map[string]func(row string) bool{
		"gRPC": func(row string) bool {
			_, err := ours.Insert(ctx, client.Entity{PartitionKey: "p", RowKey: row})
			if refusal, ok := errors.AsType[*client.Error](err); err != nil && (!ok || refusal.Code != "ServerBusy") {
				t.Fatal(err)
			}
			return err != nil
		},
		"REST": func(row string) bool {
			_, err := theirs.AddEntity(ctx, fmt.Appendf(nil, `{"PartitionKey":"p","RowKey":%q}`, row), nil)
			if refusal, ok := errors.AsType[*azcore.ResponseError](err); err != nil && (!ok || refusal.StatusCode != http.StatusServiceUnavailable || refusal.ErrorCode != "ServerBusy") {
				t.Fatal(err)
			}
			return err != nil
		},
	} {
		refusals := func(seed uint64) (refused []int) {
			s.SetFaults(trestletest.Faults{Busy: 0.25, Seed: seed})
			run++
			for i := range 100 {
				if isRefused(fmt.Sprint(run, " ", i)) {
					refused = append(refused, i)
				}
			}
			written += 100 - len(refused)
			return refused
		}
		first := refusals(1)
		must.Equal(t, refusals(1), first)
		if other := refusals(2); len(first) < 12 || len(first) > 38 || slices.Equal(other, first) {
			t.Errorf("%s: of 100, one seed refuses %v, and another %v", name, first, other)
		}
	}
	s.SetFaults(trestletest.Faults{})
	must.Equal(t, must.Get(ours.Count(ctx, client.Query{})), written)
}

func TestBothSDKsRideOutAllFaultsAtOnce(t *testing.T) {
	t.Parallel()
	s := trestletest.Start(t)
	s.SetFaults(trestletest.Faults{Busy: 0.2, Delay: time.Millisecond, DelayShare: 0.5, ShortPages: 0.8})
	want := fill(t, s, 12)
	var ours []string
	for e, err := range s.Client.Table("orders").Query(t.Context(), client.Query{}) {
		must.OK(t, err)
		ours = append(ours, e.RowKey)
	}
	must.Equal(t, ours, want)
	theirs := 0
	for pages := azure(t, s, 50).NewClient("orders").NewListEntitiesPager(nil); pages.More(); {
		theirs += len(must.Get(pages.NextPage(t.Context())).Entities)
	}
	must.Equal(t, theirs, len(want))
}

func TestADelayHoldsRequestsUntilTheFaultsEnd(t *testing.T) {
	t.Parallel()
	s := trestletest.Start(t)
	s.SetFaults(trestletest.Faults{Delay: 30 * time.Second})
	service, done := azure(t, s, 0), make(chan error)
	go func() { done <- must.ErrorOf(service.CreateTable(t.Context(), "patient", nil)) }()
	for name, create := range map[string]func(context.Context) error{
		"gRPC": func(ctx context.Context) error { return s.Client.CreateTable(ctx, "first") },
		"REST": func(ctx context.Context) error { return must.ErrorOf(service.CreateTable(ctx, "second", nil)) },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if create(ctx) == nil {
			t.Errorf("%s was not delayed", name)
		}
		cancel()
	}
	s.SetFaults(trestletest.Faults{})
	must.OK(t, <-done)
}

func TestADelayOfFewRequestsSparesTheRest(t *testing.T) {
	t.Parallel()
	s := trestletest.Start(t)
	s.SetFaults(trestletest.Faults{Delay: 30 * time.Second, DelayShare: 1e-9})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	must.OK(t, s.Client.CreateTable(ctx, "orders"))
}

func TestFaultsOutOfRangePanic(t *testing.T) {
	t.Parallel()
	defer func() { must.Contain(t, fmt.Sprint(recover()), "from 0 to 1, not 10") }()
	new(trestletest.Server).SetFaults(trestletest.Faults{Busy: 10})
}
