package table

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

// Until a split is in the store, a read's check of the span may still pass.
func TestAnExpiredEntityStaysHiddenWhileASplitGivesItsTableAway(t *testing.T) {
	x := newTrial(t)
	x.configure(&clusterpb.TableSettings{Version: 2, Expiry: &clusterpb.Expiry{Property: "Until"}})
	expired := x.op(entity.Insert, "r", entity.Property{Name: "Until", Value: entity.DateTime(50)})
	x.mustWrite(expired)

	batch := x.store.NewIndexedBatch()
	child := Split(x.state, &clusterpb.Split{Key: keys.TableOf(x.layout).AllKeys()[0].Start, ChildId: 2})
	x.check(x.AfterSplit(batch, x.state.Range, child.Range, true))
	scan := x.scanOf("", nil, 10)
	scan.ReadTime = ReadTime{Now: 100, Closed: 100}
	rows := must.Get(x.Scan(t.Context(), x.store, scan)).Rows
	if got := must.Get(x.Get(x.store, &clusterpb.GetRequest{TableId: 1, Key: expired.Key}, scan.ReadTime)); got.Value != nil || len(rows) > 0 {
		t.Errorf("a get gives %v, and a scan %v", got, rows)
	}

	x.check(errors.Join(x.Committing(batch), batch.Commit(pebble.NoSync)))
	if x.Committed(); x.State(1).TableState != nil || len(x.Tended()) > 0 {
		t.Error("the parent still has the table's settings")
	}
}
