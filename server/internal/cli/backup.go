package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"trestle/server/internal/backup"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

// backupOptions are what the commands for backups share.
type backupOptions struct {
	clusterOptions
	s3Endpoint   string
	identityFile string
	id           string
	asOf         moment
}

func (o *backupOptions) register(cmd *cobra.Command) {
	o.clusterOptions.register(cmd)
	cmd.PersistentFlags().StringVar(&o.s3Endpoint, "s3-endpoint", "", "`URL` of an S3 server other than Amazon's, in place of AWS_ENDPOINT_URL")
}

// registerChoice is for the commands that read one backup.
func (o *backupOptions) registerChoice(cmd *cobra.Command) {
	cmd.Flags().StringVar(&o.identityFile, "identity", "", "`FILE` from age-keygen that decrypts the backup, or its account keys")
	cmd.Flags().StringVar(&o.id, "id", "", "take the backup with this `ID` in \"trestle backup list\", in place of the latest")
	cmd.Flags().Var(&o.asOf, "as-of", "take the cluster as it was at a `TIME` that --follow has stored: "+momentForms)
	cmd.MarkFlagsMutuallyExclusive("id", "as-of")
}

// choice counts back from this machine's clock, since the cluster in question may be gone.
func (o *backupOptions) choice() (c backup.Choice, err error) {
	if c.ID, c.AsOf = o.id, o.asOf.at; c.AsOf.IsZero() && o.asOf.text != "" {
		c.AsOf = time.Now().Add(-o.asOf.ago).Truncate(time.Second)
	}
	c.Identities, err = o.identities()
	return c, err
}

// takeOptions are the flags of "trestle backup" itself.
type takeOptions struct {
	*backupOptions
	backup.FollowOptions
	keysTo, allTo  []string
	verify, follow bool
}

func newBackupCommand() *cobra.Command {
	o := &takeOptions{backupOptions: new(backupOptions)}
	o.FullEvery, o.Every = backup.DefaultFullEvery, backup.DefaultEvery
	cmd := &cobra.Command{
		Use:   "backup DEST",
		Short: "Back up a running cluster to a directory or to S3",
		Long: `Back up every account, table, setting and entity of a running cluster, all as they were at one moment.
A later backup to the same place stores only what has changed, and so needs the earlier ones: only
"trestle backup prune" should delete them. With --follow, the command keeps storing changes until it is stopped,
and "trestle restore --as-of" can bring back any time.

DEST is a directory, or s3://BUCKET/PREFIX with the usual AWS credentials. It must be new, empty or a place of backups.
Account keys are left out, unless --encrypt-to or --encrypt-keys-to is given. Only --encrypt-to encrypts entities.
The command finds the cluster, and proves who is calling, as "trestle cluster" does.`,
		Example: `  trestle backup ./backups
  trestle backup s3://backups/trestle --follow --encrypt-to "$(age-keygen -y backup.key)"
  trestle backup list ./backups
  trestle backup prune ./backups --older-than 30d`,
		Args: oneArgument("DEST"),
		RunE: o.connected(o.run),
	}
	o.register(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&o.allTo, "encrypt-to", nil, "encrypt all of the backup, with the account keys, to an age public `KEY`; may be repeated")
	flags.StringArrayVar(&o.keysTo, "encrypt-keys-to", nil, "include the account keys, encrypted to an age public `KEY`; may be repeated")
	flags.BoolVar(&o.NoKeys, "no-keys", false, "leave the account keys out, even with --encrypt-to, as a credential of the role backup must")
	flags.BoolVar(&o.Full, "full", false, "store everything, and so begin a new chain")
	flags.Var((*human.Duration)(&o.FullEvery), "full-every", "store everything once the last full backup is this `AGE`")
	flags.BoolVar(&o.Dated, "dated", false, "make a full backup, which needs no other, in a folder of DEST that is named by the time in UTC")
	flags.BoolVar(&o.verify, "verify", false, "read the backup back with all that it needs, and check it")
	flags.BoolVar(&o.follow, "follow", false, "keep storing changes as they happen, until stopped")
	flags.Var((*human.Duration)(&o.Every), "every", "with --follow, take the next backup once the last is this `AGE`")
	cmd.MarkFlagsMutuallyExclusive("encrypt-to", "encrypt-keys-to")
	cmd.MarkFlagsMutuallyExclusive("follow", "dated")
	cmd.MarkFlagsMutuallyExclusive("follow", "full")
	cmd.AddCommand(o.newListBackupsCommand(), o.newVerifyBackupCommand(), o.newPruneBackupsCommand())
	return cmd
}

