package router

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// step is an operation with its key.
type step struct {
	*clusterpb.Write_Op
	place  int
	layout *clusterpb.TableLayout
	// witness is set for the greatest key that the transaction writes in a table, if it has several.
	witness bool
}

// plan gives the steps their keys, and sorts them.
func (tx *transaction) plan(ctx context.Context) error {
	slices.SortFunc(tx.steps, func(a, b step) int { return a.place - b.place })
	for i := range tx.steps {
		layout, err := tx.layoutFor(ctx, i)
		if errcode.Is(err, errcode.ServerBusy) {
			return err
		} else if err != nil {
			return errcode.From(err).At(i)
		}
		s, e := &tx.steps[i], &tx.Ops[i].Entity
		s.layout, s.Key, s.witness = layout, keys.TableOf(layout).Key(keys.Position(e.PartitionKey, e.RowKey)), false
	}
	slices.SortStableFunc(tx.steps, func(a, b step) int { return bytes.Compare(a.Key, b.Key) })
	var witnessed []uint64
	for i, s := range slices.Backward(tx.steps) {
		if i > 0 && bytes.Equal(s.Key, tx.steps[i-1].Key) {
			e := &tx.Ops[s.place].Entity
			return errcode.New(errcode.InvalidDuplicateRow,
				"A transaction may name an entity only once, but repeats PartitionKey %.80q and RowKey %.80q.", e.PartitionKey, e.RowKey).At(s.place)
		}
		if len(tx.layouts) > 1 && entity.OpKind(s.Kind) != entity.Check && !slices.Contains(witnessed, s.layout.Id) {
			tx.steps[i].witness, witnessed = true, append(witnessed, s.layout.Id)
		}
	}
	return nil
}

// layoutFor returns the table of an operation that fits its rules.
func (tx *transaction) layoutFor(ctx context.Context, place int) (*clusterpb.TableLayout, error) {
	for name := strings.ToLower(tx.Tables[place]); ; {
		if tx.layouts[name] == nil {
			table, err := tx.router.tableAfter(ctx, tx.account, tx.Tables[place], tx.refused[name])
			if err != nil {
				return nil, err
			}
			tx.layouts[name] = table.Layout
		}
		layout := tx.layouts[name]
		if err := checkByRules(tx.Ops[place:place+1], entity.RulesOf(layout)); err == nil || !tx.router.isGone(ctx, layout) {
			return layout, err
		}
		tx.refuse(layout.Id)
	}
}

// refuse has the next plan look a table's name up again.
func (tx *transaction) refuse(tableID uint64) {
	tx.refused = make(map[string]*clusterpb.TableLayout)
	var oldest string
	// During a rename, the cache may have given one table for both of its names.
	for name, layout := range tx.layouts {
		if layout.Id == tableID && (oldest == "" || layout.Epoch < tx.layouts[oldest].Epoch) {
			oldest = name
		}
	}
	tx.refused[oldest] = tx.layouts[oldest]
	delete(tx.layouts, oldest)
}
