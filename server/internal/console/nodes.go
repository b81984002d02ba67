package console

import (
	"cmp"
	"context"
	"slices"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/server/internal/activity"
)

type nodeView struct {
	ID      string `json:"id"`
	Label   string `json:"label"`
	Address string `json:"address"`
	Zone    string `json:"zone"`
	// State is as "trestle cluster status" has it, or "gone" for a node that the cluster no longer has.
	State      string `json:"state"`
	Up         bool   `json:"up"`
	RouterOnly bool   `json:"routerOnly"`
	DiskLow    bool   `json:"diskLow"`
	ClockWrong bool   `json:"clockWrong"`
	SetAside   bool   `json:"setAside"`
	Replicas   uint32 `json:"replicas"`
	Leaders    uint32 `json:"leaders"`
	Bytes      int64  `json:"bytes"`
	// Load is that of the ranges that it leads, and nil while any of those is unknown.
	Load          *float64 `json:"load"`
	DiskBytes     uint64   `json:"diskBytes"`
	DiskFreeBytes uint64   `json:"diskFreeBytes"`
	// These are of its last known run. A node of cluster version 3 tells only when it started.
	Release           string `json:"release"`
	Version           uint32 `json:"version"`
	Started           int64  `json:"started,omitzero"`
	Cores             uint32 `json:"cores"`
	MemoryBudgetBytes uint64 `json:"memoryBudgetBytes"`
	// Uptime is in seconds, and nil unless the node is up. The browser's clock may be wrong, so it can't work that out.
	Uptime *int64 `json:"uptime,omitzero"`
	// Latest has no values unless the node is up.
	Latest activity.Point `json:"latest"`
}

func (c *console) viewNode(s *survey, n *clusterpb.NodeStatus) nodeView {
	process, sample := c.Activity.Latest(n.Node.Id, c.Activity.Now())
	view := nodeView{
		ID: n.Node.Id, Label: n.Node.ShortLabel(), Address: n.Node.Address, Zone: n.Node.Zone, State: n.State(),
		Up: n.Up, RouterOnly: n.RouterOnly || process.GetRouterOnly(), DiskLow: n.DiskLow, ClockWrong: n.ClockWrong, SetAside: n.SetAsideBytes > 0,
		Replicas: n.Replicas, Leaders: n.Leaders, Bytes: n.Size, DiskBytes: n.DiskBytes, DiskFreeBytes: n.DiskFreeBytes,
		Release: process.GetRelease(), Version: n.Node.Version, Cores: process.GetCores(), MemoryBudgetBytes: process.GetMemoryBudgetBytes(),
	}
	if started := process.GetStarted(); started != 0 {
		if view.Started = milliseconds(started); n.Up {
			view.Uptime = new(max(0, c.Activity.Now().UnixMilli()-view.Started) / 1000)
		}
	}
	if n.Up {
		view.Latest = activity.PointOf(sample)
	}
	if s.KnowsLoadOf(n) {
		view.Load = &n.Load
	}
	return view
}

// holderView is a node that can have replicas.
type holderView struct {
	ID    string `json:"id"`
	Label string `json:"label"`
}

func (s *survey) holders() (views []holderView) {
	for _, n := range s.Nodes {
		if !n.RouterOnly {
			views = append(views, holderView{n.Node.Id, n.Node.ShortLabel()})
		}
	}
	slices.SortStableFunc(views, func(a, b holderView) int { return cmp.Compare(a.Label, b.Label) })
	return views
}

type nodeArgs struct {
	ID string `json:"id"`
}

func (c *console) describeNode(ctx context.Context, args nodeArgs) (any, error) {
	s := c.survey(ctx)
	if n := s.Node(args.ID); n != nil {
		return c.viewNode(s, n), nil
	}
	process, _ := c.Activity.Latest(args.ID, c.Activity.Now())
	if process.GetNode() == nil {
		return nil, errcode.New(errcode.ResourceNotFound, "This node knows of no node %.40q.", args.ID)
	}
	view := c.viewNode(s, &clusterpb.NodeStatus{Node: process.Node})
	view.State = "gone"
	return view, nil
}
