package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"trestle/server/internal/backup"
	"trestle/server/internal/human"
)

type backupView struct {
	Location  string            `json:"location"`
	ID        string            `json:"id"`
	Cluster   string            `json:"cluster"`
	Started   time.Time         `json:"started"`
	Finished  time.Time         `json:"finished"`
	HasKeys   bool              `json:"has_keys"`
	Entities  int64             `json:"entities"`
	Size      int64             `json:"size_bytes"`
	Accounts  []string          `json:"accounts"`
	Tables    []backupTableView `json:"tables"`
	Moment    time.Time         `json:"moment,omitzero"`
	LeftOut   []backup.LeftOut  `json:"left_out"`
	Encrypted bool              `json:"encrypted"`
	// Parent and Changes are an incremental backup's.
	Parent  string `json:"parent,omitempty"`
	Changes int64  `json:"changes,omitempty"`
	// AsOf is set if a journal takes the backup to a later time.
	AsOf time.Time `json:"as_of,omitzero"`
	// OnlyChecksums is set if the backup could not be decrypted. It then shows no accounts or tables.
	OnlyChecksums bool `json:"only_checksums,omitempty"`
}

type backupTableView struct {
	Account  string `json:"account"`
	Name     string `json:"name"`
	Entities int64  `json:"entities"`
}

func viewBackup(m *backup.Backup) backupView {
	view := backupView{
		Location: m.Location().String(), ID: m.ID, Cluster: m.Cluster, Started: m.Started, Finished: m.Finished, HasKeys: m.HasKeys(),
		Encrypted: m.EncryptedTo != "", Parent: m.ParentID(), Changes: m.Changes(), AsOf: m.AsOf(), OnlyChecksums: m.IsLocked(),
		Moment: m.Moment, Accounts: []string{}, Tables: []backupTableView{}, LeftOut: append([]backup.LeftOut{}, m.LeftOut...),
	}
	view.Entities, view.Size = m.Totals()
	for _, account := range m.Accounts {
		view.Accounts = append(view.Accounts, account.Name)
	}
	for _, table := range m.Tables {
		view.Tables = append(view.Tables, backupTableView{table.Account, table.Name, table.Entities})
	}
	return view
}

func (v backupView) String() string {
	keys := "without account keys"
	switch {
	case v.Encrypted && v.HasKeys:
		keys = "encrypted, with account keys"
	case v.Encrypted:
		keys = "encrypted, without account keys"
	case v.HasKeys:
		keys = "with encrypted account keys"
	}
	lacks := ""
	if len(v.LeftOut) > 0 {
		lacks = ", " + human.Count(len(v.LeftOut), "table") + " left out"
	}
	return fmt.Sprintf("%s (%s, %s%s)", contents(len(v.Accounts), len(v.Tables), v.Entities), human.Size(v.Size), keys, lacks)
}

func contents(accounts, tables int, entities int64) string {
	return fmt.Sprintf("%s, %s and %s", human.Count(accounts, "account"), human.Count(tables, "table"), human.Entities(entities))
}

func (o *backupOptions) newVerifyBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify DEST",
		Short: "Check that a backup is whole, and list its tables",
		Long: `Check every file of a backup and of those that it needs against its checksum, decode every entity, and list the tables.
In a place with several, take the latest, with the changes that --follow has stored since.
With --identity, also check that the account keys can be decrypted. Without it, only the checksums of
an encrypted backup can be checked. This needs no cluster.`,
		Example: "  trestle backup verify s3://backups/trestle --identity backup.key",
		Args:    oneArgument("DEST"),
		RunE: func(cmd *cobra.Command, args []string) error {
			choice, err := o.choice()
			if err != nil {
				return err
			}
			store, err := backup.OpenStore(args[0], o.s3Endpoint)
			if err != nil {
				return err
			}
			ctx := cmd.Context()
			saved, err := verifyBackup(ctx, cmd, func(p *backup.Progress) (*backup.Backup, error) { return backup.Find(ctx, store, choice, p) })
			if err != nil {
				return err
			}
			view := viewBackup(saved)
			if view.OnlyChecksums {
				return o.printf(cmd, view, "Backup %s matches its checksums. It is encrypted, so only --identity can show what it has.", nameOf(saved))
			}
			if !o.json && len(view.Tables) > 0 {
				rows := [][]any{{"ACCOUNT", "TABLE", "ENTITIES"}}
				for _, table := range view.Tables {
					rows = append(rows, []any{table.Account, table.Name, table.Entities})
				}
				if err := printTable(cmd.OutOrStdout(), rows); err != nil {
					return err
				}
			}
			for _, left := range view.LeftOut {
				notef(cmd, "%s", human.Safe(left.String()))
			}
			return o.printf(cmd, view, "Backup %s is whole: %s.", nameOf(saved), view)
		},
	}
	o.registerChoice(cmd)
	return cmd
}

// nameOf says which backup of a place's was taken, for the middle of a sentence.
func nameOf(b *backup.Backup) string {
	name := fmt.Sprintf("%s of %s in %s", b.ID, b.Time().Format(time.RFC3339), b.Location())
	if !b.AsOf().IsZero() {
		name += fmt.Sprintf(", with the changes up to %s,", exactly(b.AsOf()))
	}
	return name
}

func verifyBackup(ctx context.Context, cmd *cobra.Command, open func(*backup.Progress) (*backup.Backup, error)) (*backup.Backup, error) {
	return withProgress(cmd, "Verifying", func(p *backup.Progress) (*backup.Backup, error) {
		saved, err := open(p)
		if err != nil {
			return nil, err
		}
		return saved, saved.Verify(ctx, p)
	})
}
