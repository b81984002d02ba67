package cli

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"trestle/client"
	"trestle/server/internal/human"
)

func forGood(purge bool) string {
	if purge {
		return " for good"
	}
	return ""
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func (o *tableOptions) newDeleteCommand() *cobra.Command {
	var options client.DeleteOptions
	cmd := &cobra.Command{
		Use:   "delete TABLE",
		Short: "Delete a table and its entities, after asking",
		Long: `Delete a table and its entities, after asking. The name is free at once.
The servers keep the table for their --keep-deleted, and "trestle table undelete" brings it back.
With --purge nothing is kept. If no table has the name, that purges the deleted ones that had it.`,
		Example: `  trestle table delete Orders
  trestle table delete Orders --purge --yes`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := o.confirmOn(cmd, "Delete the table %s and all its entities%s", human.Safe(args[0]), forGood(options.Purge)); err != nil {
				return err
			}
			kept, err := c.DeleteTableWith(cmd.Context(), args[0], options)
			if options.Purge && errors.Is(err, client.ErrTableNotFound) && countDeleted(cmd, c, args[0]) > 0 {
				return purgeDeleted(cmd, c, args[0], 0)
			} else if err != nil {
				return err
			}
			if notef(cmd, "Deleted the table %s.", args[0]); kept.ID != 0 {
				notef(cmd, `Until %s, "trestle table undelete %s" brings it back.`, formatTime(kept.KeptUntil), args[0])
			} else if options.Purge {
				noteEarlier(cmd, c, args[0])
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&options.Purge, "purge", false, "keep nothing, so that this can't be undone")
	return withYes("delete without asking", cmd)
}

func (o *tableOptions) newTruncateCommand() *cobra.Command {
	var options client.DeleteOptions
	cmd := &cobra.Command{
		Use:   "truncate TABLE",
		Short: "Delete all of a table's entities, after asking",
		Long: `Delete all of a table's entities at one moment, and keep its settings and access policies.
The servers keep the entities as a deleted table, for their --keep-deleted or the table's history, whichever is longer.`,
		Example: "  trestle table truncate Orders",
		Args:    oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := o.confirmOn(cmd, "Delete all the entities of %s%s", human.Safe(args[0]), forGood(options.Purge)); err != nil {
				return err
			}
			kept, err := c.Table(args[0]).TruncateWith(cmd.Context(), options)
			if err != nil {
				return err
			}
			if notef(cmd, "Emptied the table %s.", args[0]); kept.ID != 0 {
				notef(cmd, `Until %s, "trestle table undelete %s --as NEW" brings back what it had.`, formatTime(kept.KeptUntil), args[0])
			} else if options.Purge {
				noteEarlier(cmd, c, args[0])
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&options.Purge, "purge", false, "keep neither the entities nor the table's history, so that this can't be undone")
	return withYes("delete without asking", cmd)
}

// countDeleted is only for advice, so it takes a failure for none.
func countDeleted(cmd *cobra.Command, c *client.Client, name string) (count int) {
	for _, err := range c.ListDeletedTables(cmd.Context(), name) {
		if err == nil {
			count++
		}
	}
	return count
}

// noteEarlier keeps whoever purges a table from thinking that no copy is left.
func noteEarlier(cmd *cobra.Command, c *client.Client, name string) {
	if count := countDeleted(cmd, c, name); count > 0 {
		notef(cmd, `The servers still keep %s of that name, for which there is "trestle table purge %s".`, human.Count(count, "deleted table"), name)
	}
}

type deletedView struct {
	Name      string               `json:"name"`
	ID        uint64               `json:"id"`
	Cause     client.DeletionCause `json:"cause"`
	DeletedAt time.Time            `json:"deleted_at"`
	KeptUntil time.Time            `json:"kept_until"`
}

func (o *tableOptions) newDeletedCommand() *cobra.Command {
	var output summaryForm
	cmd := &cobra.Command{
		Use:   "deleted [TABLE]",
		Short: "List the deleted and truncated tables that can be brought back",
		Example: `  trestle table deleted
  trestle table deleted Orders -o json`,
		Args: cobra.MaximumNArgs(1),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			views, rows := []deletedView{}, [][]any{{"NAME", "ID", "CAUSE", "DELETED", "KEPT UNTIL"}}
			for t, err := range c.ListDeletedTables(cmd.Context(), cmp.Or(args...)) {
				if err != nil {
					return err
				}
				views, rows = append(views, deletedView(t)), append(rows, []any{t.Name, t.ID, t.Cause, formatTime(t.DeletedAt), formatTime(t.KeptUntil)})
			}
			return output.print(cmd, rows, views)
		}),
	}
	output.register(cmd.Flags())
	return cmd
}

// refuseZeroID keeps a script's mistake from standing for the latest table, or for all of them.
func refuseZeroID(cmd *cobra.Command, id uint64) error {
	if id == 0 && cmd.Flags().Changed("id") {
		return errors.New(`--id must be one that "trestle table deleted" lists, not 0`)
	}
	return nil
}

func (o *tableOptions) newUndeleteCommand() *cobra.Command {
	var options client.UndeleteOptions
	cmd := &cobra.Command{
		Use:   "undelete TABLE",
		Short: "Bring back a deleted table, or what a truncated one had",
		Long: `Bring back the last table of a name that was deleted or truncated, with its ETags, indexes and access policies.
This takes a moment, whatever its size. It never replaces a table, so if the name is in use, give another with --as.`,
		Example: `  trestle table undelete Orders
  trestle table undelete Orders --id 1042 --as OrdersBefore`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := refuseZeroID(cmd, options.ID); err != nil {
				return err
			}
			t, err := c.UndeleteTable(cmd.Context(), args[0], options)
			if err == nil {
				notef(cmd, "The table %s has what %s had until %s.", cmp.Or(options.As, t.Name), t.Name, formatTime(t.DeletedAt))
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&options.As, "as", "", "give it this `NAME`")
	cmd.Flags().Uint64Var(&options.ID, "id", 0, "choose the one that \"trestle table deleted\" lists with this `ID` (default the latest)")
	return cmd
}

func (o *tableOptions) newPurgeCommand() *cobra.Command {
	var id uint64
	cmd := &cobra.Command{
		Use:   "purge TABLE",
		Short: "Delete the deleted tables of a name for good, after asking",
		Long: `Delete for good the deleted tables that had a name, and free their space. A table that has the name now keeps its entities,
but its history no longer reaches back before a truncation that is purged.`,
		Example: `  trestle table purge Orders
  trestle table purge Orders --id 1042 --yes`,
		Args: oneArgument("TABLE"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *client.Client) error {
			if err := refuseZeroID(cmd, id); err != nil {
				return err
			}
			which := "every deleted table"
			if id != 0 {
				which = fmt.Sprintf("the deleted table %d,", id)
			}
			if err := o.confirmOn(cmd, "Purge for good %s named %s", which, human.Safe(args[0])); err != nil {
				return err
			}
			return purgeDeleted(cmd, c, args[0], id)
		}),
	}
	cmd.Flags().Uint64Var(&id, "id", 0, "purge only the one that \"trestle table deleted\" lists with this `ID`")
	return withYes("purge without asking", cmd)
}

func purgeDeleted(cmd *cobra.Command, c *client.Client, name string, id uint64) error {
	purged, err := c.PurgeTable(cmd.Context(), name, id)
	if err == nil {
		notef(cmd, "Purged %s named %s.", human.Count(purged, "deleted table"), name)
	}
	return err
}
