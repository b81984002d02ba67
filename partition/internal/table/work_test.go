package table

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
)

func number(name string, n int) entity.Property {
	return entity.Property{Name: name, Value: entity.Int32(int32(n))}
}

// oneRowSteps returns, for each way to ask for one row, how many keys, old versions and tombstones that steps on.
func (x *trial) oneRowSteps() map[string]int {
	steps := make(map[string]int)
	for name, scan := range map[string]Scan{
		"by key":               x.scanOf("PartitionKey eq 'p'", nil, 1),
		"backwards":            x.scanOf("PartitionKey eq 'p'", &clusterpb.Order{Property: entity.RowKey, Descending: true}, 1),
		"by an index":          x.scanOf("N ge 0", nil, 1),
		"by one indexed value": x.scanOf("Same eq 1", nil, 1),
		"in order":             x.scanOf("", &clusterpb.Order{Property: "N"}, 1),
		"in descending order":  x.scanOf("", &clusterpb.Order{Property: "N", Descending: true}, 1),
	} {
		r := x.read(x.t.Context(), x.store, scan)
		for _, iter := range r.iters {
			steps[name] += int(iter.Stats().InternalStats.PointCount)
		}
		if x.check(r.close()); len(r.chunk.Rows) != 1 || r.chunk.Next != nil {
			x.t.Errorf("%s, the chunk is %v", name, r.chunk)
		}
	}
	x.check(x.gaps.Survey(x.store))
	return steps
}

