package table

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/test/must"
)

func TestASplitsChildFindsByIndexWhatAScanDoesAtEachStepOfItsBuild(t *testing.T) {
	const entities, values = 2 * stepEntries, 600
	random := rand.New(rand.NewPCG(5, 6))
	x := newTrial(t, "N", "G,M,N")
	write := func(kind entity.OpKind, row int) *clusterpb.Write_Op {
		var properties []entity.Property
		for i, limit := range []int{values, 3, 5} {
			name, n := "NGM"[i:i+1], random.IntN(limit)
			if name != "M" || n > 0 {
				properties = append(properties, number(name, n), number("Unindexed"+name, n))
			}
		}
		return x.op(kind, fmt.Sprintf("%05d", row), properties...)
	}
	for row := 0; row < entities; row += 2 {
		x.mustWrite(write(entity.Insert, row), write(entity.Insert, row+1))
	}

	// The child takes every entity, so the parent deletes its index at once.
	inheritance, batch := x.Bequeath(x.store), x.store.NewIndexedBatch()
	child := Split(x.state, &clusterpb.Split{Key: keys.TableOf(x.layout).AllKeys()[0].Start, ChildId: 2})
	x.check(x.AfterSplit(batch, x.state.Range, child.Range, true))
	x.check(batch.Commit(nil))
	x.state, x.Machine = child, must.Get(Open(x.store, 2))
	disinherit := x.Inherit(inheritance)
	defer func() { x.check(disinherit()) }()

	find := func(filter string, order *clusterpb.Order) (positions []string, plan string) {
		chunk := must.Get(x.Scan(t.Context(), x.store, x.scanOf(filter, order, 2*entities)))
		for _, row := range chunk.Rows {
			positions = append(positions, string(row.Position))
		}
		return positions, chunk.Plan
	}
	compare := func(wantIndex bool) {
		t.Helper()
		for _, q := range []struct{ filter, order string }{
			{"N eq 7", "N"}, {"N eq 8 or N eq 500", "N"}, {"N gt 100 and N lt 160", "N"}, {"G eq 1", "M"}, {"(G eq 0 or G eq 2) and M eq 3", "N"},
		} {
			for _, order := range []*clusterpb.Order{nil, {Property: q.order}, {Property: q.order, Descending: true}} {
				got, plan := find(q.filter, order)
				if order != nil {
					order.Property = "Unindexed" + q.order
				}
				want, _ := find(regexp.MustCompile("[NGM]").ReplaceAllString(q.filter, "Unindexed$0"), order)
				if must.Equal(t, got, want); strings.HasPrefix(plan, "index on") != wantIndex {
					t.Fatalf("%s: the plan is %q", q.filter, plan)
				}
			}
		}
	}
	change := func() {
		for range 600 {
			x.apply(writeOf(write([]entity.OpKind{entity.InsertOrReplace, entity.Delete}[random.IntN(2)], random.IntN(entities+500))))
		}
	}
	for range 2 {
		compare(true)
		change()
		x.apply(&clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: 1}})
	}
	if compare(true); !x.IsBuilding() {
		t.Fatal("the build has ended too soon")
	}
	if x.Bequeath(x.store) != nil {
		t.Fatal("an index that is not whole would be passed on")
	}

	// This takes away the entries that the writes made.
	batch = x.store.NewIndexedBatch()
	x.check(x.restartIndexes(batch, x.State(1)))
	x.check(batch.Commit(nil))
	compare(false)
}
