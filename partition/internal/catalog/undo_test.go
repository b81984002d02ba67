package catalog

import (
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/test/must"
)

func softly(name string, now int64) *clusterpb.SoftDelete {
	return &clusterpb.SoftDelete{Table: &clusterpb.TableName{Account: "one", Name: name}, Earliest: now, Latest: now, Keep: 100}
}

func (f *fixture) startSoftDeletion(name string, now int64) *clusterpb.Table {
	return f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_SoftDeleteTable{SoftDeleteTable: softly(name, now)}}).Table
}

func (f *fixture) undelete(want errcode.Code, name string) *clusterpb.Table {
	f.t.Helper()
	return f.apply(want, &clusterpb.Command{Kind: &clusterpb.Command_UndeleteTable{UndeleteTable: &clusterpb.UndeleteTable{Table: softly(name, 0).Table}}}).Table
}

func (f *fixture) softDeleteAccount() (orphanedBy uint64) {
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_SoftDeleteAccount{SoftDeleteAccount: softly("", 50)}})
	for _, table := range f.registry.Tables("one") {
		f.apply("", finishDeletion(table))
	}
	return f.registry.Orphans("one", 0)[0].Deletion.OrphanedBy
}

func (f *fixture) undeleteAccount(want errcode.Code, orphanedBy uint64, keys ...[]byte) {
	f.t.Helper()
	undelete := &clusterpb.UndeleteAccount{Account: &clusterpb.Account{Name: "one", Keys: keys}, OrphanedBy: orphanedBy}
	f.apply(want, &clusterpb.Command{Kind: &clusterpb.Command_UndeleteAccount{UndeleteAccount: undelete}})
}

func namesOf(tables []*clusterpb.Table) (names string) {
	for _, table := range tables {
		names += table.Name + " "
	}
	return names
}

func TestTheLastTableToBeDeletedComesBackWhateverTheClocksSay(t *testing.T) {
	f := newFixture(t)
	for i, name := range []string{"orders", "Orders", "orders2"} {
		f.apply("", create("one", name))
		f.apply("", finishDeletion(f.startSoftDeletion(name, int64(30-10*i))))
	}
	must.Equal(t, f.undelete("", "ORDERS").Name, "Orders")
	f.undelete(errcode.TableAlreadyExists, "orders")
}

func TestLateStepsSpareATableThatHasComeBack(t *testing.T) {
	f := newFixture(t)
	f.apply("", create("one", "orders"))
	first := f.startSoftDeletion("orders", 10)
	f.apply("", finishDeletion(first))
	kept := f.undelete("", "orders")
	second := f.startSoftDeletion("orders", 20)
	f.apply("", finishDeletion(first))
	f.undelete(errcode.TableBeingDeleted, "orders")
	f.apply("", finishDeletion(second))
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_StartPurge{StartPurge: &clusterpb.StartPurge{Tables: []*clusterpb.Table{kept}}}})
	f.undelete("", "orders")

	// Nor may a fence finish what has become a drop, whose entities would then stay for ever.
	third := f.startSoftDeletion("orders", 30)
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_DeleteAccount{DeleteAccount: "one"}})
	f.apply("", finishDeletion(third))
	must.Equal(t, namesOf(f.registry.Tables("one")), "orders ")
}

func TestALateStepDoesNotFinishTheNextHandover(t *testing.T) {
	f := newFixture(t)
	f.apply("", create("one", "orders"))
	truncate := &clusterpb.Command{Kind: &clusterpb.Command_StartTruncation{StartTruncation: softly("orders", 10)}}
	first := &clusterpb.FinishHandover{Table: softly("orders", 0).Table, Layout: f.apply("", truncate).Table.Layout}
	finish := &clusterpb.Command{Kind: &clusterpb.Command_FinishHandover{FinishHandover: first}}
	f.apply("", finish)
	f.apply("", truncate)
	f.apply("", finish)
	f.apply(errcode.ServerBusy, truncate)
}

func TestATableThatIsBeingPurgedCannotComeBack(t *testing.T) {
	f := newFixture(t)
	f.apply("", create("one", "orders"))
	f.apply("", finishDeletion(f.startSoftDeletion("orders", 10)))
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_StartPurge{StartPurge: &clusterpb.StartPurge{Tables: f.registry.AllDeleted()}}})
	f.undelete(errcode.TableNotFound, "orders")
}

func TestAnAccountGetsTheTablesOfAnEarlierOneOnlyFromAnOperator(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"live", "gone", "going"} {
		f.apply("", create("one", name))
	}
	f.apply("", finishDeletion(f.startSoftDeletion("gone", 10)))
	f.startSoftDeletion("going", 20)
	first := f.softDeleteAccount()

	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_CreateAccount{CreateAccount: &clusterpb.Account{Name: "one"}}})
	for _, name := range []string{"live", "gone", "going"} {
		f.undelete(errcode.TableNotFound, name)
	}
	f.undeleteAccount(errcode.InvalidInput, first, []byte("key"))
	f.undeleteAccount("", first)
	must.Equal(t, namesOf(f.registry.DeletedTables("one", "")), "going gone live ")

	f.apply("", create("one", "LIVE"))
	second := f.softDeleteAccount()
	for range 2 {
		f.undeleteAccount("", second, []byte("key"))
	}
	must.Equal(t, namesOf(f.registry.Tables("one"))+"/ "+namesOf(f.registry.DeletedTables("one", "")), "LIVE / going gone live ")
}
