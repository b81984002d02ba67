package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/keys"
	"trestle/server/internal/advice"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

// The JSON names of this command and its siblings are documented, and scripts rely on them. No list is ever null.

type statusView struct {
	Cluster               string           `json:"cluster"`
	Health                string           `json:"health"`
	Problems              []string         `json:"problems"`
	Version               uint32           `json:"version"`
	Replicas              uint32           `json:"replicas"`
	Ranges                int              `json:"ranges"`
	SizeBytes             int64            `json:"size_bytes"`
	Nodes                 []nodeView       `json:"nodes"`
	LeaderlessRanges      []uint64         `json:"leaderless_ranges"`
	UnderReplicatedRanges []uint64         `json:"under_replicated_ranges"`
	DifferingRanges       []differenceView `json:"differing_ranges"`
	RangesAhead           []aheadView      `json:"ranges_ahead"`
	HotPartitions         []partitionView  `json:"hot_partitions"`
	LargePartitions       []partitionView  `json:"large_partitions"`
	// LastBackup is null until one has been recorded.
	LastBackup *time.Time `json:"last_backup"`

	status *clusterpb.StatusResponse
}

type nodeView struct {
	ID            string  `json:"id"`
	Name          string  `json:"name"`
	Address       string  `json:"address"`
	Version       uint32  `json:"version"`
	Zone          string  `json:"zone"`
	State         string  `json:"state"`
	Up            bool    `json:"up"`
	Draining      bool    `json:"draining"`
	DiskLow       bool    `json:"disk_low"`
	ClockWrong    bool    `json:"clock_wrong"`
	Replicas      uint32  `json:"replicas"`
	Leaders       uint32  `json:"leaders"`
	SizeBytes     int64   `json:"size_bytes"`
	Load          float64 `json:"load"`
	DiskBytes     uint64  `json:"disk_bytes"`
	DiskFreeBytes uint64  `json:"disk_free_bytes"`
	SetAsideBytes uint64  `json:"set_aside_bytes"`
	// Encryption is null without a key file.
	Encryption *encryptionView `json:"encryption"`

	status *clusterpb.NodeStatus
}

type differenceView struct {
	Range    uint64     `json:"range"`
	Replicas []copyView `json:"replicas"`
}

type copyView struct {
	Node     string `json:"node"`
	Checksum string `json:"checksum"`
	// Entities is null until a scrub has counted them.
	Entities *uint64 `json:"entities"`
}

type aheadView struct {
	Range   uint64 `json:"range"`
	Seconds int64  `json:"seconds"`
}

type partitionView struct {
	Range        uint64 `json:"range"`
	Account      string `json:"account"`
	Table        string `json:"table"`
	PartitionKey string `json:"partition_key"`
}

func (o *clusterOptions) newStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the cluster's health and its nodes",
		Long: `Show the cluster's health, its nodes, and the ranges and partitions that need attention.
It works without a quorum, and exits with 0 whenever a node answers.`,
		Args: cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			resp, err := c.Status(cmd.Context())
			if err != nil {
				return err
			}
			if o.json {
				return printJSON(cmd.OutOrStdout(), viewStatus(resp))
			}
			return viewStatus(resp).print(cmd.OutOrStdout())
		}),
	}
}

