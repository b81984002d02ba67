package survivors

import (
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"trestle/partition/recovery"
	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server/internal/human"
)

// namedTables is how many tables one line of the report names.
const namedTables = 20

// Report says what can be recovered, and what may be lost.
func (r *Recovery) Report(out io.Writer) {
	fmt.Fprintf(out, "From %s of cluster %s, %s can be recovered.\n\n", human.Count(len(r.from), "survivor"), human.Safe(r.oldCluster), human.Count(len(r.Tables), "table"))
	var whole int
	var doubtful, damaged, lost []string
	for _, part := range r.Parts {
		switch {
		case part.Whole:
			whole++
		case part.Lost():
			lost = append(lost, fmt.Sprintf("%s, with partitions of: %s", describeKeys(part.Span), nameTables(tablesIn(r.Tables, part.Span))))
		case part.Damaged:
			damaged = append(damaged, fmt.Sprintf("range %d, %s, with partitions of: %s", part.RangeID, describeKeys(part.Span), nameTables(tablesIn(r.Tables, part.Span))))
		default:
			doubtful = append(doubtful, fmt.Sprintf("range %d, %s: %s", part.RangeID, describeKeys(part.Span), describeDoubt(part)))
		}
	}
	section := func(heading string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(out, "%s:\n  %s\n\n", heading, strings.Join(lines, "\n  "))
		}
	}
	safe := func(texts []string) (lines []string) {
		for _, text := range texts {
			lines = append(lines, human.Safe(text))
		}
		return lines
	}
	section("These stores had been set aside, and may be old. They are used only for what the survivors lack, unless they are named with --data", safe(r.setAside))
	section("These stores had been set aside, and are too damaged to be used", safe(r.unreadable))
	section("These files are damaged. All that can be read of them is used, but a damaged replica counts for no majority", safe(r.damage))
	if r.CatalogWhole && whole == len(r.Parts) {
		fmt.Fprint(out, "No acknowledged write is lost: the survivors include a majority of every range, and of the catalog.\n\n")
	} else if whole > 0 {
		fmt.Fprintf(out, "No acknowledged write is lost from %s, of which the survivors include a majority.\n\n", human.Count(whole, "range"))
	}
	section("The survivors are a minority of these ranges. Writes that were never acknowledged may appear", doubtful)
	section("Only damaged copies are left of these ranges. Entities may be LOST or out of date, and deleted ones may be back", damaged)
	section("No survivor holds these keys, so their entities are LOST", lost)
	if r.CatalogDamaged && !r.CatalogWhole {
		fmt.Fprint(out, "Only a damaged copy is left of the catalog. Accounts, tables, keys and access policies may be missing or out of date.\n\n")
	} else if !r.CatalogWhole {
		fmt.Fprint(out, "The survivors are a minority of the catalog. The latest changes to tables, keys and access policies may be missing.\n\n")
	}
	if len(r.Undeletable) > 0 {
		section("These deleted tables are kept, and can still be undeleted", []string{nameTables(r.Undeletable)})
	}
	if len(r.Deleted) > 0 {
		section("These tables were being deleted, and are left out", []string{nameTables(r.Deleted)})
	}
	if len(r.Unknown) > 0 {
		section("The catalog doesn't know the tables with these ids, so their entities are LOST", []string{strings.Trim(fmt.Sprint(r.Unknown), "[]")})
	}
}

func describeDoubt(part recovery.Part) string {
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
	return fmt.Sprintf("keys %s to %s (%s of all)", human.ShortKey(hex.EncodeToString(span.Start)), human.ShortKey(hex.EncodeToString(span.End)), share)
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
		names = append(names, human.Safe(t.Account+"/"+t.Name))
	}
	if more := len(tables) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
