package cli

import (
	"fmt"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"trestle/server/internal/backup"
	"trestle/server/internal/human"
)

type backupView struct {
	Location string            `json:"location"`
	ID       string            `json:"id"`
	Cluster  string            `json:"cluster"`
	Started  time.Time         `json:"started"`
	Finished time.Time         `json:"finished"`
	HasKeys  bool              `json:"has_keys"`
	Entities int64             `json:"entities"`
	Size     int64             `json:"size_bytes"`
	Accounts []string          `json:"accounts"`
	Tables   []backupTableView `json:"tables"`
	Moment   time.Time         `json:"moment,omitzero"`
	LeftOut  []backup.LeftOut  `json:"left_out"`
}

type backupTableView struct {
	Account  string `json:"account"`
	Name     string `json:"name"`
	Entities int64  `json:"entities"`
}

func viewBackup(store backup.Store, m *backup.Manifest) backupView {
	view := backupView{
		Location: store.String(), ID: m.ID, Cluster: m.Cluster, Started: m.Started, Finished: m.Finished, HasKeys: m.Keys != nil,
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
	if v.HasKeys {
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
		Long: `Check every file of a backup against its checksum, decode every entity, and list the tables.
With --identity, also check that the account keys can be decrypted. This needs no cluster.`,
		Example: "  trestle backup verify s3://backups/trestle/monday --identity backup.key",
		Args:    oneArgument("DEST"),
		RunE: func(cmd *cobra.Command, args []string) error {
			identities, err := o.identities()
			if err != nil {
				return err
			}
			store, err := backup.OpenStore(args[0], o.s3Endpoint)
			if err != nil {
				return err
			}
			saved, err := verifyBackup(cmd, store, identities)
			if err != nil {
				return err
			}
			view := viewBackup(store, &saved.Manifest)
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
			return o.printf(cmd, view, "Backup %s of %s is whole: %s.", view.ID, view.Started.Format(time.RFC3339), view)
		},
	}
	o.registerIdentity(cmd.Flags())
	return cmd
}

func verifyBackup(cmd *cobra.Command, store backup.Store, identities []age.Identity) (*backup.Backup, error) {
	return withProgress(cmd, "Verifying", func(p *backup.Progress) (*backup.Backup, error) {
		saved, err := backup.Open(cmd.Context(), store)
		if err != nil {
			return nil, err
		}
		return saved, saved.Verify(cmd.Context(), identities, p)
	})
}
