// Package advice says what an operator should know of a cluster's status. The command line and the console both show it.
package advice

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server/internal/human"
)

// OnDifference never has a copy deleted: the odd one out may be the only one that is right.
const OnDifference = `Empty no directory: the replica that differs from the rest may be the right one. The manual's "Replicas that differ" has the steps.
`

// Note is some whole lines on one subject.
type Note struct {
	Text string
	// Routine is set if it calls for no attention.
	Routine bool
}

// On returns the notes on a status, the most pressing first.
func On(s *clusterpb.StatusResponse) (notes []Note) {
	var text strings.Builder
	add := func(routine bool) {
		if text.Len() > 0 {
			notes = append(notes, Note{text.String(), routine})
		}
		text.Reset()
	}
	warn := func(subjects ...func(io.Writer, *clusterpb.StatusResponse)) {
		for _, write := range subjects {
			write(&text, s)
			add(false)
		}
	}
	warn(listRangesInNeed, adviseOnDownNodes, adviseOnDifferences, listClocksAhead, listSetAside)
	add(printEncryption(&text, s))
	warn(listUnsplittable)
	printLastBackup(&text, s)
	add(true)
	warn(adviseOnUpgrade)
	return notes
}

func listRangesInNeed(out io.Writer, s *clusterpb.StatusResponse) {
	var leaderless, underReplicated []uint64
	for _, r := range s.Ranges {
		if r.Leaderless() {
			leaderless = append(leaderless, r.Range.Id)
		} else if r.UnderReplicated() {
			underReplicated = append(underReplicated, r.Range.Id)
		}
	}
	if len(leaderless) > 0 {
		fmt.Fprintf(out, "Ranges without a leader: %s\n", NameFirstRanges(leaderless))
	}
	if len(underReplicated) > 0 {
		fmt.Fprintf(out, "Under-replicated ranges: %s\n", NameFirstRanges(underReplicated))
	}
}

// NameFirstRanges keeps a node's loss, which may touch every range, from burying the advice that follows.
func NameFirstRanges(ids []uint64) string {
	const most = 20
	if len(ids) <= most {
		return NameRanges(ids)
	}
	return fmt.Sprintf("%s and %d more", NameRanges(ids[:most]), len(ids)-most)
}

func adviseOnDifferences(out io.Writer, s *clusterpb.StatusResponse) {
	for _, r := range s.Ranges {
		if r.Differs() {
			fmt.Fprintf(out, "The replicas of range %s differ:\n", NameRange(r.Range.Id))
		}
		for _, c := range r.Differing {
			fmt.Fprintf(out, "  node %s: checksum %016x", human.Safe(s.Label(c.Node)), c.Checksum)
			if c.Entities != nil && r.Range.Id != keys.CatalogID {
				fmt.Fprintf(out, ", entities: %d", *c.Entities)
			}
			fmt.Fprintln(out)
		}
	}
	if slices.ContainsFunc(s.Ranges, (*clusterpb.RangeStatus).Differs) {
		fmt.Fprint(out, OnDifference)
	}
}

func listClocksAhead(out io.Writer, s *clusterpb.StatusResponse) {
	for _, r := range s.Ranges {
		if r.ClockAhead > 0 {
			ahead := time.Duration(r.ClockAhead).Truncate(time.Second)
			fmt.Fprintf(out, "The clock of range %s is ahead by %v, and so are the Timestamps that it gives.\n", NameRange(r.Range.Id), ahead)
		}
	}
}

func listSetAside(out io.Writer, s *clusterpb.StatusResponse) {
	for _, n := range byAddress(s) {
		if n.SetAsideBytes > 0 {
			fmt.Fprintf(out, "Node %s has set aside %s of damaged files, as damaged-* in its data directory.\n", n.Node.Id, human.Size(n.SetAsideBytes))
		}
	}
}

func listUnsplittable(out io.Writer, s *clusterpb.StatusResponse) {
	list := func(too string, partitionOf func(*clusterpb.RangeStatus) *clusterpb.Partition) {
		for _, r := range s.Ranges {
			if p := partitionOf(r); p != nil {
				fmt.Fprintf(out, "Too %s to split: PartitionKey %q of %s, in range %d\n", too, p.PartitionKey, human.Safe(p.Account+"/"+p.Table), r.Range.Id)
			}
		}
	}
	list("hot", (*clusterpb.RangeStatus).GetHotPartition)
	list("large", (*clusterpb.RangeStatus).GetLargePartition)
}

func printLastBackup(out io.Writer, s *clusterpb.StatusResponse) {
	if s.LastBackup != 0 {
		taken := entity.Ticks(s.LastBackup).Time()
		age := human.Duration(max(0, time.Since(taken)).Round(time.Second))
		fmt.Fprintf(out, "The last good backup is of %s, %v ago.\n", taken.Format(time.RFC3339), age)
	}
}

func adviseOnUpgrade(out io.Writer, s *clusterpb.StatusResponse) {
	if s.Replicas > 0 && slices.ContainsFunc(s.Nodes, func(n *clusterpb.NodeStatus) bool { return n.Node.Version > s.Version }) {
		fmt.Fprintf(out, "The cluster is at version %d. Once every node has the new release, run \"trestle cluster upgrade\".\n", s.Version)
	}
}

func byAddress(s *clusterpb.StatusResponse) []*clusterpb.NodeStatus {
	return slices.SortedStableFunc(slices.Values(s.Nodes), func(a, b *clusterpb.NodeStatus) int {
		return strings.Compare(a.Node.GetAddress(), b.Node.GetAddress())
	})
}

// NameRange says which is the catalog.
func NameRange(id uint64) string {
	if id == keys.CatalogID {
		return "0 (catalog)"
	}
	return strconv.FormatUint(id, 10)
}

// NameRanges puts commas between them.
func NameRanges(ids []uint64) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = NameRange(id)
	}
	return strings.Join(names, ", ")
}
