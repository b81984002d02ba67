package client_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

// bank is two tables, whose accounts are each a partition.
type bank struct {
	*client.Client
	t           *testing.T
	here, there *client.Table
}

// newBank has the account "a" here and "b" there, with 10 in each.
func newBank(t *testing.T) bank {
	b := bank{harness.Connect(t, connectionString()), t, emptyTable(t), emptyTable(t)}
	must.OK(t, must.ErrorOf(b.Transact(t.Context(), credit(b.here, "a", 10), credit(b.there, "b", 10))))
	return b
}

func account(table *client.Table, name string) client.TableKey {
	return client.TableKey{Table: table.Name(), PartitionKey: name}
}

func credit(table *client.Table, name string, amount int) client.Operation {
	return client.Patch(name, "").In(table.Name()).Add("N", amount)
}

func (b bank) apply(operations ...client.Operation) {
	b.t.Helper()
	must.OK(b.t, must.ErrorOf(b.Transact(b.t.Context(), operations...)))
}

func describe(entities []*client.Entity) string {
	var texts []string
	for _, e := range entities {
		texts = append(texts, strings.ReplaceAll(properties(e), "int64:", ""))
	}
	return strings.Join(texts, ", ")
}

// expect takes the accounts "a" and "c" here, and "b" there.
func (b bank) expect(want string) {
	b.t.Helper()
	must.Equal(b.t, describe(must.Get(b.ReadTransaction(b.t.Context(), account(b.here, "a"), account(b.there, "b"), account(b.here, "c")))), want)
}

func TestATransactionIsWholeOrNamesWhatFailed(t *testing.T) {
	b, ctx := newBank(t), t.Context()
	here, there := b.here.Name(), b.there.Name()
	result := must.Get(b.Transact(ctx,
		credit(b.here, "a", -3).If("N ge 3").ReturnOld(), client.Check("c", "").In(here).IfAbsent().ReturnOld(),
		client.Insert(entityWith("a", "")).In(there), credit(b.there, "b", 3).ReturnNew()))
	must.Equal(t, describe(result.Entities), "a/ N=10, nil, nil, b/ N=13")
	must.Equal(t, must.Get(b.here.Get(ctx, "a", "")).ETag, result.ETag)
	must.Equal(t, must.Get(b.there.Get(ctx, "a", "")).Timestamp, result.Timestamp)

	for _, c := range []struct {
		operation client.Operation
		kind      error
	}{
		{credit(b.here, "a", -8).If("N ge 8"), client.ErrConditionFailed},
		{credit(b.here, "a", 1).IfAbsent(), client.ErrEntityExists},
		{client.Check("a", "").In(here).IfAbsent(), client.ErrEntityExists},
		{client.Check("c", "").In(here).IfMatch(client.AnyETag), client.ErrEntityNotFound},
		{client.Check("a", "").In(here).IfMatch(`W/"datetime'2001-01-01T00%3A00%3A00Z'"`), client.ErrETagMismatch},
		{client.Check("a", "").In(here), client.ErrInvalid},
		{client.Check("a", "").In(here).IfAbsent().IfMatch(client.AnyETag), client.ErrInvalid},
		{client.Patch("a", "").In("unmade"), client.ErrTableNotFound},
		{client.Patch("a", ""), client.ErrInvalid},
		{client.Insert(entityWith("c", "")).In(here).IfAbsent(), client.ErrInvalid},
	} {
		_, err := b.Transact(ctx, c.operation, credit(b.there, "b", 1))
		expectFailure(t, err, c.kind, fmt.Sprint("operation 0, on ", c.operation.Key()))
		_, err = b.Transact(ctx, credit(b.there, "b", 1), c.operation)
		expectFailure(t, err, c.kind, fmt.Sprint("operation 1, on ", c.operation.Key()))
	}
	expectFailure(t, must.ErrorOf(b.Transact(ctx, credit(b.here, "a", 1), credit(b.here, "a", 1).In(strings.ToUpper(here)))), client.ErrInvalid, "once")
	expectFailure(t, must.ErrorOf(b.ReadTransaction(ctx, account(b.here, "a"), client.TableKey{Table: "unmade"})), client.ErrTableNotFound, `operation 1, on entity ("", "") of "unmade"`)
	b.expect("a/ N=7, b/ N=13, nil")
}

