package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/client"
	"trestle/server/internal/transfer"
)

// queryFlags choose entities, for "trestle query" and "trestle export".
type queryFlags struct {
	client.Query
	top  uint
	asOf moment
}

func (f *queryFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.Filter, "filter", "", "take only the entities that match this OData `FILTER`")
	flags.StringSliceVar(&f.Select, "select", nil, "take only the properties with these `NAMES`, and the keys and Timestamp")
	flags.UintVar(&f.top, "top", 0, "take only the first `N` entities (default all)")
	flags.Var(&f.asOf, "as-of", asOfUsage)
}

// open returns the table, once it has fixed the time to read it at.
func (f *queryFlags) open(ctx context.Context, c *client.Client, name string) (table *client.Table, err error) {
	table = c.Table(name)
	f.AsOf, err = f.asOf.resolve(ctx, table)
	return table, err
}

func (f *queryFlags) query() client.Query {
	q := f.Query
	q.Select, q.PageSize = trimAll(q.Select), int(min(f.top, client.MaxPageSize))
	return q
}

func (f *queryFlags) entities(ctx context.Context, table *client.Table) transfer.Entities {
	if f.top == 0 {
		return transfer.ReadAhead(ctx, table, f.query())
	}
	return func(yield func(client.Entity, error) bool) {
		left := f.top
		for e, err := range table.Query(ctx, f.query()) {
			if left--; !yield(e, err) || left == 0 {
				return
			}
		}
	}
}

type queryOptions struct {
	clientFlags
	chosen         queryFlags
	output         string
	count, explain bool
	aggregates     aggregateFlags
}

func newQueryCommand() *cobra.Command {
	o := new(queryOptions)
	cmd := &cobra.Command{
		Use:   "query TABLE",
		Short: "Print, count or add up a table's entities",
		Long:  "Print a table's entities, in order of PartitionKey and then RowKey unless --orderby gives another.",
		Example: `  trestle query Stock --top 10
  trestle query Stock --filter "PartitionKey eq 'fruit' and Count gt 10" --select Colour,Count
  trestle query Stock -o jsonl | jq .Count
  trestle query Stock --orderby "Count desc" --top 3
  trestle query Stock --filter "startswith(Colour,'r')" --count
  trestle query Stock --sum Count --max Picked --group-by Colour
  trestle query Stock --filter "Count eq 12" --explain
  trestle query Stock --as-of 2h`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(o.run),
	}
	o.chosen.register(cmd.Flags())
	cmd.Flags().StringVarP(&o.output, "output", "o", "table", "`FORM` to print: table, json, jsonl, csv or tsv")
	cmd.Flags().StringVar(&o.chosen.OrderBy, "orderby", "", "sort by an indexed `PROPERTY`, or by RowKey within one partition; add \" desc\" to reverse it")
	cmd.Flags().BoolVar(&o.count, "count", false, "count the entities on the servers, and print only the number")
	cmd.Flags().BoolVar(&o.explain, "explain", false, "run the query, and print its plan and the rows read in place of the results")
	for _, other := range []string{"select", "top", "orderby"} {
		cmd.MarkFlagsMutuallyExclusive("count", other)
	}
	cmd.MarkFlagsMutuallyExclusive("as-of", "orderby")
	o.aggregates.register(cmd)
	o.register(cmd.Flags())
	return cmd
}

func (o *queryOptions) run(cmd *cobra.Command, args []string, c *client.Client) error {
	table, err := o.chosen.open(cmd.Context(), c, args[0])
	if err != nil {
		return err
	}
	if o.aggregates.given() && !o.explain {
		return o.aggregates.print(cmd, table, o.chosen.query(), o.output)
	}
	if o.count || o.explain {
		return o.summarize(cmd, table)
	}
	entities := o.chosen.entities(cmd.Context(), table)
	if o.output == "table" {
		return printEntities(cmd, entities, o.chosen.query().Select)
	}
	format, err := transfer.ParseFormat(o.output)
	if err != nil {
		return fmt.Errorf("--output must be table, json, jsonl, csv or tsv, not %q", o.output)
	}
	_, err = writeToOutput(cmd, format, entities)
	return err
}

type explanationView struct {
	Plans            []string `json:"plans"`
	RowsRead         int      `json:"rows_read"`
	RowsReturned     int      `json:"rows_returned"`
	IndexEntriesRead int      `json:"index_entries_read"`
	Ranges           int      `json:"ranges"`
	Pages            int      `json:"pages"`
	Seconds          float64  `json:"seconds"`
}

// summarize is for --count and --explain, which print no entities.
func (o *queryOptions) summarize(cmd *cobra.Command, table *client.Table) error {
	var output summaryForm
	if err := output.Set(o.output); err != nil {
		return fmt.Errorf("--output with --count or --explain: %w", err)
	}
	var stats client.Stats
	if o.explain {
		o.chosen.Explain = &stats
	}
	started := time.Now()
	found, err := o.tally(cmd, table)
	if err != nil {
		return err
	}
	if !o.explain {
		return printLine(cmd, found)
	}
	took, plan := time.Since(started), strings.Join(stats.Plans, "; ")
	if plan == "" {
		plan = "none, since no keys can match"
	}
	rows := [][]any{
		{"Plan", plan}, {"Rows read", stats.RowsRead}, {"Rows returned", found}, {"Index entries read", stats.IndexEntriesRead},
		{"Ranges asked", stats.Ranges}, {"Pages", stats.Pages}, {"Time", took.Round(100 * time.Microsecond)},
	}
	plans := append([]string{}, stats.Plans...)
	return output.print(cmd, rows, explanationView{plans, stats.RowsRead, found, stats.IndexEntriesRead, stats.Ranges, stats.Pages, took.Seconds()})
}

func (o *queryOptions) tally(cmd *cobra.Command, table *client.Table) (found int, err error) {
	if o.aggregates.given() {
		groups, err := o.aggregates.run(cmd.Context(), table, o.chosen.query())
		return len(groups), err
	}
	if o.count {
		return table.Count(cmd.Context(), o.chosen.query())
	}
	for _, err := range o.chosen.entities(cmd.Context(), table) {
		if err != nil {
			return 0, err
		}
		found++
	}
	return found, nil
}
