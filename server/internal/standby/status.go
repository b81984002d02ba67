package standby

import (
	"time"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
)

// Status is a cluster's part as a primary or a standby, for people.
type Status struct {
	Cluster string `json:"cluster"`
	Role    string `json:"role"`
	// Successor is the standby that has been promoted in a primary's place.
	Successor string `json:"successor,omitempty"`
	// These are a standby's.
	State      string     `json:"state,omitempty"`
	Primary    string     `json:"primary,omitempty"`
	Link       string     `json:"link,omitempty"`
	Synced     *time.Time `json:"synced,omitempty"`
	LagSeconds *float64   `json:"lag_seconds,omitempty"`
	Copied     *int64     `json:"entities_copied,omitempty"`
	Problem    string     `json:"problem,omitempty"`

	Links []LinkStatus `json:"links"`
}

// LinkStatus is what a primary last heard through a link.
type LinkStatus struct {
	ID         string     `json:"id"`
	Created    *time.Time `json:"created"`
	Standby    string     `json:"standby"`
	State      string     `json:"state"`
	Heard      *time.Time `json:"last_heard"`
	Synced     *time.Time `json:"synced"`
	LagSeconds float64    `json:"lag_seconds"`
}

var roleNames = map[clusterpb.Site_Mode]string{
	clusterpb.Site_MODE_UNSPECIFIED: "primary", clusterpb.Site_MODE_DEMOTING: "demoting", clusterpb.Site_MODE_DEMOTED: "demoted",
	clusterpb.Site_MODE_FOLLOWING: "standby", clusterpb.Site_MODE_PROMOTING: "promoting",
}

// MomentOf returns nil for a time that is not set.
func MomentOf(ticks int64) *time.Time {
	if ticks == 0 {
		return nil
	}
	return new(entity.Ticks(ticks).Time())
}

// StatusOf describes a site.
func StatusOf(resp *clusterpb.GetSiteResponse) Status {
	site := resp.Site
	view := Status{Cluster: resp.Cluster, Role: roleNames[site.GetMode()], Successor: Successor(site, resp.Links), Problem: site.GetProblem(), Links: []LinkStatus{}}
	if site.IsStandby() {
		view.State, view.Primary, view.Link = "following", site.Credential.Primary, site.Credential.Link
		view.Synced, view.LagSeconds = MomentOf(site.LastSync()), new(Lag(site, resp.Now).Seconds())
	}
	if site.IsCopying() {
		view.State, view.Copied = copyState(site.LastSync()), new(site.Copy.GetEntities())
	}
	if site.IsStandby() && site.Problem != "" {
		view.State = "held up"
	}
	for _, link := range resp.Links {
		view.Links = append(view.Links, LinkStatus{
			link.Id, MomentOf(link.Created), link.Standby, linkState(link, resp.Now), MomentOf(link.Renewed), MomentOf(link.Synced), LinkLag(link, resp.Now).Seconds(),
		})
	}
	return view
}

func copyState(synced int64) string {
	if synced == 0 {
		return "copying"
	}
	return "copying again"
}

func linkState(link *clusterpb.Link, now int64) string {
	const awayAfter = 30 * time.Second
	switch {
	case link.Successor != "":
		return "promoted"
	case link.Standby == "":
		return "unused"
	case link.Lost:
		return "has to copy again"
	case link.Renewed != 0 && now-link.Renewed > int64(awayAfter/entity.Tick):
		return "away"
	case link.Copying:
		return copyState(link.Synced)
	default:
		return "following"
	}
}
