package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
)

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