func TestTheLimitsOfATransaction(t *testing.T) {
	b, ctx := newBank(t), t.Context()
	var operations []client.Operation
	var keys []client.TableKey
	for i := range client.MaxTransactionOperations + 1 {
		operations = append(operations, client.InsertOrReplace(entityWith(strconv.Itoa(i), "", "Data", make([]byte, 41_000))).In(b.here.Name()))
		keys = append(keys, operations[i].Key())
	}
	// The signature leaves out a table that is beyond the limit.
	operations[100], keys[100] = operations[100].In(b.there.Name()), account(b.there, "b")
	expectFailure(t, must.ErrorOf(b.Transact(ctx, operations...)), client.ErrInvalid, "100")
	expectFailure(t, must.ErrorOf(b.ReadTransaction(ctx, keys...)), client.ErrInvalid, "100")
	expectFailure(t, must.ErrorOf(b.Transact(ctx)), client.ErrInvalid, "")
	b.apply(operations[:100]...)
	must.Equal(t, slices.Index(must.Get(b.ReadTransaction(ctx, keys[:100]...)), nil), -1)

	operations[0] = client.InsertOrReplace(entityWith("0", "", "A", make([]byte, 65_000), "B", make([]byte, 65_000), "C", make([]byte, 65_000))).In(b.here.Name())
	expectFailure(t, must.ErrorOf(b.Transact(ctx, operations[:100]...)), client.ErrInvalid, "4 MiB")
}

func TestATokenGetsItsFirstOutcomeAgain(t *testing.T) {
	b, ctx := newBank(t), t.Context()
	move := []client.Operation{credit(b.here, "a", -6).If("N ge 6").ReturnNew(), credit(b.there, "b", 6)}
	first := must.Get(b.TransactWithToken(ctx, "first", move...))
	must.Equal(t, must.Get(b.TransactWithToken(ctx, "first", move...)), first)
	expectFailure(t, must.ErrorOf(b.TransactWithToken(ctx, "first", move[0], move[1].Set("Other", true))), client.ErrTokenReused, "")
	for range 2 {
		expectFailure(t, must.ErrorOf(b.TransactWithToken(ctx, "second", move...)), client.ErrConditionFailed, "operation 0")
		b.apply(credit(b.here, "a", 100))
	}
	for _, token := range []string{"", "\xff", strings.Repeat("x", 129)} {
		expectFailure(t, must.ErrorOf(b.TransactWithToken(ctx, token, move...)), client.ErrInvalid, "token")
	}
	b.expect("a/ N=204, b/ N=16, nil")
}

func TestABatchTakesChecksButNoOtherTable(t *testing.T) {
	b, ctx := newBank(t), t.Context()
	before, insert := must.Get(b.here.Get(ctx, "a", "")), client.Insert(entityWith("a", "new"))
	expectFailure(t, must.ErrorOf(b.here.Batch(ctx, insert, client.Check("a", "").If("N eq 9"))), client.ErrConditionFailed, "operation 1")
	expectFailure(t, must.ErrorOf(b.here.Batch(ctx, insert.In(b.there.Name()))), client.ErrInvalid, "Only a transaction")
	result := must.Get(b.here.Apply(ctx, insert.In(b.here.Name()), client.Check("a", "").IfMatch(before.ETag).ReturnOld()))
	must.Equal(t, []client.Entity{*result.Entities[1], must.Get(b.here.Get(ctx, "a", ""))}, []client.Entity{before, before})

	for mention, operation := range map[string]client.Operation{"guard nothing": client.Check("a", "").IfAbsent(), "Only a transaction": credit(b.there, "b", 1)} {
		w := client.NewBulkWriter(ctx, b.here, client.BulkOptions[int]{})
		expectFailure(t, errors.Join(w.Add(operation, 0), w.Flush()), client.ErrInvalid, mention)
	}
}

// run returns how often RunTransaction called a function. That may call meanwhile, which writes only the first time.
func (b bank) run(run func(tx *client.Tx, meanwhile func(...client.Operation)) error) (tries int, err error) {
	_, err = b.RunTransaction(b.t.Context(), func(tx *client.Tx) error {
		tries++
		return run(tx, func(operations ...client.Operation) {
			if tries == 1 {
				b.apply(operations...)
			}
		})
	})
	return tries, err
}

