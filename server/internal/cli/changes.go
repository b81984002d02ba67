package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/router"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

type changesOptions struct {
	clientFlags
	client.FeedQuery
	from, consumer string
}

func newChangesCommand() *cobra.Command {
	o := new(changesOptions)
	cmd := &cobra.Command{
		Use:   "changes TABLE",
		Short: "Print a table's change feed",
		Long: `Print the changes to a table with history, in order of time, as JSON Lines with cursor, time, kind,
partition_key, row_key, credential, old and new. The last two are entities as "trestle export" writes them, or null.
The credential is who made the change. It is left out for an expiry, in a snapshot, and for a reader with a SAS.
Without --follow it ends once it has all that was acknowledged before it began.

--from takes one of:
  start     the table at the earliest moment that is kept, as inserts, and then every change since
  snapshot  the table as it is now, as inserts, and then every change since
  now       only the changes that are yet to come
  TIME      the changes after it: ` + momentForms + `
  CURSOR    the changes after the one with that cursor`,
		Example: `  trestle changes Orders --from 2h
  trestle changes Orders --from now --follow | jq -c '[.kind, .row_key]'
  trestle changes Orders --from "$(tail -1 orders.jsonl | jq -r .cursor)" >> orders.jsonl
  trestle changes Orders --consumer audit --follow --worker 0 --workers 4`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(o.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.from, "from", "start", "`PLACE` to begin at: start, snapshot, now, a time or a cursor")
	flags.BoolVar(&o.Follow, "follow", false, "wait for more changes until stopped, and outlast outages")
	flags.StringVar(&o.Filter, "filter", "", "take only the changes that match this OData `FILTER` on PartitionKey and RowKey")
	flags.IntVar(&o.Worker, "worker", 0, "take only the partitions of worker `I`, counting from 0")
	flags.IntVar(&o.Workers, "workers", 0, "divide the partitions between `N` workers")
	flags.StringVar(&o.consumer, "consumer", "", "keep the cursor in the cluster under this `NAME`, and go on from it if it is there")
	cmd.MarkFlagsRequiredTogether("worker", "workers")
	o.register(flags)
	return cmd
}

var namedStarts = map[string]client.Start{"start": client.FromEarliest(), "snapshot": client.FromSnapshot(), "now": client.FromNow()}

func (o *changesOptions) readFrom(ctx context.Context, table *client.Table) error {
	var named bool
	if o.Start, named = namedStarts[o.from]; named {
		return nil
	}
	if router.IsCursor(o.from) {
		o.Cursor = o.from
		return nil
	}
	var after moment
	if after.Set(o.from) != nil {
		return fmt.Errorf("--from must be start, snapshot, now, a cursor or a time, not %.80q; a time is %s", o.from, momentForms)
	}
	at, err := after.resolve(ctx, table)
	o.Start = client.FromTime(at)
	return err
}

func (o *changesOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	if cmd.Flags().Changed("workers") && (o.Worker < 0 || o.Worker >= o.Workers) {
		return fmt.Errorf("there is no worker %d of %d: they count from 0", o.Worker, o.Workers)
	}
	table, out := c.Table(args[0]), newChangeWriter(cmd)
	if err := o.readFrom(cmd.Context(), table); err != nil {
		return err
	}
	o.Interrupted = func(err error) { notef(cmd, "Reconnecting, after: %s", human.Safe(err.Error())) }
	var err error
	if o.consumer != "" {
		err = table.Consume(cmd.Context(), o.consumer, o.FeedQuery, out.page)
	} else {
		err = o.printPages(cmd, table, out)
	}
	switch {
	case err == nil || cmd.Context().Err() == nil:
		return err
	case o.Follow:
		return nil // Nothing else ends it.
	default:
		return errors.New("interrupted")
	}
}

func (o *changesOptions) printPages(cmd *cobra.Command, table *client.Table, out *changeWriter) error {
	var cursor string
	for page, err := range table.ChangePages(cmd.Context(), o.FeedQuery) {
		if err == nil {
			err = out.page(page.Changes)
		}
		if err != nil {
			return err
		}
		cursor = page.Cursor
	}
	// A quiet table has no change whose cursor is recent.
	notef(cmd, "Read %s. To go on from here, give --from %s", human.Count(out.written, "change"), cursor)
	return nil
}

// changeWriter prints changes as JSON Lines.
type changeWriter struct {
	*bufio.Writer
	line    []byte
	written int
}

func newChangeWriter(cmd *cobra.Command) *changeWriter {
	return &changeWriter{Writer: bufio.NewWriterSize(safeOutput(cmd), 64<<10)}
}

func (w *changeWriter) add(c client.Change) (err error) {
	if w.line, err = transfer.AppendChangeJSON(w.line[:0], c); err != nil {
		return err
	}
	w.line, w.written = append(w.line, '\n'), w.written+1
	_, err = w.Write(w.line)
	return err
}

// page flushes, so that a pipe sees the changes at once, and before a consumer's cursor passes them.
func (w *changeWriter) page(changes []client.Change) error {
	for _, c := range changes {
		if err := w.add(c); err != nil {
			return err
		}
	}
	return w.Flush()
}