func viewStatus(resp *clusterpb.StatusResponse) *statusView {
	v := &statusView{
		Cluster: resp.Cluster, Version: resp.Version, Replicas: resp.Replicas, Nodes: []nodeView{},
		LeaderlessRanges: []uint64{}, UnderReplicatedRanges: []uint64{}, HotPartitions: []partitionView{}, LargePartitions: []partitionView{},
		DifferingRanges: []differenceView{}, RangesAhead: []aheadView{}, status: resp,
	}
	for _, n := range resp.Nodes {
		v.Nodes = append(v.Nodes, viewNode(n))
	}
	slices.SortStableFunc(v.Nodes, func(a, b nodeView) int { return strings.Compare(a.Address, b.Address) })
	for _, r := range resp.Ranges {
		id := r.Range.Id
		if id != keys.CatalogID {
			v.Ranges++
			v.SizeBytes += r.Size
		}
		if r.Leaderless() {
			v.LeaderlessRanges = append(v.LeaderlessRanges, id)
		} else if r.UnderReplicated() {
			v.UnderReplicatedRanges = append(v.UnderReplicatedRanges, id)
		}
		if r.Differs() {
			v.DifferingRanges = append(v.DifferingRanges, viewDifference(r))
		}
		if r.ClockAhead > 0 {
			v.RangesAhead = append(v.RangesAhead, aheadView{id, int64(time.Duration(r.ClockAhead).Seconds())})
		}
		if p := r.HotPartition; p != nil {
			v.HotPartitions = append(v.HotPartitions, partitionView{id, p.Account, p.Table, p.PartitionKey})
		}
		if p := r.LargePartition; p != nil {
			v.LargePartitions = append(v.LargePartitions, partitionView{id, p.Account, p.Table, p.PartitionKey})
		}
	}
	if resp.LastBackup != 0 {
		v.LastBackup = new(entity.Ticks(resp.LastBackup).Time())
	}
	v.Health, v.Problems = resp.Health()
	return v
}

func viewDifference(r *clusterpb.RangeStatus) differenceView {
	view := differenceView{Range: r.Range.Id}
	for _, c := range r.Differing {
		view.Replicas = append(view.Replicas, copyView{c.Node, fmt.Sprintf("%016x", c.Checksum), c.Entities})
	}
	return view
}

func viewNode(n *clusterpb.NodeStatus) nodeView {
	return nodeView{
		ID: n.Node.Id, Name: n.Node.Name, Address: n.Node.Address, Version: n.Node.Version, Zone: n.Node.Zone, State: n.State(),
		Up: n.Up, Draining: n.Node.Draining, DiskLow: n.DiskLow, ClockWrong: n.ClockWrong,
		Replicas: n.Replicas, Leaders: n.Leaders, SizeBytes: n.Size, Load: n.Load, DiskBytes: n.DiskBytes, DiskFreeBytes: n.DiskFreeBytes,
		SetAsideBytes: n.SetAsideBytes, Encryption: viewEncryption(n.Encryption), status: n,
	}
}

func (v *statusView) print(out io.Writer) error {
	summary := strings.Join(v.Problems, ", ")
	if summary == "" {
		summary = fmt.Sprintf("%s, %s, %s of each, %s of data",
			human.Count(len(v.Nodes), "node"), human.Count(v.Ranges, "range"), human.Count(v.Replicas, "replica"), human.Size(v.SizeBytes))
	}
	fmt.Fprintf(out, "Cluster %s is %s: %s.\n\n", human.Safe(v.Cluster), v.Health, summary)

	rows := [][]any{{"NODE", "NAME", "ADDRESS", "ZONE", "STATE", "REPLICAS", "LEADS", "SIZE", "LOAD", "DISK FREE"}}
	for _, n := range v.Nodes {
		var load, free string
		if v.status.KnowsLoadOf(n.status) {
			load = perSecond(n.Load)
		}
		if n.DiskBytes > 0 {
			free = human.Size(n.DiskFreeBytes)
		}
		rows = append(rows, []any{n.ID, n.Name, n.Address, n.Zone, n.describe(), n.Replicas, n.Leaders, human.Size(n.SizeBytes), load, free})
	}
	if err := printTable(out, rows); err != nil {
		return err
	}

	var notes strings.Builder
	for _, note := range advice.On(v.status) {
		notes.WriteString(note.Text)
	}
	if notes.Len() == 0 {
		return nil
	}
	_, err := fmt.Fprint(out, "\n", notes.String())
	return err
}

func (n nodeView) describe() string {
	words := []string{n.State}
	for _, also := range []struct {
		applies bool
		word    string
	}{
		{n.State == "drained" && !n.Up, "down"},
		{n.Draining && n.State != "draining" && n.State != "drained", "draining"},
		{n.DiskLow, "disk low"},
		{n.ClockWrong, "wrong clock"},
	} {
		if also.applies {
			words = append(words, also.word)
		}
	}
	return strings.Join(words, ", ")
}