func TestWhateverIsQueuedForAnEntityIsHeldToWhatWasRead(t *testing.T) {
	b := newBank(t)
	e, table := entityWith("c", "", "M", 1), b.here.Name()
	remove, put := client.Delete("c", "", client.AnyETag).In(table), client.InsertOrReplace(entityWith("c", "", "N", 5)).In(table)
	for name, c := range map[string]struct {
		operation           client.Operation
		ifPresent, ifAbsent string
	}{
		"nothing":           {client.Check("other", "").IfAbsent(), "c/ N=5", "nil"},
		"check":             {client.Check("c", "").If("true"), "c/ N=5", "nil"},
		"check of absence":  {client.Check("c", "").IfAbsent(), "EntityAlreadyExists", "nil"},
		"insert":            {client.Insert(e), "EntityAlreadyExists", "c/ M=1"},
		"replace":           {client.Replace(e, client.AnyETag), "c/ M=1", "ResourceNotFound"},
		"merge":             {client.Merge(e, client.AnyETag), "c/ M=1 N=5", "ResourceNotFound"},
		"insert or replace": {client.InsertOrReplace(e), "c/ M=1", "c/ M=1"},
		"insert or merge":   {client.InsertOrMerge(e), "c/ M=1 N=5", "c/ M=1"},
		"delete":            {remove, "nil", "ResourceNotFound"},
		"another ETag":      {client.Delete("c", "", `W/"datetime'2001-01-01T00%3A00%3A00Z'"`), "UpdateConditionNotSatisfied", "ResourceNotFound"},
		"patch":             {client.Patch("c", "").Add("N", 1), "c/ N=6", "c/ N=1"},
		"own condition":     {client.Patch("c", "").Add("N", 1).If("N eq 4"), "ConditionFailed", "ConditionFailed"},
	} {
		for _, story := range []struct {
			before, meanwhile client.Operation
			want              string
		}{{put, put, c.ifPresent}, {remove, put, c.ifPresent}, {put, remove, c.ifAbsent}} {
			b.apply(put)
			b.apply(story.before)
			tries, err := b.run(func(tx *client.Tx, meanwhile func(...client.Operation)) error {
				_, err := tx.GetMany(account(b.here, "c"))
				meanwhile(story.meanwhile)
				tx.Queue(c.operation.In(strings.ToUpper(table)))
				return err
			})
			got := describe(must.Get(b.ReadTransaction(t.Context(), account(b.here, "c"))))
			if refusal, ok := errors.AsType[*client.Error](err); ok {
				got = refusal.Code
			}
			if tries != 2 || got != story.want {
				t.Errorf("%s: got %q and %v in %d tries, want %q in 2", name, got, err, tries, story.want)
			}
		}
	}
}

func TestNothingComesOfAStateThatNeverExisted(t *testing.T) {
	b, errOwn := newBank(t), errors.New("the total is wrong")
	for name, ifWrong := range map[string]func() error{
		"nothing": func() error { return nil },
		"error":   func() error { return errOwn },
		"panic":   func() error { panic(errOwn) },
	} {
		tries, err := b.run(func(tx *client.Tx, meanwhile func(...client.Operation)) error {
			first := must.Get(tx.Get(b.here.Name(), "a", ""))
			meanwhile(credit(b.here, "a", -1), credit(b.there, "b", 1))
			if second := must.Get(tx.Get(b.there.Name(), "b", "")); first.Get("N").(int64)+second.Get("N").(int64) != 20 {
				return ifWrong()
			}
			return nil
		})
		if tries != 2 || err != nil {
			t.Errorf("%s: got %v in %d tries", name, err, tries)
		}
	}

	readBoth := func(tx *client.Tx) {
		must.Get(tx.Get(b.here.Name(), "a", ""))
		must.Get(tx.Get(b.there.Name(), "b", ""))
	}
	tries, err := b.run(func(tx *client.Tx, _ func(...client.Operation)) error {
		readBoth(tx)
		tx.Queue(credit(b.here, "c", 1))
		return errOwn
	})
	must.Equal(t, []any{tries, errors.Is(err, errOwn)}, []any{1, true})
	b.expect("a/ N=7, b/ N=13, nil")

	defer func() { must.Equal(t, recover(), any("a real bug")) }()
	_, _ = b.RunTransaction(t.Context(), func(tx *client.Tx) error {
		readBoth(tx)
		panic("a real bug")
	})
}

