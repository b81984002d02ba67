package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

func (o *accountOptions) newDeleteCommand() *cobra.Command {
	var purge bool
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete an account with all its tables",
		Long: `Delete an account with all its tables, after asking. Its keys stop working at once. A protected table prevents this.
The tables are kept for the servers' --keep-deleted, and "trestle account undelete" brings them back.
With --purge nothing is kept. That also purges an account that is deleted already.
If the command is interrupted, the cluster finishes the deletion by itself.`,
		Args: oneArgument("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			earlier, err := c.GetDeletedAccount(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			account, number, err := c.GetAccount(cmd.Context(), args[0])
			switch {
			case err == nil:
				return o.delete(cmd, c, account, number, purge, earlier)
			case earlier.Deletion == nil || earlier.NameTaken:
				return err
			case purge:
				return o.purge(cmd, c, args[0], earlier)
			default:
				return fmt.Errorf(`the account %s is deleted already, and %s: give --purge to end that`, args[0], describeKept(earlier))
			}
		}),
	}
	cmd.Flags().BoolVar(&purge, "purge", false, "keep none of its tables, so that this can't be undone")
	return withYes("delete without asking", cmd)
}

func (o *accountOptions) delete(cmd *cobra.Command, c *operator.Client, account *clusterpb.Account, number uint32, purge bool, earlier *clusterpb.GetDeletedAccountResponse) error {
	tables := human.Count(number, "table")
	if !account.Deleting {
		if err := confirm(cmd, "Delete the account %s and its %s%s?", account.Name, tables, forGood(purge)); err != nil {
			return fmt.Errorf("this would delete %s; %w", tables, err)
		}
	}
	if err := c.DeleteAccount(cmd.Context(), account, purge); err != nil {
		return err
	}
	kept, err := c.GetDeletedAccount(cmd.Context(), account.Name)
	// A deletion that is only being resumed may have kept some tables before this command began.
	isKept := kept.GetDeletion() != nil && (account.Deleting || kept.Deletion.OrphanedBy != earlier.Deletion.GetOrphanedBy())
	if isKept && purge {
		return o.purge(cmd, c, account.Name, kept)
	}
	result := map[string]any{"name": account.Name, "tables": number}
	if isKept {
		result["kept_until"] = entity.Ticks(kept.Deletion.KeptUntil).Time()
		defer notef(cmd, `Until %s, "trestle account undelete %s" brings it back.`, formatTime(entity.Ticks(kept.Deletion.KeptUntil).Time()), account.Name)
	}
	return cmp.Or(o.printf(cmd, result, "Deleted the account %s and its %s.", account.Name, tables), err)
}

func (o *accountOptions) purge(cmd *cobra.Command, c *operator.Client, name string, kept *clusterpb.GetDeletedAccountResponse) error {
	number := kept.Tables + kept.DeletedTables
	tables := human.Count(number, "table")
	if err := confirm(cmd, "Purge %s of the deleted account %s, for good?", tables, name); err != nil {
		return fmt.Errorf("this would purge %s; %w", tables, err)
	}
	if err := c.PurgeAccount(cmd.Context(), name, kept.Deletion.OrphanedBy); err != nil {
		return err
	}
	return o.printf(cmd, map[string]any{"name": name, "tables": number}, "Purged %s of the deleted account %s.", tables, name)
}

func describeKept(kept *clusterpb.GetDeletedAccountResponse) string {
	return fmt.Sprintf("the cluster keeps %s of it until %s", human.Count(kept.Tables+kept.DeletedTables, "table"), formatTime(entity.Ticks(kept.Deletion.KeptUntil).Time()))
}

func (o *accountOptions) newUndeleteCommand() *cobra.Command {
	var quiet bool
	cmd := &cobra.Command{
		Use:   "undelete NAME",
		Short: "Bring back a deleted account with its tables, and print its connection string",
		Long: `Make the last deleted account of a name again, with its tables and two new keys, and print its connection string.
Its rate limit, service properties, named keys and grants are not kept.
If a newer account has the name, this asks, and then gives that account the tables as deleted ones, for "trestle table undelete".`,
		Args: oneArgument("NAME"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			kept, err := c.GetDeletedAccount(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if kept.Deletion == nil {
				return fmt.Errorf("no table of a deleted account %.80q is kept", args[0])
			}
			if kept.NameTaken {
				return o.handOver(cmd, c, args[0], kept)
			}
			account := &clusterpb.Account{Name: args[0], Keys: [][]byte{newAccountKey(), newAccountKey()}}
			if err := c.UndeleteAccount(cmd.Context(), account, kept.Deletion.OrphanedBy); err != nil {
				return err
			}
			if notef(cmd, "Brought back the account %s and its %s, with new keys.", account.Name, human.Count(kept.Tables, "table")); quiet {
				return nil
			}
			return o.printConnection(cmd, c, account, 0)
		}),
	}
	cmd.Flags().BoolVar(&quiet, "quiet", false, "print no key")
	o.form.register(cmd.Flags())
	return withYes("give the tables to a newer account of the name without asking", cmd)
}

func (o *accountOptions) handOver(cmd *cobra.Command, c *operator.Client, name string, kept *clusterpb.GetDeletedAccountResponse) error {
	number := kept.Tables + kept.DeletedTables
	tables := human.Count(number, "table")
	if err := confirm(cmd, "A newer account is named %s. Let it have %s of the deleted one?", name, tables); err != nil {
		return fmt.Errorf("this would give %s to a newer account of the same name; %w", tables, err)
	}
	if err := c.UndeleteAccount(cmd.Context(), &clusterpb.Account{Name: name}, kept.Deletion.OrphanedBy); err != nil {
		return err
	}
	return o.printf(cmd, map[string]any{"name": name, "tables": number},
		`Gave the account %s %s, which "trestle table deleted" lists and "trestle table undelete" brings back.`, name, human.Count(number, "deleted table"))
}
