//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	"trestle/client"
	"trestle/test/driver"
	"trestle/test/internal/history"
)

var transactionKinds = append([]driver.Kind{driver.Check, driver.Check, driver.CheckAbsent}, writeKinds...)

// transact writes and checks some of a history's rows. All the tries of one token are one operation in it.
func (c *contest) transact(a *actor, p *partition, clientID, node int) {
	rows := a.random.Perm(history.RowCount)[:2+a.random.IntN(history.RowCount-1)]
	op, request := c.compose(a, p, clientID, rows, transactionKinds)
	ops := make([]client.Operation, len(rows))
	for i, row := range rows {
		ops[i] = request[i].Operation().In(p.keyOf(row).Table)
	}
	token := fmt.Sprint("contest-", op.Write)
	result, err := c.tryToken(c.clients[node], a.patience(), token, ops)
	if op.Outcome = outcomeOf(err); op.Outcome == history.Unknown && a.random.IntN(4) > 0 {
		node = a.random.IntN(len(c.clients))
		// A refusal says nothing of the first try.
		if result, err = c.tryToken(c.clients[node], requestTimeout, token, ops); outcomeOf(err) != history.Refused {
			op.Outcome = outcomeOf(err)
		}
	}
	op.Transaction, op.Note = true, noteOf(c.drivers[node][1], err)
	c.recordWrite(p, op, result.ETag, err)
	if err == nil {
		c.counts.add("transactions", 1)
		if slices.ContainsFunc(request, func(part driver.Op) bool { return !part.Kind.Writes() }) {
			c.counts.add("transactions with checks", 1)
		}
	} else if driver.Culprit(err) != client.NoOperation {
		c.counts.add("failed transactions", 1)
	}
}

// patience is for a first try. Some are so short that the router has to give up halfway.
func (a *actor) patience() time.Duration {
	if a.random.IntN(8) == 0 {
		return time.Duration(1+a.random.IntN(30)) * time.Millisecond
	}
	return requestTimeout
}

func (w *workload) tryToken(via *client.Client, patience time.Duration, token string, ops []client.Operation) (client.Result, error) {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	return via.TransactWithToken(ctx, token, ops...)
}

func (c *contest) readTransaction(a *actor, p *partition, clientID, node int) {
	op := history.Op{Client: clientID, Outcome: history.OK}
	var wanted []client.TableKey
	for _, row := range a.random.Perm(history.RowCount)[:2+a.random.IntN(history.RowCount-1)] {
		op.Saw, wanted = append(op.Saw, history.Sighting{Row: row}), append(wanted, p.keyOf(row))
	}
	ctx, cancel := c.request()
	defer cancel()
	op.Call = time.Since(c.began)
	found, err := c.clients[node].ReadTransaction(ctx, wanted...)
	_ = c.recordRead(p, op, "read transactions", c.drivers[node][1], client.Page{Entities: present(found)}, err) // A fault may stop any read.
}

func present(found []*client.Entity) (entities []client.Entity) {
	for _, e := range found {
		if e != nil {
			entities = append(entities, *e)
		}
	}
	return entities
}