func TestAOneRowQueryDoesNotPayForWhatWasDeletedOrOverwritten(t *testing.T) {
	const writes = 20_000
	queue := func(x *trial, rowKey func(int) string, deleted bool) {
		for first := 0; first < writes; first += 100 {
			var inserts, deletes []*clusterpb.Write_Op
			for n := first; n < first+100; n++ {
				inserts = append(inserts, x.op(entity.Insert, rowKey(n), number("N", 10+n), number("Same", 1)))
				deletes = append(deletes, x.op(entity.Delete, rowKey(n)))
			}
			if x.mustWrite(inserts...); deleted {
				x.mustWrite(deletes...)
			}
		}
	}
	for name, wear := range map[string]func(*trial){
		"updates": func(x *trial) {
			for n := range writes {
				x.mustWrite(x.op(entity.Merge, "m", number("N", n)))
			}
		},
		"a queue before it": func(x *trial) { queue(x, func(n int) string { return fmt.Sprintf("a%05d", n) }, true) },
		"a queue after it":  func(x *trial) { queue(x, func(n int) string { return fmt.Sprintf("z%05d", writes-n) }, true) },
		"a truncation": func(x *trial) {
			queue(x, func(n int) string { return fmt.Sprint(n) }, false)
			x.apply(&clusterpb.Command{Kind: &clusterpb.Command_Clear{Clear: &clusterpb.Clear{Table: x.layout, Keys: keys.AllEntities().Proto()}}})
			x.apply(&clusterpb.Command{Kind: &clusterpb.Command_BuildIndexes{BuildIndexes: 1}})
			x.mustWrite(x.op(entity.Insert, "m", number("N", 7), number("Same", 1)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			x := newTrial(t, "N", "Same")
			x.mustWrite(x.op(entity.Insert, "m", number("N", 7), number("Same", 1)))
			fresh := x.oneRowSteps()
			wear(x)
			check := func(when string, most func(query string) int) {
				for query, steps := range x.oneRowSteps() {
					if steps > most(query) {
						t.Errorf("%s, a query %s takes %d steps, and a fresh one %d", when, query, steps, fresh[query])
					}
				}
			}
			// Writes have left only the last stretch unknown. After a restart it takes one slow read.
			check("at first", func(string) int { return writes / 4 })
			check("from then on", func(query string) int { return 3 * fresh[query] })
			x.reload()
			x.oneRowSteps()
			check("after a restart", func(query string) int { return 3 * fresh[query] })
		})
	}
}

func TestAScanYieldsWithinOneRow(t *testing.T) {
	const terms = 500
	x := newTrial(t, "N")
	for _, rowKey := range []string{"a", "b", "c"} {
		x.mustWrite(x.op(entity.Insert, rowKey, number("N", 1), entity.Property{Name: "T", Value: entity.String(strings.Repeat("x", workPerClockCheck/4))}))
	}
	heavy := strings.Repeat("contains(T,'y') or ", terms-1) + "contains(T,'x')"
	for _, order := range []*clusterpb.Order{nil, {Property: "N"}} {
		scan, yields := x.scanOf(heavy, order, 10), 0
		scan.Late = func() bool { yields++; return true }
		chunk, err := x.Scan(t.Context(), x.store, scan)
		if x.check(err); yields < terms/4 || len(chunk.Rows) != 1 || chunk.Next == nil {
			t.Errorf("a late scan yielded %d times, and found %d rows", yields, len(chunk.Rows))
		}

		ctx, cancel := context.WithCancel(t.Context())
		scan.Late, yields = func() bool { yields++; cancel(); return false }, 0
		chunk, err = x.Scan(ctx, x.store, scan)
		if x.check(err); yields != 1 || len(chunk.Rows) > 0 {
			t.Errorf("after its caller had gone, a scan yielded %d times and found %d rows", yields, len(chunk.Rows))
		}
	}
}

func TestASortKeepsAFewMegabytesOfLongValues(t *testing.T) {
	const entities = 200
	x, long := newTrial(t, "S"), strings.Repeat("語", entity.MaxStringLength-3)
	for n := range entities {
		x.mustWrite(x.op(entity.Insert, fmt.Sprint(n), entity.Property{Name: "S", Value: entity.String(fmt.Sprintf("%s%03d", long, entities-n))}))
	}
	scan := x.scanOf("", &clusterpb.Order{Property: "S", WholeValues: true}, 1000)
	for n := entities - 1; n >= 0; {
		chunk, err := x.Scan(t.Context(), x.store, scan)
		if x.check(err); len(chunk.Rows) == 0 || len(chunk.Rows) > 1+maxSortBytes/len(long) {
			t.Fatalf("a chunk has %d rows", len(chunk.Rows))
		}
		for _, row := range chunk.Rows {
			if _, rowKey, _ := keys.SplitPosition(row.Position); rowKey != fmt.Sprint(n) {
				t.Fatalf("row %s came in place of %d", rowKey, n)
			}
			n--
		}
		scan.From = chunk.Next
	}
}

func TestAScanOfLargeEntitiesKeepsFewIteratorsOpen(t *testing.T) {
	const entities = 40
	x := newTrial(t)
	x.layout.Slots = keys.DefaultSlots
	for n := range entities {
		op := x.op(entity.Insert, "", entity.Property{Name: "B", Value: entity.Binary(make([]byte, parkedValueBytes))})
		op.Key = keys.TableOf(x.layout).Key(keys.Position(fmt.Sprintf("%02d", n), ""))
		x.mustWrite(op)
	}
	for _, rows := range []uint32{10, entities} {
		r := x.read(t.Context(), x.store, x.scanOf("", nil, rows))
		holding := slices.DeleteFunc(slices.Clone(r.iters), func(iter *pebble.Iterator) bool { return !iter.Valid() || len(iter.Value()) < parkedValueBytes })
		if x.check(r.close()); len(holding) > 1 || len(r.chunk.Rows) != int(rows) {
			t.Fatalf("%d iterators are on a value, after %d rows", len(holding), len(r.chunk.Rows))
		}
		for n, row := range r.chunk.Rows {
			if partitionKey, _, _ := keys.SplitPosition(row.Position); partitionKey != fmt.Sprintf("%02d", n) {
				t.Fatalf("row %d is %s", n, partitionKey)
			}
		}
	}
}

func TestARunOfEqualValuesIsSortedAFewMegabytesAtATime(t *testing.T) {
	const entities, keyBytes = 3000, 1000
	x := newTrial(t, "Same,N")
	for n := range entities {
		x.mustWrite(x.op(entity.Insert, fmt.Sprintf("%0*d", keyBytes, n), number("Same", 1), number("N", -n)))
	}
	scan, n := x.scanOf("", &clusterpb.Order{Property: "Same"}, entities), 0
	for more := true; more; more = scan.From != nil {
		chunk, err := x.Scan(t.Context(), x.store, scan)
		if x.check(err); len(chunk.Rows) > maxSortBytes/keyBytes {
			t.Fatalf("a chunk has %d rows", len(chunk.Rows))
		}
		for _, row := range chunk.Rows {
			if _, rowKey, _ := keys.SplitPosition(row.Position); rowKey != fmt.Sprintf("%0*d", keyBytes, n) {
				t.Fatalf("row %s came in place of %d", strings.TrimLeft(rowKey, "0"), n)
			}
			n++
		}
		scan.From = chunk.Next
	}
	if n != entities {
		t.Errorf("found %d entities", n)
	}
}

func TestAWritesCostCoversCompoundIndexesThatRepeatItsValues(t *testing.T) {
	var indexes []string
	for n := range 50 {
		indexes = append(indexes, fmt.Sprint("A,B,RowKey,Other", n))
	}
	x, long := newTrial(t, indexes...), entity.String(strings.Repeat("x", entity.MaxSortedBytes))
	op := x.op(entity.Insert, long.Text(), entity.Property{Name: "A", Value: long}, entity.Property{Name: "B", Value: long})
	if x.mustWrite(op); x.largestBatch > x.State(1).OpCost(op, 0).Effects {
		t.Errorf("a write of %d bytes costs %+v", x.largestBatch, x.State(1).OpCost(op, 0))
	}
}
