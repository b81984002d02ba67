package cli

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/server/internal/advice"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

type rangeView struct {
	ID             uint64        `json:"id"`
	Catalog        bool          `json:"catalog"`
	Start          string        `json:"start"`
	End            string        `json:"end"`
	Generation     uint64        `json:"generation"`
	Leader         string        `json:"leader"`
	SizeBytes      int64         `json:"size_bytes"`
	Load           float64       `json:"load"`
	WantedReplicas uint32        `json:"wanted_replicas"`
	Replicas       []replicaView `json:"replicas"`

	loadUnknown bool
}

type replicaView struct {
	Node    string `json:"node"`
	Address string `json:"address"`
	Zone    string `json:"zone"`
	Voter   bool   `json:"voter"`
	Healthy bool   `json:"healthy"`
}

func (o *clusterOptions) newRangesCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "ranges",
		Short: "List the ranges, with their leaders and replicas",
		Long:  "List the ranges that hold entities, in the order of their keys, with their leaders and replicas.",
		Args:  cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			resp, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			ranges := slices.DeleteFunc(viewRanges(resp), func(r rangeView) bool { return r.Catalog && !all })
			return summaryForm{o.json}.print(cmd, rangeRows(ranges), ranges)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list the catalog, which is range 0")
	return cmd
}

func viewRanges(resp *clusterpb.StatusResponse) []rangeView {
	views := make([]rangeView, len(resp.Ranges))
	for i, r := range resp.Ranges {
		span := keys.SpanOf(r.Range.Span)
		views[i] = rangeView{
			ID: r.Range.Id, Catalog: r.Range.Id == keys.CatalogID, Start: hex.EncodeToString(span.Start), End: hex.EncodeToString(span.End),
			Generation: r.Range.Generation, Leader: r.Leader, SizeBytes: r.Size, Load: r.Load, WantedReplicas: r.Wanted, loadUnknown: r.LoadUnknown,
		}
		for _, member := range r.Range.Members {
			node := resp.Node(member.Node).GetNode()
			views[i].Replicas = append(views[i].Replicas, replicaView{
				Node: member.Node, Address: node.GetAddress(), Zone: node.GetZone(), Voter: member.Voter, Healthy: slices.Contains(r.Healthy, member.Node),
			})
		}
	}
	return views
}

func rangeRows(ranges []rangeView) [][]any {
	rows := [][]any{{"RANGE", "START", "SIZE", "LOAD", "LEADER", "OTHER REPLICAS"}}
	for _, r := range ranges {
		var leader string
		var others []string
		for _, replica := range r.Replicas {
			switch name := cmp.Or(replica.Address, replica.Node); {
			case replica.Node == r.Leader:
				leader = name
			case !replica.Voter:
				others = append(others, name+" (joining)")
			case !replica.Healthy && r.Leader != "":
				others = append(others, name+" (down or behind)")
			default:
				others = append(others, name)
			}
		}
		slices.Sort(others)
		load := perSecond(r.Load)
		if r.loadUnknown {
			load = ""
		}
		rows = append(rows, []any{advice.NameRange(r.ID), human.ShortKey(r.Start), human.Size(r.SizeBytes), load, leader, strings.Join(others, ", ")})
	}
	return rows
}
