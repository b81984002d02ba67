package cli

import (
	"fmt"
	"io"
	"sync/atomic"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"trestle/server/bench"
	"trestle/server/internal/human"
)

// benchReport shows a run's progress, and then its results.
type benchReport struct {
	out   io.Writer
	json  bool
	shown *progress
	line  atomic.Value
}

func newBenchReport(cmd *cobra.Command, asJSON bool) *benchReport {
	r := &benchReport{out: cmd.OutOrStdout(), json: asJSON}
	r.line.Store("")
	r.shown = startProgress(cmd, func() string { return r.line.Load().(string) })
	return r
}

func (r *benchReport) progress(phase string, s bench.Stats) {
	r.line.Store(fmt.Sprintf("%s: %.0f s, %d entities, %.0f/s, p99 %.1f ms, %d failed", phase, s.Seconds, s.Entities, s.EntitiesPerSecond, s.Latency.P99, s.Errors+s.Wrong))
}

// print writes either value as JSON, or the columns that table writes.
func (r *benchReport) print(value any, table func(io.Writer)) error {
	r.shown.stop()
	if r.json {
		return printJSON(r.out, value)
	}
	columns := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	table(columns)
	return columns.Flush()
}

func (r *benchReport) result(protocol string, result bench.Result) error {
	return r.print(struct {
		Protocol string `json:"protocol"`
		bench.Result
	}{protocol, result}, func(w io.Writer) {
		fmt.Fprintf(w, "Workload\t%s over %s, %d clients, %s keys, %.1f s\n", result.Workload, protocol, result.Clients, result.Keys, result.Seconds)
		fmt.Fprintf(w, "Table\t%d entities of %v preloaded, partitions: %d\n", result.Preload, human.Bytes(result.EntitySize), result.Partitions)
		fmt.Fprintf(w, "Throughput\t%.0f operations/s, %.0f entities/s\n", result.OperationsPerSecond, result.EntitiesPerSecond)
		if result.Rate > 0 {
			fmt.Fprintf(w, "Rate\t%v/s asked for, %d operations left unsent\n", result.Rate, result.Unsent)
		}
		l := result.Latency
		fmt.Fprintf(w, "Latency, ms\tmean %.2f, p50 %.2f, p90 %.2f, p99 %.2f, p99.9 %.2f, max %.2f\n", l.Mean, l.P50, l.P90, l.P99, l.P999, l.Max)
		fmt.Fprintf(w, "Longest stall\t%.0f ms\n", result.LongestStall)
		if result.Conflicts > 0 {
			fmt.Fprintf(w, "Conflicts\t%d of %d operations\n", result.Conflicts, result.Operations)
		}
		fmt.Fprintf(w, "Errors\t%s\n", countAndFirst(result.Errors, result.FirstError))
		fmt.Fprintf(w, "Wrong answers\t%s\n", countAndFirst(result.Wrong, result.FirstWrong))
	})
}

func countAndFirst(count int64, first string) string {
	if count == 0 {
		return "0"
	}
	return fmt.Sprintf("%d, the first being %q", count, first)
}

func (r *benchReport) targets(protocol string, targets []bench.Target) error {
	return r.print(map[string]any{"protocol": protocol, "targets": targets}, func(w io.Writer) {
		fmt.Fprintln(w, "Target\tWanted/s\tMeasured/s\tp99 ms\tErrors\tMet")
		for _, t := range targets {
			met := "no"
			if t.Met {
				met = "yes"
			}
			fmt.Fprintf(w, "%s\t%.0f\t%.0f\t%.2f\t%d\t%s\n", t.Name, t.PerSecond, t.Result.OperationsPerSecond, t.Result.Latency.P99, t.Result.Errors, met)
		}
	})
}
