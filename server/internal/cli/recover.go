package cli

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/partition"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server"
)

// namedTables is how many tables one line of the report names.
const namedTables = 20

type recoverOptions struct {
	from []string
	to   string
	yes  bool
}

func newRecoverCommand() *cobra.Command {
	o := new(recoverOptions)
	cmd := &cobra.Command{
		Use:   "recover --data DIR [--data DIR ...] --to NEWDIR",
		Short: "Make a new cluster from the survivors of one that has lost a majority",
		Long: `Make a new cluster from the data directories of the survivors of one that has lost a majority for good.
It also saves what it can from directories that are damaged. If the lost nodes can be brought back, do that instead: it loses nothing.

Stop every survivor, and name them all. They are only read. The command says what may be lost, asks,
and then writes a cluster of one node into NEWDIR. It has a new id, so none of the old nodes can join it.`,
		Example: `  trestle recover --data /var/lib/trestle --data /mnt/db2/trestle --to /var/lib/trestle-recovered`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&o.from, "data", nil, "a survivor's data `DIR`; give it once for each (required)")
	flags.StringVar(&o.to, "to", "", "`NEWDIR` for the new node, which must be empty or missing (required)")
	flags.BoolVar(&o.yes, "yes", false, "go ahead without asking")
	return cmd
}

func (o *recoverOptions) run(cmd *cobra.Command) error {
	if len(o.from) == 0 || slices.Contains(o.from, "") || o.to == "" {
		return errors.New("name each survivor's data directory with --data, and a new one with --to")
	}
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	recovery, err := server.PlanRecovery(cmd.Context(), o.from, o.to, logger)
	if err != nil {
		return err
	}
	defer recovery.Close()
	out := cmd.OutOrStdout()
	fmt.Fprintf(out, "From %s of cluster %s, %s can be recovered.\n\n",
		count(len(o.from), "survivor"), shown(recovery.OldCluster), count(len(recovery.Tables), "table"))
	printLosses(out, recovery)
	if !o.yes {
		if err := confirm(cmd, "Write the new cluster to "+shown(o.to)+"?"); err != nil {
			return err
		}
	}
	node, cluster, err := recovery.Run(cmd.Context())
	if err != nil {
		return fmt.Errorf("no cluster was made, and the survivors are as they were: %w", err)
	}
	_, err = fmt.Fprintf(out, `Made cluster %s, of the one node %s, in %s. It has one copy of the data. Next:
  1. Run "trestle serve" on that directory. Accounts and their keys are as before.
  2. Start more nodes on empty directories, with --join naming it. Keep the old nodes stopped.
  3. Run "trestle cluster replicas 3".
`, cluster, node, shown(o.to))
	return err
}

func printLosses(out io.Writer, plan *server.Recovery) {
	var whole int
	var doubtful, damaged, lost []string
	for _, part := range plan.Parts {
		switch {
		case part.Whole:
			whole++
		case part.Lost():
			lost = append(lost, fmt.Sprintf("%s, with partitions of: %s", describeKeys(part.Span), nameTables(tablesIn(plan.Tables, part.Span))))
		case part.Damaged:
			damaged = append(damaged, fmt.Sprintf("range %d, %s, with partitions of: %s", part.RangeID, describeKeys(part.Span), nameTables(tablesIn(plan.Tables, part.Span))))
		default:
			doubtful = append(doubtful, fmt.Sprintf("range %d, %s: %s", part.RangeID, describeKeys(part.Span), describeDoubt(part)))
		}
	}
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(out, "%s:\n  %s\n\n", heading, strings.Join(lines, "\n  "))
		}
	}
	var faults []string
	for _, problem := range plan.Damage {
		faults = append(faults, shown(problem))
	}
	section("These files are damaged. All that can be read of them is used, but a damaged replica counts for no majority", faults)
	if plan.CatalogWhole && whole == len(plan.Parts) {
		fmt.Fprint(out, "No acknowledged write is lost: the survivors include a majority of every range, and of the catalog.\n\n")
	} else if whole > 0 {
		fmt.Fprintf(out, "No acknowledged write is lost from %s, of which the survivors include a majority.\n\n", count(whole, "range"))
	}
	section("The survivors are a minority of these ranges. Writes that were never acknowledged may appear", doubtful)
	section("Only damaged copies are left of these ranges. Entities may be LOST or out of date, and deleted ones may be back", damaged)
	section("No survivor holds these keys, so their entities are LOST", lost)
	if plan.CatalogDamaged && !plan.CatalogWhole {
		fmt.Fprint(out, "Only a damaged copy is left of the catalog. Accounts, tables, keys and access policies may be missing or out of date.\n\n")
	} else if !plan.CatalogWhole {
		fmt.Fprint(out, "The survivors are a minority of the catalog. The latest changes to tables, keys and access policies may be missing.\n\n")
	}
	if len(plan.Deleted) > 0 {
		section("These tables were being deleted, and are left out", []string{nameTables(plan.Deleted)})
	}
	if len(plan.Unknown) > 0 {
		section("The catalog doesn't know the tables with these ids, so their entities are LOST", []string{strings.Trim(fmt.Sprint(plan.Unknown), "[]")})
	}
}

func describeDoubt(part partition.Part) string {
	after := func(ticks entity.Ticks) string {
		if ticks == 0 {
			return "any writes"
		}
		return "writes after " + ticks.Time().UTC().Format(time.RFC3339Nano)
	}
	if part.Applied == part.Last {
		return after(part.Last) + " may be missing"
	}
	return fmt.Sprintf("%s may be missing (%s, if its leader was cut off)", after(part.Last), after(part.Applied))
}

// describeKeys measures a span in slots, over which tables spread their partitions evenly.
func describeKeys(span keys.Span) string {
	slots := 0
	for _, slot := range keys.EvenSpans(keys.MaxEvenSpans) {
		if span.Contains(slot.Start) {
			slots++
		}
	}
	share := fmt.Sprintf("about %.1f%%", 100*float64(slots)/keys.MaxEvenSpans)
	if slots == 0 {
		share = "under 0.4%"
	}
	return fmt.Sprintf("keys %s to %s (%s of all)", shortKey(hex.EncodeToString(span.Start)), shortKey(hex.EncodeToString(span.End)), share)
}

func tablesIn(tables []*clusterpb.Table, span keys.Span) []*clusterpb.Table {
	return slices.DeleteFunc(slices.Clone(tables), func(t *clusterpb.Table) bool {
		return len(keys.TableOf(t.Layout).KeySpans(keys.Spans{keys.AllPositions()}).Within(span)) == 0
	})
}

func nameTables(tables []*clusterpb.Table) string {
	if len(tables) == 0 {
		return "no known table"
	}
	var names []string
	for _, t := range tables[:min(len(tables), namedTables)] {
		names = append(names, shown(t.Account+"/"+t.Name))
	}
	if more := len(tables) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
