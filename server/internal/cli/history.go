package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
	"trestle/server/internal/transfer"
)

func (o *entityOptions) newHistoryCommand() *cobra.Command {
	var output string
	cmd := &cobra.Command{
		Use:   "history TABLE PARTITION-KEY ROW-KEY",
		Short: "List an entity's versions",
		Long: `List an entity's versions, oldest first, as far back as its table's history reaches.
As JSON Lines, each is a change as "trestle changes" prints it, without a cursor.`,
		Example: `  trestle entity history Stock fruit apple
  trestle entity history Stock fruit apple -o jsonl | jq .new.Count`,
		Args: arguments("TABLE", "PARTITION-KEY", "ROW-KEY"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			table := c.Table(args[0])
			switch output {
			case "table":
				b := entityBlock{columns: []string{timeColumn, credentialColumn, kindColumn}, unshortened: credentialColumn}
				return b.printAll(cmd, versionRows(cmd.Context(), table, args[1], args[2]))
			case "jsonl":
				return printVersions(cmd, table.Versions(cmd.Context(), args[1], args[2]))
			default:
				return fmt.Errorf("--output must be table or jsonl, not %q", output)
			}
		}),
	}
	cmd.Flags().StringVarP(&output, "output", "o", "table", "`FORM` to print: table or jsonl")
	return cmd
}

// The spaces keep these apart from properties' names.
const timeColumn, credentialColumn, kindColumn = "Changed at", "Changed by", "Kind of change"

// versionRows begins with the version that the entity had when the history begins, if any.
func versionRows(ctx context.Context, table *client.Table, partitionKey, rowKey string) transfer.Entities {
	const earlier = "earlier"
	row := func(at time.Time, kind client.ChangeKind, credential string, version *client.Entity) client.Entity {
		e := *cmp.Or(version, new(client.Entity))
		e.Properties = slices.Concat([]client.Property{{Name: timeColumn, Value: exactly(at)}, {Name: kindColumn, Value: string(kind)}}, e.Properties)
		if credential != "" {
			e.Properties = append(e.Properties, client.Property{Name: credentialColumn, Value: credential})
		}
		return e
	}
	return func(yield func(client.Entity, error) bool) {
		changed := false
		for c, err := range table.Versions(ctx, partitionKey, rowKey) {
			if !changed && c.Old != nil && !yield(row(c.Old.Timestamp, earlier, "", c.Old), nil) || !yield(row(c.Time, c.Kind, c.Credential, c.New), err) {
				return
			}
			changed = true
		}
		if changed {
			return
		}
		if e, err := table.Get(ctx, partitionKey, rowKey); !errors.Is(err, client.ErrEntityNotFound) {
			yield(row(e.Timestamp, earlier, "", &e), err)
		}
	}
}

func printVersions(cmd *cobra.Command, versions iter.Seq2[client.Change, error]) error {
	out := newChangeWriter(cmd)
	for c, err := range versions {
		if err == nil {
			err = out.add(c)
		}
		if err != nil {
			return cmp.Or(out.Flush(), err)
		}
	}
	if out.written == 0 {
		notef(cmd, "The table's history has no change to that entity.")
	}
	return out.Flush()
}

type pastRestoreOptions struct {
	clientFlags
	asOf       moment
	as, filter string
}

func newTableRestoreCommand() *cobra.Command {
	r := new(pastRestoreOptions)
	cmd := &cobra.Command{
		Use:   "restore TABLE --as-of TIME --as NEW",
		Short: "Make a new table with what one had at a time",
		Long: `Make a new table with the entities that a table with history had at a time. The servers do the copying.
The entities keep their ETags, and the new table the indexes and the length of history, but not the expiry.
It can't be used until it is whole. To restore from a backup, see "trestle restore".`,
		Example: `  trestle table restore Orders --as-of 2026-01-02T14:02:00Z --as OrdersBefore
  trestle table restore Orders --as-of 90m --as Acme --filter "PartitionKey eq 'acme'"`,
		Args: func(cmd *cobra.Command, args []string) error {
			if r.asOf.text == "" || r.as == "" {
				return misuse(cmd, errors.New("give --as-of TIME and --as NEW"))
			}
			return oneArgument("TABLE")(cmd, args)
		},
		RunE: r.connected(r.run),
	}
	cmd.Flags().Var(&r.asOf, "as-of", "the `TIME` to restore: "+momentForms)
	cmd.Flags().StringVar(&r.as, "as", "", "`NAME` of the new table")
	cmd.Flags().StringVar(&r.filter, "filter", "", "restore only the entities that match this OData `FILTER`")
	r.register(cmd.Flags())
	return cmd
}

func (r *pastRestoreOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	table, started := c.Table(args[0]), time.Now()
	at, err := r.asOf.resolve(cmd.Context(), table)
	if err != nil {
		return err
	}
	var done atomic.Int64
	p := startProgress(cmd, func() string { return "Restored " + human.Entities(done.Load()) })
	restored, err := table.Restore(cmd.Context(), at, r.as, client.RestoreOptions{Filter: r.filter, Progress: func(n int) { done.Store(int64(n)) }})
	p.stop()
	switch {
	case err == nil:
		notef(cmd, "Restored %s as of %s into the table %s, in %v.", human.Entities(restored), exactly(at), r.as, since(started))
		return nil
	case cmd.Context().Err() != nil:
		err = errors.New("interrupted")
	case restored == 0 && !errors.Is(err, client.ErrUnavailable):
		return err
	}
	return fmt.Errorf("the table %s may be unfinished, so delete it, or run this again with --as-of %s: %w", r.as, exactly(at), err)
}
