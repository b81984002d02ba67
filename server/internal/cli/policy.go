package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
)

// policyOptions has the commands of "trestle policy".
type policyOptions struct {
	clientFlags
	output                     summaryForm
	permissions, start, expiry string
}

type policyView struct {
	ID          string    `json:"id"`
	Permissions string    `json:"permissions,omitzero"`
	Start       time.Time `json:"start,omitzero"`
	Expiry      time.Time `json:"expiry,omitzero"`
}

func newPolicyCommand() *cobra.Command {
	o := new(policyOptions)
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "List, set and delete a table's stored access policies",
		Long: `A stored access policy gives its permissions and times to each SAS that names it, so that those can be
changed or revoked later. A table may have 5.`,
		Example: `  trestle policy set Orders partner --permissions r --expiry 720h
  trestle sas table Orders --policy partner
  trestle policy delete Orders partner`,
	}
	o.register(cmd.PersistentFlags())
	return group(cmd, o.newListCommand(), o.newSetCommand(), o.newDeleteCommand())
}

func (o *policyOptions) newListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list TABLE",
		Short:   "List a table's policies",
		Example: "  trestle policy list Orders",
		Args:    oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			policies, err := c.Table(args[0]).AccessPolicies(cmd.Context())
			if err != nil {
				return err
			}
			views := make([]policyView, len(policies))
			for i, policy := range policies {
				views[i] = policyView(policy)
			}
			return o.output.print(cmd, policyRows(policies...), views)
		}),
	}
	cmd.Flags().BoolVar(&o.output.json, "json", false, "print the policies as JSON")
	return cmd
}

func policyRows(policies ...client.AccessPolicy) [][]any {
	shown := func(at time.Time) string {
		if at.IsZero() {
			return ""
		}
		return at.Format(time.RFC3339)
	}
	rows := [][]any{{"ID", "PERMISSIONS", "START", "EXPIRY"}}
	for _, p := range policies {
		rows = append(rows, []any{p.ID, p.Permissions, shown(p.Start), shown(p.Expiry)})
	}
	return rows
}

func (o *policyOptions) newSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set TABLE ID",
		Short: "Add a policy, or replace the whole of one",
		Long: `Add a policy, or replace the whole of the one with that ID, which has up to 64 characters.
A SAS needs permissions and an expiry, each from either the policy or itself, but not from both.`,
		Example: `  trestle policy set Orders partner --permissions r --expiry 2030-01-01
  trestle policy set Orders uploads --permissions a`,
		Args: arguments("TABLE", "ID"),
		RunE: o.connected(o.set),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.permissions, "permissions", "", "`LETTERS` from r (read), a (add), u (update) and d (delete)")
	flags.StringVar(&o.start, "start", "", "`TIME` from which it is valid, as for --expiry")
	flags.StringVar(&o.expiry, "expiry", "", "`TIME` at which it ends: a date, a time such as 2030-01-01T00:00:00Z, or a duration from now")
	flags.BoolVar(&o.output.json, "json", false, "print the policy as JSON")
	return cmd
}

func (o *policyOptions) set(cmd *cobra.Command, args []string, c *client.Client) (err error) {
	for _, name := range []string{"permissions", "start", "expiry"} {
		if isGivenEmpty(cmd, name) {
			return fmt.Errorf("--%s is empty, which would leave it to each SAS: leave it out if that is meant", name)
		}
	}
	policy := client.AccessPolicy{ID: args[1], Permissions: o.permissions}
	if policy.Start, err = parseMoment("--start", o.start); err != nil {
		return err
	}
	if policy.Expiry, err = parseMoment("--expiry", o.expiry); err != nil {
		return err
	}
	// A SAS has whole seconds too.
	policy.Start, policy.Expiry = policy.Start.UTC().Truncate(time.Second), policy.Expiry.UTC().Truncate(time.Second)
	if err := c.Table(args[0]).SetAccessPolicy(cmd.Context(), policy); err != nil {
		return err
	}
	if policy.Permissions == "" {
		notef(cmd, "The policy has no permissions, so a SAS that names it needs --permissions of its own.")
	}
	if policy.Expiry.IsZero() {
		notef(cmd, "The policy has no expiry, so a SAS that names it needs an --expiry of its own.")
	}
	return o.output.print(cmd, policyRows(policy), policyView(policy))
}

func (o *policyOptions) newDeleteCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete TABLE ID",
		Short: "Delete a policy, and so end each SAS that names it",
		Long: `Delete a policy, and so end each SAS that names it: on other nodes as soon as they hear of it, and within
30 seconds on one that is cut off. Setting a policy with that ID again makes those work again.`,
		Example: "  trestle policy delete Orders partner",
		Args:    arguments("TABLE", "ID"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := c.Table(args[0]).DeleteAccessPolicy(cmd.Context(), args[1]); err != nil {
				return err
			}
			notef(cmd, "Deleted the policy %s.", human.Safe(args[1]))
			return nil
		}),
	}
}
