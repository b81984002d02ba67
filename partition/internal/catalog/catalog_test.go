package catalog

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/registry"
)

type fixture struct {
	*Machine
	t     *testing.T
	store *pebble.DB
	state *clusterpb.RangeState
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, state: new(clusterpb.RangeState)}
	var err error
	f.store, err = pebble.Open("", &pebble.Options{FS: vfs.NewMem()})
	f.check(err)
	t.Cleanup(func() { f.check(f.store.Close()) })
	batch := f.store.NewBatch()
	f.check(Seed(batch, f.state, []*clusterpb.Record{
		{Kind: &clusterpb.Record_Settings{Settings: &clusterpb.Settings{NextId: 1}}},
		{Kind: &clusterpb.Record_Account{Account: &clusterpb.Account{Name: "one"}}},
		{Kind: &clusterpb.Record_Account{Account: &clusterpb.Account{Name: "two"}}},
	}))
	f.check(batch.Commit(nil))
	f.Machine, err = Open(f.store, f.state)
	f.check(err)
	return f
}

func (f *fixture) apply(want errcode.Code, cmd *clusterpb.Command) *clusterpb.Outcome {
	f.t.Helper()
	batch := f.store.NewIndexedBatch()
	outcome, err := f.Apply(batch, f.state, cmd)
	f.check(err)
	f.check(batch.Commit(nil))
	if got := errcode.Code(outcome.GetFailure().GetCode()); got != want {
		f.t.Fatalf("%v: got %q, want %q", cmd, got, want)
	}
	return outcome
}

func create(account, name string) *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_CreateTable{
		CreateTable: &clusterpb.CreateTable{Table: &clusterpb.TableName{Account: account, Name: name}},
	}}
}

func startDeletion(account, name string) *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_StartTableDeletion{StartTableDeletion: &clusterpb.TableName{Account: account, Name: name}}}
}

func finishDeletion(table *clusterpb.Table) *clusterpb.Command {
	return &clusterpb.Command{Kind: &clusterpb.Command_FinishTableDeletion{FinishTableDeletion: table}}
}

func TestANameIsFreeOnlyOnceItsDeletionHasFinished(t *testing.T) {
	f := newFixture(t)
	f.apply("", create("one", "Orders"))
	f.apply(errcode.TableAlreadyExists, create("one", "ORDERS"))
	f.apply("", create("two", "orders"))
	f.apply(errcode.AuthenticationFailed, create("three", "orders"))

	old := f.apply("", startDeletion("one", "orders")).Table
	f.apply(errcode.TableNotFound, startDeletion("one", "orders"))
	f.apply(errcode.TableBeingDeleted, create("one", "Orders"))
	f.apply("", finishDeletion(old))
	f.apply("", create("one", "Orders"))
	f.apply("", finishDeletion(old))
	if table := f.registry.Table("one", "orders"); table == nil || table.Layout.Id == old.Layout.Id {
		t.Errorf("after a late finish, the new table is %v; the old was %v", table, old)
	}
}

func TestCopiesCatchUpFromAnyRevision(t *testing.T) {
	f := newFixture(t)
	var eager, lazy, reloaded registry.Registry
	lazy.Update(f.Since(0))
	for i := range journalLength {
		f.apply("", create("one", fmt.Sprint("table", i)))
		if i%3 == 0 {
			f.apply("", finishDeletion(f.apply("", startDeletion("one", fmt.Sprint("table", i/2))).Table))
		}
		update := f.Since(eager.Revision())
		if update.Whole != (i == 0) {
			t.Fatalf("step %d: whole is %v", i, update.Whole)
		}
		eager.Update(update)
	}
	lazy.Update(f.Since(lazy.Revision()))
	again, err := Open(f.store, f.state)
	f.check(err)
	reloaded.Update(again.Since(0))

	want := f.registry.Tables("one")
	if len(want) != journalLength-(journalLength+2)/3 {
		t.Fatalf("%d tables are left", len(want))
	}
	for name, got := range map[string]*registry.Registry{"eager": &eager, "lazy": &lazy, "reloaded": &reloaded} {
		if diff := cmp.Diff(want, got.Tables("one"), protocmp.Transform()); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
