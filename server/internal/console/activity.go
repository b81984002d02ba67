package console

import (
	"cmp"
	"context"
	"slices"
	"time"

	"trestle/proto/clusterpb"
	"trestle/server/internal/activity"
)

// A list of several kinds has this many of each, so that none hides another.
const eventsOfEachKind = 25

type chartArgs struct {
	// Node is empty for the whole cluster.
	Node    string `json:"node"`
	Seconds uint32 `json:"seconds"`
}

func (c *console) chart(_ context.Context, args chartArgs) (any, error) {
	return c.Activity.Chart(args.Node, time.Duration(args.Seconds)*time.Second, c.Activity.Now()), nil
}

// eventSearch chooses by each field that is set.
type eventSearch struct {
	Kind  string  `json:"kind"`
	Node  string  `json:"node"`
	Range *uint64 `json:"range"`
}

type eventView struct {
	Time    int64  `json:"time"`
	Kind    string `json:"kind"`
	Node    string `json:"node"`
	Label   string `json:"label"`
	Text    string `json:"text"`
	Witness string `json:"witness"`
}

func (c *console) listEvents(_ context.Context, search eventSearch) (any, error) {
	most := eventsOfEachKind
	if search.Kind != "" {
		most = activity.KeptOfEachKind
	}
	var views []eventView
	for _, e := range c.Activity.Events(most, search.chooses) {
		label := cmp.Or(e.Label, c.Router.Catalog().Node(e.Node).ShortLabel(), e.Node)
		views = append(views, eventView{milliseconds(e.Time), e.Kind, e.Node, label, e.Text, e.Witness})
	}
	return views, nil
}

func (s eventSearch) chooses(e *clusterpb.Event) bool {
	return (s.Kind == "" || e.Kind == s.Kind) && (s.Node == "" || e.Node == s.Node) && (s.Range == nil || slices.Contains(e.Ranges, *s.Range))
}
