package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"trestle/server/internal/backup"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

type restoreView struct {
	backup.Restored
	Location string    `json:"location"`
	ID       string    `json:"id"`
	Moment   time.Time `json:"moment,omitzero"`
	AsOf     time.Time `json:"as_of,omitzero"`
}

func newRestoreCommand() *cobra.Command {
	o, options := new(backupOptions), backup.RestoreOptions{MakeKey: newAccountKey}
	cmd := &cobra.Command{
		Use:   "restore SRC",
		Short: "Restore a backup, or one account or table of it",
		Long: `Restore a backup into a running cluster of any size. Entities keep their Timestamps and ETags.
From a place with several, it takes the latest, with all the changes that "trestle backup --follow" has stored since.

A restore never overwrites a table, and an account that exists keeps its keys and grants. Clients cannot use
a table until its restore has finished. If the command is interrupted, run it again and it goes on.
SRC is as for "trestle backup". The command finds the cluster, and proves who is calling, as "trestle cluster" does.`,
		Example: `  trestle restore ./monday
  trestle restore s3://backups/trestle --identity backup.key --as-of 2030-01-31T14:03:00Z
  trestle restore ./monday --account shop --table Orders --as OrdersOfMonday`,
		Args: oneArgument("SRC"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) error {
			return o.restore(cmd, args[0], c, options)
		}),
	}
	o.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.Account, "account", "", "restore only the account `NAME`, and no audit trail")
	flags.StringVar(&options.Table, "table", "", "restore only the table `NAME`, and no audit trail")
	flags.StringVar(&options.As, "as", "", "give that table a new `NAME`, and no expiry")
	flags.BoolVar(&options.NoExpiry, "no-expiry", false, "restore tables without their expiry, to bring back what has expired since the backup")
	o.registerChoice(cmd)
	flags.BoolVar(&options.NewKeys, "new-keys", false, "give accounts new keys, although the backup has theirs")
	return cmd
}

func (o *backupOptions) restore(cmd *cobra.Command, src string, c *operator.Client, options backup.RestoreOptions) error {
	ctx := cmd.Context()
	choice, err := o.choice()
	if err != nil {
		return err
	}
	store, err := backup.OpenStore(src, o.s3Endpoint)
	if err != nil {
		return err
	}
	cluster, err := c.ForBackups(ctx)
	if err != nil {
		return err
	}
	if choice.Begun, err = cluster.Begun(ctx, options.Selection, choice.AsOf.IsZero()); err != nil {
		return err
	}
	saved, err := backup.Find(ctx, store, choice, onlyNotices(cmd))
	if err != nil {
		return interrupted(cmd, err)
	}
	done, err := withProgress(cmd, "Restoring", func(p *backup.Progress) (backup.Restored, error) { return saved.Restore(ctx, cluster, options, p) })
	if err != nil {
		return err
	}
	from := "backup " + strings.TrimSuffix(nameOf(saved), ",")
	line := fmt.Sprintf("Restored %s from %s.", contents(done.Accounts, done.Tables, done.Entities), from)
	if done.Tables == 0 && done.AlreadyRestored > 0 {
		line = fmt.Sprintf("No table was changed: %s had already been restored from %s.", human.Count(done.AlreadyRestored, "table"), from)
	}
	if done.Expired > 0 {
		line += fmt.Sprintf(" That leaves out %s that had expired.", human.Entities(done.Expired))
	}
	return o.printf(cmd, restoreView{done, saved.Location().String(), saved.ID, saved.Moment, saved.AsOf()}, "%s", line)
}
