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
			view := standby.StatusOf(resp)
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

func siteRows(view standby.Status, site *clusterpb.Site) [][]any {
	rows := [][]any{{"Cluster:", view.Cluster}, {"Role:", view.Role}}
	if site.IsStandby() {
		state := view.State
		if view.Copied != nil {
			state += fmt.Sprintf(" (%s copied so far)", human.Entities(*view.Copied))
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
