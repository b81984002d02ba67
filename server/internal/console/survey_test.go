package console

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/proto/registry"
	"trestle/test/must"
)

var (
	orders    = &clusterpb.Table{Account: "shop", Name: "Orders", Layout: &clusterpb.TableLayout{Id: 1, Seed: 5, Slots: 16}}
	ordersOld = &clusterpb.Table{Account: "shop", Name: "OrdersOld", Layout: &clusterpb.TableLayout{Id: 2, Seed: 6, Slots: 1}}
)

func catalogWith(tables ...*clusterpb.Table) *registry.Registry {
	var records []*clusterpb.Record
	for _, table := range tables {
		records = append(records, &clusterpb.Record{Kind: &clusterpb.Record_Table{Table: table}})
	}
	return catalogOf(clusterpb.ThirdVersion, 0, records...)
}

func startOf(table *clusterpb.Table, partitionKey string) []byte {
	return keys.PartitionKeys(keys.TableOf(table.Layout).Key(keys.Position(partitionKey, ""))).Start
}

// cutAt returns a healthy cluster with a range before each cut, and one after the last. Their ids count from 1.
func cutAt(cuts ...[]byte) *clusterpb.StatusResponse {
	slices.SortFunc(cuts, bytes.Compare)
	cuts = slices.Concat([][]byte{nil, keys.AllEntities().Start}, cuts, [][]byte{keys.AllEntities().End})
	status := &clusterpb.StatusResponse{Nodes: []*clusterpb.NodeStatus{{Node: &clusterpb.Node{Id: "a"}, Up: true}}}
	for id := range uint64(len(cuts) - 1) {
		descriptor := &clusterpb.RangeDescriptor{Id: id, Members: []*clusterpb.Member{{Node: "a", Voter: true}}}
		if id != keys.CatalogID {
			descriptor.Span = &clusterpb.Span{Start: cuts[id], End: cuts[id+1]}
		}
		status.Ranges = append(status.Ranges, &clusterpb.RangeStatus{Range: descriptor, Leader: "a", Healthy: []string{"a"}, Wanted: 1})
	}
	return status
}

func idsOf(page *rangePage) (ids []uint64) {
	for _, r := range page.Ranges {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestARangeIsFoundAmongAThousand(t *testing.T) {
	var cuts [][]byte
	for i := range 999 {
		cuts = append(cuts, startOf(orders, fmt.Sprint(i)))
	}
	status := cutAt(cuts...)
	status.Ranges[700].Size, status.Ranges[800].Load, status.Ranges[900].Leader = 1, 1, ""
	status.Ranges[950].LargePartition, status.Ranges[600].Range.Members[0].Node = new(clusterpb.Partition), "b"
	s := newSurvey(status, catalogWith(orders, ordersOld), time.Now(), nil)
	find := func(search rangeSearch) *rangePage { return must.Get(s.find(search)) }

	for i := range 999 {
		found := find(rangeSearch{Text: "orders", PartitionKey: new(fmt.Sprint(i))}).Ranges
		if want := (boundView{int(startOf(orders, fmt.Sprint(i))[1]), new("shop/Orders"), new(fmt.Sprint(i)), false}); len(found) != 1 {
			t.Fatalf("partition %d is in %d ranges", i, len(found))
		} else {
			must.Equal(t, *found[0].Start, want)
		}
	}
	must.Equal(t, find(rangeSearch{Text: "Orders"}).Found, 1000)
	old := find(rangeSearch{Text: " SHOP/ordersold "})
	must.Equal(t, old.Found, 1)
	must.Equal(t, keys.SpanOf(status.Ranges[old.Ranges[0].ID].Range.Span).Contains(startOf(ordersOld, "any")), true)
	must.Equal(t, idsOf(find(rangeSearch{Text: "sOld"})), idsOf(old))
	must.Equal(t, idsOf(find(rangeSearch{Text: "12"})), []uint64{12})
	must.Equal(t, idsOf(find(rangeSearch{Node: "b"})), []uint64{600})
	for order, want := range map[string][]uint64{"size": {700, 0}, "load": {800}, "trouble": {900, 950}, "id": {1000, 999}} {
		must.Equal(t, idsOf(find(rangeSearch{Sort: order, Descending: true}))[:len(want)], want)
	}
	last := find(rangeSearch{Page: 1 << 31})
	must.Equal(t, []int{last.Found, last.Page, last.Pages, len(last.Ranges)}, []int{1001, 20, 21, 1})
	must.Equal(t, idsOf(find(rangeSearch{Descending: true}))[0], 1000)
	s.hottest = []partitionView{{Range: 500, Load: 1}}
	var notable []uint64
	for _, r := range s.notable() {
		notable = append(notable, r.Range.Id)
	}
	must.Equal(t, notable, []uint64{900, 950, 0, 1, 2, 500, 700, 800})

	for want, search := range map[string]rangeSearch{"no table with": {Text: "Stock"}, "Name the table": {PartitionKey: new("1")}, "not by": {Sort: "age"}} {
		must.Contain(t, fmt.Sprint(must.ErrorOf(s.find(search))), want)
	}
}

func TestAHotPartitionKeepsItsFigureUntilItsNewRangeHasOne(t *testing.T) {
	catalog, now, whole := catalogWith(orders), time.Now(), cutAt()
	whole.Ranges[1].Busiest = []*clusterpb.BusyPartition{{Partition: &clusterpb.Partition{Account: "shop", Table: "Orders", PartitionKey: "hot"}, Load: 40}}
	split := cutAt(startOf(orders, "hot"))
	split.Ranges[1].LoadUnknown, split.Ranges[2].LoadUnknown = true, true

	s := newSurvey(split, catalog, now.Add(time.Second), newSurvey(whole, catalog, now, nil))
	s = newSurvey(split, catalog, now.Add(figureLifetime), s)
	must.Equal(t, fmt.Sprint(s.hottest), fmt.Sprint([]partitionView{{"shop", "Orders", "hot", 2, 40, now}}))
	must.Equal(t, s.viewRange(split.Ranges[2]).Load, nil)
	must.Equal(t, len(newSurvey(split, catalog, now.Add(figureLifetime+time.Second), s).hottest), 0)
	must.Equal(t, len(newSurvey(cutAt(startOf(orders, "hot")), catalog, now.Add(time.Second), s).hottest), 0)
	split.Nodes[0].Up = false
	must.Equal(t, len(newSurvey(split, catalog, now.Add(time.Second), s).hottest), 0)
}
