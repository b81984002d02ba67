package console

import (
	"context"
	"slices"
	"strconv"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/proto/keys"
)

const tablesOfOneRange = 200

type rangeView struct {
	ID    uint64 `json:"id"`
	Bytes int64  `json:"bytes"`
	// Load is nil until a leader has measured it, as after a split or an election.
	Load       *float64 `json:"load"`
	Leaderless bool     `json:"leaderless"`
	TooHot     bool     `json:"tooHot"`
	TooLarge   bool     `json:"tooLarge"`
	// Replicas says, for each node that has one, whether it is the leader, a follower, joining, behind, waiting or down.
	Replicas map[string]string `json:"replicas"`
	// Differing is empty unless the replicas differ. It then says what each node holds.
	Differing map[string]copyView `json:"differing"`
}

type copyView struct {
	Checksum string  `json:"checksum"`
	Entities *uint64 `json:"entities"`
}

// placedRange is a range with its place among the keys. The catalog has no bounds.
type placedRange struct {
	rangeView
	Start *boundView `json:"start"`
	End   *boundView `json:"end"`
	// Tables has the first few of those that have keys in it, each as ACCOUNT/NAME.
	Tables     []string `json:"tables"`
	TableCount int      `json:"tableCount"`
}

// boundView is a keys.Bound.
type boundView struct {
	Slot int `json:"slot"`
	// Table is empty for one that has been deleted.
	Table        *string `json:"table"`
	PartitionKey *string `json:"partitionKey"`
	After        bool    `json:"after"`
}

type rangeDetail struct {
	placedRange
	Holders []holderView    `json:"holders"`
	Wanted  uint32          `json:"wanted"`
	Hottest []partitionView `json:"hottest"`
}

type rangeArgs struct {
	ID uint64 `json:"id"`
}

func (c *console) describeRange(ctx context.Context, args rangeArgs) (any, error) {
	s := c.survey(ctx)
	for _, r := range s.Ranges {
		if r.Range.Id != args.ID {
			continue
		}
		detail := rangeDetail{s.placeRange(r, tablesOfOneRange), s.holders(), r.Wanted, s.busiestOf(r)}
		if r.LoadUnknown {
			detail.Hottest = slices.DeleteFunc(slices.Clone(s.hottest), func(p partitionView) bool { return p.Range != args.ID })
		}
		return detail, nil
	}
	return nil, errcode.New(errcode.ResourceNotFound, "This node knows of no range %d. It may have been merged into another.", args.ID)
}

func (s *survey) viewRange(r *clusterpb.RangeStatus) rangeView {
	view := rangeView{
		ID: r.Range.Id, Bytes: r.Size, Leaderless: r.Leaderless(), TooHot: r.HotPartition != nil, TooLarge: r.LargePartition != nil,
		Replicas: make(map[string]string), Differing: make(map[string]copyView),
	}
	if !r.LoadUnknown {
		view.Load = &r.Load
	}
	for _, member := range r.Range.Members {
		view.Replicas[member.Node] = replicaState(r, member, s.Node(member.Node).GetUp())
	}
	for _, held := range r.Differing {
		view.Differing[held.Node] = copyView{strconv.FormatUint(held.Checksum, 16), held.Entities}
	}
	return view
}

func (s *survey) placeRange(r *clusterpb.RangeStatus, mostTables int) placedRange {
	tables := s.layout().byRange[r.Range.Id]
	placed := placedRange{rangeView: s.viewRange(r), TableCount: len(tables)}
	for _, table := range tables[:min(len(tables), mostTables)] {
		placed.Tables = append(placed.Tables, nameOfTable(table))
	}
	if r.Range.Id != keys.CatalogID {
		placed.Start, placed.End = s.viewBound(r.Range.Span.GetStart()), s.viewBound(r.Range.Span.GetEnd())
	}
	return placed
}

func (s *survey) viewBound(key []byte) *boundView {
	bound := keys.ReadBound(key)
	view := &boundView{Slot: bound.Slot, PartitionKey: bound.PartitionKey, After: bound.After}
	if bound.Table != nil {
		view.Table = new(string)
		if table := s.layout().byID[*bound.Table]; table != nil {
			*view.Table = nameOfTable(table)
		}
	}
	return view
}

func nameOfTable(table *clusterpb.Table) string { return table.Account + "/" + table.Name }

// troubleOf is higher the sooner a range needs attention, and 0 if it needs none.
func troubleOf(r *clusterpb.RangeStatus) int {
	leastFirst := []bool{r.HotPartition != nil || r.LargePartition != nil, len(r.Healthy) < len(r.Range.Members), r.UnderReplicated(), r.Differs(), r.Leaderless()}
	for i, applies := range slices.Backward(leastFirst) {
		if applies {
			return i + 1
		}
	}
	return 0
}

func replicaState(r *clusterpb.RangeStatus, member *clusterpb.Member, up bool) string {
	switch {
	case !up:
		return "down"
	case !member.Voter:
		return "joining"
	case r.Leader == "": // Only a leader knows who is behind.
		return "waiting"
	case member.Node == r.Leader:
		return "leader"
	case slices.Contains(r.Healthy, member.Node):
		return "follower"
	default:
		return "behind"
	}
}