func TestWritersThatNumberTheirRowsFromOneCounterAllSucceed(t *testing.T) {
	type counter struct {
		PartitionKey, RowKey string
		N                    int
	}
	b := newBank(t)
	b.apply(client.Patch("a", "").In(b.here.Name()).Set("Unknown", true))
	counters := must.Get(client.NewTyped[counter](b.here))
	var writers errgroup.Group
	for range 16 {
		writers.Go(func() error {
			result, err := b.RunTransaction(t.Context(), func(tx *client.Tx) error {
				next, err := counters.GetIn(tx, "a", "")
				next.N++
				_, missing := tx.Get(b.here.Name(), "c", "")
				expectFailure(t, missing, client.ErrEntityNotFound, `("c", "")`)
				tx.Queue(client.Insert(entityWith(strconv.Itoa(next.N), "")).In(b.there.Name()).ReturnNew())
				return cmp.Or(err, counters.PutIn(tx, next))
			})
			if err == nil && (len(result.Entities) != 2 || result.Entities[0] == nil) {
				return fmt.Errorf("the result is %+v", result)
			}
			return err
		})
	}
	must.OK(t, writers.Wait())
	b.expect("a/ N=26 Unknown=bool:true, b/ N=10, nil")
	must.Equal(t, must.Get(b.there.Count(t.Context(), client.Query{})), 17)
}

func TestWhatATxReadsAndRefuses(t *testing.T) {
	b := newBank(t)
	tries, err := b.run(func(tx *client.Tx, meanwhile func(...client.Operation)) error {
		first := must.Get(tx.Get(b.here.Name(), "a", ""))
		first.Set("N", 0)
		meanwhile(credit(b.here, "a", 1))
		must.Equal(t, describe(must.Get(tx.GetMany(account(b.here, "a"), account(b.here, "a")))), "a/ N=10, a/ N=10")
		tx.Queue(credit(b.there, "b", 1))
		return must.ErrorOf(tx.Get(b.there.Name(), "b", ""))
	})
	expectFailure(t, err, client.ErrInvalid, "has an operation queued")
	must.Equal(t, tries, 1)

	_, err = b.RunTransaction(t.Context(), func(tx *client.Tx) error {
		for i := range client.MaxTransactionOperations {
			tx.Queue(credit(b.there, strconv.Itoa(i), 1))
		}
		return must.ErrorOf(tx.Get(b.here.Name(), "a", ""))
	})
	expectFailure(t, err, client.ErrInvalid, "100 entities in all")
}

func TestAQueuedEntityIsWrittenAsItWasThen(t *testing.T) {
	b := newBank(t)
	must.Get(b.RunTransaction(t.Context(), func(tx *client.Tx) error {
		e, err := tx.Get(b.here.Name(), "a", "")
		tx.Queue(client.InsertOrReplace(e).In(b.there.Name()))
		e.Set("N", 0)
		tx.Queue(client.InsertOrReplace(e).In(b.here.Name()))
		return err
	}))
	must.Equal(t, describe(must.Get(b.ReadTransaction(t.Context(), account(b.there, "a"), account(b.here, "a")))), "a/ N=10, a/ N=0")
}

func TestRunTransactionGivesUpOnAnEntityThatKeepsChanging(t *testing.T) {
	b, usual := newBank(t), *client.ConflictBackoff
	defer func() { *client.ConflictBackoff = usual }()
	client.ConflictBackoff.Longest = 0
	tries, err := b.run(func(tx *client.Tx, _ func(...client.Operation)) error {
		must.Get(tx.Get(b.here.Name(), "a", ""))
		b.apply(credit(b.here, "a", 1))
		tx.Queue(credit(b.there, "b", 1))
		return nil
	})
	expectFailure(t, err, client.ErrConflict, account(b.here, "a").String())
	must.Equal(t, tries, client.MaxUpdateTries)
	b.expect("a/ N=110, b/ N=10, nil")
}

func TestAFailureThatComesOfAStaleReadIsNotTheCallersOwn(t *testing.T) {
	b := newBank(t)
	// The row's key sorts before the counter's, so its failure is the one that is reported.
	b.apply(client.Patch("p", "z").In(b.here.Name()).Set("Next", "1"))
	take := func(number string) []client.Operation {
		return []client.Operation{client.Insert(entityWith("p", number)).In(b.here.Name()), client.Patch("p", "z").In(b.here.Name()).Set("Next", number+"1")}
	}
	tries, err := b.run(func(tx *client.Tx, meanwhile func(...client.Operation)) error {
		number := must.Get(tx.Get(b.here.Name(), "p", "z")).Get("Next").(string)
		meanwhile(take(number)...)
		tx.Queue(take(number)...)
		return nil
	})
	must.Equal(t, []any{tries, err}, []any{2, nil})
}
