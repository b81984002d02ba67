package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"trestle/server/internal/backup"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

func newRestoreCommand() *cobra.Command {
	o, options := new(backupOptions), backup.RestoreOptions{MakeKey: newAccountKey}
	cmd := &cobra.Command{
		Use:   "restore SRC",
		Short: "Restore a backup, or one account or table of it",
		Long: `Restore a backup into a running cluster of any size. Entities keep their Timestamps and ETags.

A restore never overwrites a table, and an account that exists keeps its keys. Clients cannot use a table
until its restore has finished. If the command is interrupted, run it again and it goes on.
SRC is as for "trestle backup". The command finds the cluster, and uses its secret, as "trestle cluster" does.`,
		Example: `  trestle restore ./monday
  trestle restore s3://backups/trestle/monday --identity backup.key
  trestle restore ./monday --account shop --table Orders --as OrdersOfMonday`,
		Args: oneArgument("SRC"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) (err error) {
			if options.Identities, err = o.identities(); err != nil {
				return err
			}
			store, err := backup.OpenStore(args[0], o.s3Endpoint)
			if err != nil {
				return err
			}
			saved, err := backup.Open(cmd.Context(), store)
			if err != nil {
				return err
			}
			cluster, err := c.ForBackups(cmd.Context())
			if err != nil {
				return err
			}
			done, err := withProgress(cmd, "Restoring", func(p *backup.Progress) (backup.Restored, error) {
				return saved.Restore(cmd.Context(), cluster, options, p)
			})
			if err != nil {
				return err
			}
			line := fmt.Sprintf("Restored %s from %s.", contents(done.Accounts, done.Tables, done.Entities), store)
			if done.Expired > 0 {
				line += fmt.Sprintf(" That leaves out %s that had expired.", human.Entities(done.Expired))
			}
			return o.printf(cmd, done, "%s", line)
		}),
	}
	o.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&options.Account, "account", "", "restore only the account `NAME`")
	flags.StringVar(&options.Table, "table", "", "restore only the table `NAME`")
	flags.StringVar(&options.As, "as", "", "give that table a new `NAME`, and no expiry")
	flags.BoolVar(&options.NoExpiry, "no-expiry", false, "restore tables without their expiry, to bring back what has expired since the backup")
	o.registerIdentity(flags)
	flags.BoolVar(&options.NewKeys, "new-keys", false, "give accounts new keys, although the backup has theirs")
	cmd.MarkFlagsMutuallyExclusive("identity", "new-keys")
	return cmd
}