func parseRecipients(flag string, texts []string) (recipients []age.Recipient, _ error) {
	for _, text := range texts {
		parsed, err := age.ParseRecipients(strings.NewReader(text))
		if err != nil {
			// The library's error could quote a private key that was given by mistake.
			return nil, fmt.Errorf(`--%s takes a public key that starts with age1, as "age-keygen -y FILE" prints it`, flag)
		}
		recipients = append(recipients, parsed...)
	}
	return recipients, nil
}

func (o *takeOptions) parse(cmd *cobra.Command) (err error) {
	switch {
	case cmd.Flags().Changed("every") && !o.follow:
		return errors.New("--every needs --follow")
	case o.Every < time.Second || o.FullEvery < time.Second:
		return errors.New("--every and --full-every must be at least 1s")
	}
	if o.Recipients, err = parseRecipients("encrypt-keys-to", o.keysTo); err == nil {
		o.EncryptTo, err = parseRecipients("encrypt-to", o.allTo)
	}
	return err
}

func (o *takeOptions) run(cmd *cobra.Command, args []string, c *operator.Client) error {
	if err := o.parse(cmd); err != nil {
		return err
	}
	place, err := backup.OpenStore(args[0], o.s3Endpoint)
	if err != nil {
		return err
	}
	cluster, err := c.ForBackups(cmd.Context())
	if err != nil {
		return err
	}
	o.Taken = func(ctx context.Context, taken *backup.Backup) error { return o.finish(ctx, cmd, cluster, taken) }
	if o.follow {
		return interrupted(cmd, backup.Follow(cmd.Context(), cluster, place, o.FollowOptions, onlyNotices(cmd)))
	}
	taken, err := withProgress(cmd, "Backing up", func(p *backup.Progress) (*backup.Backup, error) {
		return backup.Take(cmd.Context(), cluster, place, o.TakeOptions, p)
	})
	if err != nil {
		return err
	}
	return o.Taken(cmd.Context(), taken)
}

// finish verifies, records and reports a backup.
func (o *takeOptions) finish(ctx context.Context, cmd *cobra.Command, cluster *backup.Cluster, taken *backup.Backup) error {
	if o.verify {
		_, err := verifyBackup(ctx, cmd, func(*backup.Progress) (*backup.Backup, error) { return backup.Open(ctx, taken.Location()) })
		if errors.Is(err, backup.ErrDamaged) && taken.Parent != nil {
			return fmt.Errorf("%w; a backup with --full begins a new chain", err)
		} else if err != nil {
			return err
		}
	}
	if err := cluster.RecordBackup(ctx, taken.Moment); err != nil {
		notef(cmd, "Warning: %v", err)
	}
	view := viewBackup(taken)
	line := fmt.Sprintf("Backed up %s to %s.", view, view.Location)
	if view.Parent != "" && view.Changes == 0 {
		line += fmt.Sprintf(" No entity has changed since backup %s.", view.Parent)
	} else if view.Parent != "" {
		line += fmt.Sprintf(" It stores only the %s since backup %s.", human.Count(view.Changes, "change"), view.Parent)
	}
	return o.printf(cmd, view, "%s", line)
}

func onlyNotices(cmd *cobra.Command) *backup.Progress {
	return &backup.Progress{Notice: func(text string) { notef(cmd, "%s", human.Safe(text)) }}
}

func interrupted(cmd *cobra.Command, err error) error {
	if err != nil && cmd.Context().Err() != nil {
		return errors.New(strings.Replace(err.Error(), cmd.Context().Err().Error(), "interrupted", 1))
	}
	return err
}

func withProgress[T any](cmd *cobra.Command, doing string, work func(*backup.Progress) (T, error)) (T, error) {
	counts := new(backup.Progress)
	line := startProgress(cmd, func() string {
		if total := counts.Total.Load(); total > 0 {
			return fmt.Sprintf("%s: %d of %d entities", doing, counts.Entities.Load(), total)
		}
		return fmt.Sprintf("%s: %d entities", doing, counts.Entities.Load())
	})
	defer line.stop()
	counts.Notice = line.notice
	result, err := work(counts)
	return result, interrupted(cmd, err)
}

func (o *backupOptions) identities() ([]age.Identity, error) {
	if o.identityFile == "" {
		return nil, nil
	}
	text, err := readSecret(o.identityFile, "")
	if err != nil {
		return nil, fmt.Errorf("read the identity: %w", err)
	}
	identities, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not an identity as age-keygen writes it, with no passphrase", o.identityFile)
	}
	return identities, nil
}
