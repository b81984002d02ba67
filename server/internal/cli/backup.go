package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/server/internal/backup"
	"trestle/server/internal/operator"
)

// backupOptions are what the commands for backups share.
type backupOptions struct {
	clusterOptions
	s3Endpoint   string
	identityFile string
}

func (o *backupOptions) register(cmd *cobra.Command) {
	o.clusterOptions.register(cmd)
	cmd.PersistentFlags().StringVar(&o.s3Endpoint, "s3-endpoint", "", "`URL` of an S3 server other than Amazon's, in place of AWS_ENDPOINT_URL")
}

func (o *backupOptions) registerIdentity(flags *pflag.FlagSet) {
	flags.StringVar(&o.identityFile, "identity", "", "`FILE` from age-keygen that decrypts the backup's account keys")
}

func newBackupCommand() *cobra.Command {
	o := new(backupOptions)
	var recipients []string
	var dated, verify bool
	cmd := &cobra.Command{
		Use:   "backup DEST",
		Short: "Back up a running cluster to a directory or to S3",
		Long: `Back up every account, table, setting and entity of a running cluster. Each partition is saved as it was at one moment.

DEST is an empty or new directory, or s3://BUCKET/PREFIX with credentials in AWS_ACCESS_KEY_ID and
AWS_SECRET_ACCESS_KEY or in ~/.aws/credentials. Account keys are left out, unless --encrypt-keys-to is given.
Entities are not encrypted. The command finds the cluster, and uses its secret, as "trestle cluster" does.`,
		Example: `  trestle backup ./monday
  trestle backup s3://backups/trestle --dated --verify --encrypt-keys-to "$(age-keygen -y backup.key)"
  trestle backup verify ./monday`,
		Args: oneArgument("DEST"),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) (err error) {
			var options backup.TakeOptions
			if len(recipients) > 0 {
				// The library's error could quote a private key that was given by mistake.
				if options.Recipients, err = age.ParseRecipients(strings.NewReader(strings.Join(recipients, "\n"))); err != nil {
					return errors.New(`--encrypt-keys-to takes a public key that starts with age1, as "age-keygen -y FILE" prints it`)
				}
			}
			dest := args[0]
			if dated {
				dest = strings.TrimRight(dest, "/") + "/" + time.Now().UTC().Format("2006-01-02T150405Z")
			}
			store, err := backup.OpenStore(dest, o.s3Endpoint)
			if err != nil {
				return err
			}
			cluster, err := c.ForBackups(cmd.Context())
			if err != nil {
				return err
			}
			manifest, err := withProgress(cmd, "Backing up", func(p *backup.Progress) (*backup.Manifest, error) {
				return backup.Take(cmd.Context(), cluster, store, options, p)
			})
			if err == nil && verify {
				_, err = verifyBackup(cmd, store, nil)
			}
			if err != nil {
				return err
			}
			if err := cluster.RecordBackup(cmd.Context(), manifest.Moment); err != nil {
				notef(cmd, "Warning: %v", err)
			}
			view := viewBackup(store, manifest)
			return o.printf(cmd, view, "Backed up %s to %s.", view, store)
		}),
	}
	o.register(cmd)
	cmd.Flags().StringArrayVar(&recipients, "encrypt-keys-to", nil, "include the account keys, encrypted to an age public `KEY`; may be repeated")
	cmd.Flags().BoolVar(&dated, "dated", false, "make the backup in a folder of DEST that is named by the time in UTC")
	cmd.Flags().BoolVar(&verify, "verify", false, "read the backup back, and check it")
	cmd.AddCommand(o.newVerifyBackupCommand())
	return cmd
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
	if err != nil && cmd.Context().Err() != nil {
		err = errors.New(strings.Replace(err.Error(), cmd.Context().Err().Error(), "interrupted", 1))
	}
	return result, err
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
