package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"trestle/server/internal/backup"
	"trestle/server/internal/human"
)

type pruneView struct {
	DryRun  bool        `json:"dry_run"`
	Deleted []entryView `json:"deleted"`
	// Needed is the backups that are kept only for the sake of later ones.
	Needed       []entryView `json:"needed"`
	Kept         int         `json:"kept"`
	Freed        int64       `json:"freed_bytes"`
	JournalFreed int64       `json:"journal_freed_bytes"`
}

func (o *backupOptions) newPruneBackupsCommand() *cobra.Command {
	var retention backup.Retention
	var age time.Duration
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune DEST",
		Short: "Delete old backups, but none that a later one needs",
		Long: `Delete the backups in a place that neither --keep nor --older-than keeps, and the changes that --follow has stored for them.
The latest backup always stays, and so does each that a kept one needs. This needs no cluster and no identity,
and may run beside a backup.`,
		Example: `  trestle backup prune s3://backups/trestle --older-than 30d
  trestle backup prune ./backups --keep 7 --dry-run`,
		Args: oneArgument("DEST"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch byNumber, byAge := cmd.Flags().Changed("keep"), cmd.Flags().Changed("older-than"); {
			case !byNumber && !byAge:
				return errors.New("say which backups to keep, with --keep or --older-than")
			case byNumber && retention.Keep < 1:
				return errors.New("--keep must be at least 1")
			case byAge:
				retention.Since = time.Now().Add(-age)
			}
			store, err := backup.OpenStore(args[0], o.s3Endpoint)
			if err != nil {
				return err
			}
			plan, err := backup.PlanPrune(cmd.Context(), store, retention, onlyNotices(cmd))
			if err == nil && !dryRun {
				err = plan.Do(cmd.Context())
			}
			if err != nil {
				return err
			}
			view := pruneView{
				DryRun: dryRun, Deleted: viewEntries(plan.Place, slices.Concat(plan.Backups, plan.Unfinished)), Needed: viewEntries(plan.Place, plan.Needed),
				Kept: plan.Kept, Freed: plan.Bytes, JournalFreed: plan.JournalBytes,
			}
			if !o.json && len(view.Deleted) > 0 {
				if err := printEntries(cmd, view.Deleted); err != nil {
					return err
				}
			}
			return o.printf(cmd, view, "%s", view)
		},
	}
	cmd.Flags().IntVar(&retention.Keep, "keep", 0, "keep the latest `N` backups")
	cmd.Flags().Var((*human.Duration)(&age), "older-than", "keep the backups and the times of the last `AGE`, such as 30d")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would be deleted")
	return cmd
}

func (v pruneView) String() string {
	deleted, kept, journal := "Deleted", "kept", ""
	if v.DryRun {
		deleted, kept = "Would delete", "keep"
	}
	if v.JournalFreed > 0 {
		journal = " and old changes"
	}
	line := fmt.Sprintf("%s %s%s (%s), and %s %d.", deleted, human.Count(len(v.Deleted), "backup"), journal, human.Size(v.Freed), kept, v.Kept)
	if len(v.Needed) > 0 {
		line += fmt.Sprintf(` That includes %d that later ones need: "trestle backup --full" begins a chain without them.`, len(v.Needed))
	}
	return line
}
