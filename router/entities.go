package router

import (
	"context"
	"slices"
	"unicode/utf8"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

// MaxSelect is the most properties that a read may name.
const MaxSelect = entity.MaxProperties + 3

// Get returns an entity with its keys, its Timestamp and the selected properties, or all if none is.
func (r *Router) Get(ctx context.Context, account, table, partitionKey, rowKey string, selected []string) (entity.Entity, error) {
	return r.GetVia(ctx, account, table, partitionKey, rowKey, selected, nil)
}

// GetVia is Get for a client that follows routes.
func (r *Router) GetVia(ctx context.Context, account, table, partitionKey, rowKey string, selected []string, via *Routing) (entity.Entity, error) {
	if err := entity.CheckKeys(partitionKey, rowKey); err != nil {
		return entity.Entity{}, err
	}
	selected, err := checkSelect(selected)
	if err != nil {
		return entity.Entity{}, err
	}
	room := roomOf(ctx)
	for cost := r.stampedes.expectedCost(account, table); ; {
		if cost > 0 && !room.hope(cost) {
			if err := r.stampedes.await(ctx, room, account, table, cost); err != nil {
				return entity.Entity{}, err
			}
		}
		found, size, err := r.get(ctx, account, table, keys.Position(partitionKey, rowKey), selected, via)
		if cost = size.cost(); err != nil || room.need(cost) {
			return found, err
		}
	}
}

func (r *Router) get(ctx context.Context, account, table string, position []byte, selected []string, via *Routing) (e entity.Entity, size answerSize, err error) {
	row := entity.Row{Position: position}
	err = r.inTable(ctx, account, table, func(ctx context.Context, t *clusterpb.Table) (bool, error) {
		layout := t.Layout
		get := &clusterpb.GetRequest{TableId: layout.Id, Key: keys.TableOf(layout).Key(row.Position), Select: selected, IgnoreCase: layout.IgnoreCase, Epoch: layout.Epoch}
		resp, err := r.ranges.SendToKey(ctx, get.Key, getRequest(get))
		r.noteRoute(via, layout, get.Key, resp)
		row.Value, row.Rules = resp.GetGet().GetValue(), entity.RulesOf(layout)
		return isDropped(resp), err
	})
	if err != nil {
		return e, size, err
	}
	if len(row.Value) == 0 {
		return e, size, errcode.NoEntity()
	}
	e, err = decode(row, &size)
	return e, size, err
}

func decode(row entity.Row, size *answerSize) (entity.Entity, error) {
	e, err := row.Decode()
	if err != nil {
		return e, errcode.From(err)
	}
	size.add(row, &e)
	return e, nil
}

// checkSelect returns the names to ask a range for.
func checkSelect(names []string) ([]string, error) {
	if len(names) > MaxSelect {
		return nil, errcode.New(errcode.InvalidInput, "The request selects %d properties; the limit is %d.", len(names), MaxSelect)
	}
	for _, name := range names {
		if !utf8.ValidString(name) {
			return nil, errcode.New(errcode.InvalidInput, "The selected name %.80q is not valid UTF-8.", name)
		}
	}
	if slices.Contains(names, "*") {
		return nil, nil
	}
	return names, nil
}
