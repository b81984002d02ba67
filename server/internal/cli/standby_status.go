package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
	"trestle/server/internal/standby"
)

type siteView struct {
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

	Links []linkView `json:"links"`
}

type linkView struct {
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

func momentOf(ticks int64) *time.Time {
	if ticks == 0 {
		return nil
	}
	return new(entity.Ticks(ticks).Time())
}

func viewSite(resp *clusterpb.GetSiteResponse) siteView {
	site := resp.Site
	view := siteView{Cluster: resp.Cluster, Role: roleNames[site.GetMode()], Successor: standby.Successor(site, resp.Links), Problem: site.GetProblem(), Links: []linkView{}}
	if site.IsStandby() {
		view.State, view.Primary, view.Link = "following", site.Credential.Primary, site.Credential.Link
		view.Synced, view.LagSeconds = momentOf(site.LastSync()), new(standby.Lag(site, resp.Now).Seconds())
	}
	if site.IsCopying() {
		view.State, view.Copied = copyState(site.LastSync()), new(site.Copy.GetEntities())
	} else if site.IsStandby() && site.Problem != "" {
		view.State = "held up"
	}
	for _, link := range resp.Links {
		view.Links = append(view.Links, linkView{
			link.Id, momentOf(link.Created), link.Standby, linkState(link, resp.Now), momentOf(link.Renewed), momentOf(link.Synced), standby.LinkLag(link, resp.Now).Seconds(),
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

func (o *clusterOptions) newStandbyStatusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "On either: show how far a standby is behind, or a primary's links",
		Args:  cobra.NoArgs,
		RunE: o.connected(func(cmd *cobra.Command, _ []string, c *operator.Client) error {
			resp, err := c.Site(cmd.Context(), false)
			if err != nil {
				return err
			}
			view := viewSite(resp)
			if o.json {
				return printJSON(cmd.OutOrStdout(), view)
			}
			if err := printTable(cmd.OutOrStdout(), siteRows(view, resp.Site)); err != nil || len(view.Links) == 0 {
				return err
			}
			rows := [][]any{{}, {"LINK", "CREATED", "STANDBY", "STATE", "LAST HEARD", "SYNCED THEN"}}
			for _, link := range view.Links {
				rows = append(rows, []any{link.ID, toSecond(link.Created), link.Standby, link.State, toSecond(link.Heard), toSecond(link.Synced)})
			}
			return printTable(cmd.OutOrStdout(), rows)
		}),
	}
}

func siteRows(view siteView, site *clusterpb.Site) [][]any {
	rows := [][]any{{"Cluster:", view.Cluster}, {"Role:", view.Role}}
	if site.IsStandby() {
		state := view.State
		if view.Copied != nil {
			state += fmt.Sprintf(" (%s so far)", human.Entities(*view.Copied))
		} else if site.Demotion != 0 && site.Problem == "" {
			state += " (the primary is demoted, and all its writes are here)"
		}
		rows = append(rows, []any{"Primary:", fmt.Sprintf("%s, through link %s", view.Primary, view.Link)}, []any{"State:", state})
	}
	if view.Successor != "" {
		rows = append(rows, []any{"Successor:", view.Successor})
	}
	if view.Synced != nil {
		rows = append(rows, []any{"Synced:", entity.Ticks(site.Synced)}, []any{"Lag:", time.Duration(*view.LagSeconds * float64(time.Second)).Round(time.Millisecond)})
	}
	if view.Problem != "" {
		rows = append(rows, []any{"Problem:", view.Problem})
	}
	if !site.IsStandby() && len(view.Links) == 0 {
		rows = append(rows, []any{"Links:", "none"})
	}
	return rows
}

func toSecond(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Format(time.RFC3339)
}
