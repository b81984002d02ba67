package catalog

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
)

func TestARestoreResumesOnlyItsOwnTable(t *testing.T) {
	f := newFixture(t)
	saved := &clusterpb.Table{
		Account: "two", Name: "Orders", Layout: &clusterpb.TableLayout{Id: 77, Seed: 5, Slots: 4},
		Policies: []*clusterpb.AccessPolicy{{Id: "read"}}, Origin: &clusterpb.Origin{Backup: "monday", TableId: 77},
	}
	saved.Layout.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	start := func(want errcode.Code, table *clusterpb.Table) *clusterpb.Table {
		return f.apply(want, &clusterpb.Command{Kind: &clusterpb.Command_StartRestore{StartRestore: table}}).Table
	}
	advance := func(want errcode.Code, id uint64, parts uint32, finish bool) {
		f.apply(want, &clusterpb.Command{Kind: &clusterpb.Command_AdvanceRestore{AdvanceRestore: &clusterpb.AdvanceRestore{
			Table: &clusterpb.TableName{Account: "two", Name: "Orders"}, TableId: id, PartsDone: parts, Finish: finish,
		}}})
	}
	want := proto.CloneOf(saved)
	wantTable := func(got *clusterpb.Table) {
		t.Helper()
		if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
			t.Fatalf("(-want +got):\n%s", diff)
		}
	}

	start("", saved)
	advance("", 1, 5, false)
	advance("", 1, 3, false)
	advance(errcode.TableNotFound, 77, 9, false)
	want.Layout.Id, want.Restoring = 1, &clusterpb.Restoring{Fence: 2, PartsDone: 5}
	wantTable(start("", saved))

	other := proto.CloneOf(saved)
	other.Origin.Backup = "tuesday"
	start(errcode.TableAlreadyExists, other)
	f.apply(errcode.TableAlreadyExists, create("two", "orders"))
	f.apply("", create("two", "Later"))
	if id := f.registry.Table("two", "Later").Layout.Id; id != 3 {
		t.Errorf("the next table has the id %d, want 3, which is past the fence", id)
	}

	advance("", 1, 0, true)
	advance("", 1, 6, false)
	want.Restoring = nil
	wantTable(f.registry.Table("two", "Orders"))
	start(errcode.TableAlreadyExists, saved)

	f.apply("", startDeletion("two", "Orders"))
	advance(errcode.TableNotFound, 1, 0, true)
	start(errcode.TableBeingDeleted, saved)
}

func TestARestoreLeavesAnAccountInUseAlone(t *testing.T) {
	f := newFixture(t)
	f.apply("", create("one", "Orders"))
	key := [][]byte{[]byte("saved")}
	for _, want := range []*clusterpb.Account{{Name: "one"}, {Name: "two", RateLimit: 7}, {Name: "three", RateLimit: 7, Keys: key}} {
		f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_RestoreAccount{RestoreAccount: &clusterpb.Account{Name: want.Name, RateLimit: 7, Keys: key}}})
		if got := f.registry.Account(want.Name); !proto.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
