package console

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router"
	"trestle/server/internal/auth"
)

// A list of changes has only a summary of each, so that its size doesn't depend on the entities'.
const (
	summaryProperties = 6
	summaryValueRunes = 60
	// A page that has gone frees its place this soon, even if the node isn't told.
	changesWait = 10 * time.Second
)

type changeView struct {
	Kind         string `json:"kind"`
	Time         string `json:"time"`
	PartitionKey string `json:"partitionKey"`
	RowKey       string `json:"rowKey"`
	Credential   string `json:"credential"`
	// Differences has the first few properties that changed, and More counts the rest.
	Differences []difference `json:"differences"`
	More        int          `json:"more"`
}

// difference has values that may be cut, and nil where there is no such property.
type difference struct {
	Name string    `json:"name"`
	Old  *property `json:"old"`
	New  *property `json:"new"`
}

func propertiesOf(e *entity.Entity) []property {
	if e == nil {
		return nil
	}
	return viewEntity(*e).Properties
}

func summarize(changes []router.Change) (views []changeView) {
	for _, c := range changes {
		all := differences(propertiesOf(c.Old), propertiesOf(c.New))
		view := changeView{c.Kind.String(), c.Time.String(), c.PartitionKey, c.RowKey, c.Credential, nil, max(0, len(all)-summaryProperties)}
		for _, d := range all[:len(all)-view.More] {
			view.Differences = append(view.Differences, difference{d.Name, shorten(d.Old), shorten(d.New)})
		}
		views = append(views, view)
	}
	return views
}

func differences(before, after []property) (found []difference) {
	left := make(map[string]*property, len(before))
	for i, p := range before {
		left[p.Name] = &before[i]
	}
	for i, p := range after {
		if old := left[p.Name]; old == nil || *old != p {
			found = append(found, difference{p.Name, old, &after[i]})
		}
		delete(left, p.Name)
	}
	for _, p := range before {
		if old := left[p.Name]; old != nil {
			found = append(found, difference{p.Name, old, nil})
		}
	}
	return found
}

func shorten(p *property) *property {
	if p == nil {
		return nil
	}
	cut := fmt.Sprintf("%.*s", summaryValueRunes, p.Value)
	if len(cut) < len(p.Value) {
		cut += "…"
	}
	return &property{p.Name, p.Type, cut}
}

func (r *request) seesCredentials(table string) bool {
	return r.seen.Grant.May(auth.SeeCredentials, auth.Table(table))
}

type versionsArgs struct {
	entityArgs
	// From is the Next of the page before, if any.
	From string `json:"from"`
}

// listVersions returns a page of the changes to an entity, oldest first.
func (c *console) listVersions(ctx context.Context, r *request, args versionsArgs) (any, error) {
	page, next, err := c.Router.Versions(ctx, r.account, args.Table, router.VersionsQuery{
		Key: router.Key{PartitionKey: args.PartitionKey, RowKey: args.RowKey}, Token: args.From, Credentials: r.seesCredentials(args.Table),
	})
	return map[string]any{"changes": summarize(page.Changes), "next": next}, err
}

type oneChangeArgs struct {
	entityArgs
	Time string `json:"time"`
	Kind string `json:"kind"`
}

// getChange returns all of an entity's properties before and after a change, and the last moment without it.
// Reads as of those times would not do, since they leave out a version that was written after its expiry.
func (c *console) getChange(ctx context.Context, r *request, args oneChangeArgs) (any, error) {
	at, err := parseExact(args.Time)
	if err = cmp.Or(err, entity.CheckKeys(args.PartitionKey, args.RowKey)); err != nil {
		return nil, err
	}
	position := keys.Position(args.PartitionKey, args.RowKey)
	q := router.FeedQuery{Start: router.FromTime, Time: at - 1, Within: &keys.Span{Start: position, End: keys.After(position)}, PageSize: 1}
	for {
		page, err := c.Router.Changes(ctx, r.account, args.Table, q)
		if err != nil {
			return nil, err
		}
		for _, change := range page.Changes {
			// A write and an expiry may have one time.
			if change.Time == at && change.Kind.String() == args.Kind {
				return map[string]any{"old": propertiesOf(change.Old), "new": propertiesOf(change.New), "justBefore": (at - 1).String()}, nil
			}
		}
		if page.Through > at || page.Through >= page.Head {
			return nil, errcode.New(errcode.ResourceNotFound, "The table's history has no such change.")
		}
		q = router.FeedQuery{Cursor: page.Cursor, Within: q.Within, PageSize: 1}
	}
}

type followArgs struct {
	inTable
	Filter string `json:"filter"`
	// Cursor is empty at first, which is now.
	Cursor string `json:"cursor"`
}

// followChanges waits for a table's next changes. It counts them all, but gives only as many of the last as the page shows.
func (c *console) followChanges(ctx context.Context, r *request, args followArgs) (any, error) {
	page, err := c.Router.Changes(ctx, r.account, args.Table, router.FeedQuery{
		Cursor: args.Cursor, Start: router.FromNow, Filter: args.Filter, Wait: changesWait, Credentials: r.seesCredentials(args.Table),
	})
	r.seen.Filter, r.seen.Waited = args.Filter, page.Waited
	count := len(page.Changes)
	return map[string]any{
		"changes": summarize(page.Changes[max(0, count-pageSize):]), "count": count, "cursor": page.Cursor,
		"secondsBehind": (time.Duration(max(0, page.Head-page.Through)) * entity.Tick).Seconds(),
	}, err
}
