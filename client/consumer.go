package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"trestle/proto/tablepb"
)

const (
	// Each save is a change of the catalog, which goes to every node.
	saveInterval = time.Second
	// A save that takes longer is given up, so that it holds up neither the changes nor a program's exit.
	saveTimeout = 3 * time.Second
)

// Consumer is a reader of a table's feed whose cursor the cluster keeps.
type Consumer struct {
	Name, Cursor string
	// Time is the cursor's, and Lag how long ago that was by the server's clock.
	Time time.Time
	Lag  time.Duration
}

// Consume calls handle with one page of changes after another, and keeps its place in the cluster under a name.
// It begins where that consumer left off, or else as q says, and saves q.Start before it calls handle. It returns when
// handle or the feed fails, or the feed ends. A page counts as done once handle has returned nil for it.
//
// The cursor is saved at most once a second, and on return. So after a crash some changes come again, and handle must
// be safe to repeat. Nothing keeps two programs from using one name: both would get every change.
// With q.Workers set, each worker is a consumer of its own, named as in "cache.0-of-4".
func (t *Table) Consume(ctx context.Context, name string, q FeedQuery, handle func([]Change) error) (err error) {
	if q.Workers > 1 {
		name = fmt.Sprintf("%s.%d-of-%d", name, q.Worker, q.Workers)
	}
	consumers, err := t.Consumers(ctx)
	if err != nil {
		return err
	}
	c := checkpoint{table: t, name: name}
	if i := slices.IndexFunc(consumers, func(c Consumer) bool { return c.Name == name }); i >= 0 {
		q.Cursor, c.saved = consumers[i].Cursor, consumers[i].Cursor
	}
	defer func() { err = cmp.Or(err, c.save(context.WithoutCancel(ctx))) }()
	for page, err := range t.ChangePages(ctx, q) {
		if err == nil && len(page.Changes) > 0 {
			err = handle(page.Changes)
		}
		if err == nil {
			err = c.advance(ctx, page.Cursor)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkpoint saves a consumer's cursor now and then.
type checkpoint struct {
	table       *Table
	name        string
	done, saved string
	tried       time.Time
}

func (c *checkpoint) advance(ctx context.Context, cursor string) error {
	if c.done = cursor; time.Since(c.tried) < saveInterval {
		return nil
	}
	// A later save makes up for one that is missed. But until the first, a start such as "now" is not fixed.
	if err := c.save(ctx); c.saved == "" || !errors.Is(err, ErrUnavailable) {
		return err
	}
	return nil
}

func (c *checkpoint) save(ctx context.Context) error {
	if c.done == "" || c.done == c.saved {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, saveTimeout)
	defer cancel()
	err := c.table.SaveConsumer(ctx, c.name, c.done)
	if c.tried = time.Now(); err == nil {
		c.saved = c.done
	}
	return err
}

// Consumers returns the table's consumers, in order of name.
func (t *Table) Consumers(ctx context.Context) ([]Consumer, error) {
	if err := checkText("table name", t.name); err != nil {
		return nil, err
	}
	var reply tablepb.ListConsumersResponse
	if err := t.client.read(ctx, tablepb.TableService_ListConsumers_FullMethodName, &tablepb.ListConsumersRequest{Table: t.name}, &reply); err != nil {
		return nil, explainOldNode(err)
	}
	consumers := make([]Consumer, len(reply.Consumers))
	for i, c := range reply.Consumers {
		consumers[i] = Consumer{c.Name, c.Cursor, c.Time.AsTime(), c.Lag.AsDuration()}
	}
	return consumers, nil
}

// SaveConsumer makes or moves a consumer, as [Table.Consume] does. A table may have 100. A name is up to 63 ASCII
// letters, digits, dots, hyphens and underscores. A save that fails with [ErrUnavailable] may have happened.
func (t *Table) SaveConsumer(ctx context.Context, name, cursor string) error {
	if err := cmp.Or(checkText("table name", t.name), checkText("consumer name", name), checkText("cursor", cursor)); err != nil {
		return err
	}
	request := &tablepb.SaveConsumerRequest{Table: t.name, Name: name, Cursor: cursor}
	// Like a read, it is safe to repeat.
	return explainOldNode(t.client.read(ctx, tablepb.TableService_SaveConsumer_FullMethodName, request, &tablepb.SaveConsumerResponse{}))
}

// DeleteConsumer forgets a consumer, or fails with [ErrConsumerNotFound]. One that is still running saves itself again.
func (t *Table) DeleteConsumer(ctx context.Context, name string) error {
	if err := cmp.Or(checkText("table name", t.name), checkText("consumer name", name)); err != nil {
		return err
	}
	request := &tablepb.DeleteConsumerRequest{Table: t.name, Name: name}
	err := t.client.write(ctx, tablepb.TableService_DeleteConsumer_FullMethodName, request, &tablepb.DeleteConsumerResponse{})
	return notFoundAs(ErrConsumerNotFound, err)
}
