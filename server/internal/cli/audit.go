package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/human"
	"trestle/server/internal/operator"
)

type auditView struct {
	Time       time.Time `json:"time"`
	Credential string    `json:"credential"`
	Address    string    `json:"address"`
	Action     string    `json:"action"`
	Account    string    `json:"account"`
	Table      string    `json:"table"`
	NewTable   string    `json:"new_table,omitempty"`
	Detail     string    `json:"detail"`
	Result     string    `json:"result"`
	Count      uint64    `json:"count"`
	Request    string    `json:"request,omitempty"`
	Restored   bool      `json:"restored,omitempty"`
}

// auditOptions has the commands of "trestle audit".
type auditOptions struct {
	clusterOptions
	since, until   moment
	account, table string
}

func newAuditCommand() *cobra.Command {
	o := new(auditOptions)
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Show who changed what, and who was refused",
		Long: `Print the audit trail, oldest first, or with --json as JSON Lines. It has each change to an account, a key, a grant,
a table or the cluster, and the requests that were refused. Like requests that changed nothing share a record
each minute, with their count. This finds the cluster as "trestle cluster" does.`,
		Example: `  trestle audit --since 2h
  trestle audit --account shop --table Orders --json`,
		Args: cobra.NoArgs,
		RunE: o.connected(o.read),
	}
	o.register(cmd)
	flags := cmd.Flags()
	flags.Var(&o.since, "since", "start at this `TIME`: "+momentForms)
	flags.Var(&o.until, "until", "end before this `TIME`")
	flags.StringVar(&o.account, "account", "", "show only the records about this `ACCOUNT`")
	flags.StringVar(&o.table, "table", "", "show only the records about this `TABLE`")
	cmd.AddCommand(o.newKeepCommand())
	return cmd
}

func (o *auditOptions) query() (*clusterpb.AuditQuery, error) {
	now := time.Now()
	ticks := func(m moment) int64 {
		if m.text == "" {
			return 0
		}
		return max(1, int64(entity.TicksOf(cmp.Or(m.at, now.Add(-m.ago)))))
	}
	query := &clusterpb.AuditQuery{Since: ticks(o.since), Until: ticks(o.until), Account: o.account, Table: o.table}
	switch {
	case query.Until != 0 && query.Until <= query.Since:
		return nil, errors.New("--until must be later than --since")
	case o.account != "" && !entity.IsAccountName(o.account):
		return nil, fmt.Errorf("--account must be 3 to 24 lower-case letters and digits, not %.80q", o.account)
	case o.table != "" && entity.CheckTableName(o.table) != nil:
		return nil, fmt.Errorf("--table must be one table's name, not %.80q", o.table)
	}
	return query, nil
}

func (o *auditOptions) read(cmd *cobra.Command, _ []string, c *operator.Client) error {
	query, err := o.query()
	if err != nil {
		return err
	}
	var found bool
	err = c.ReadAudit(cmd.Context(), query, func(records []*clusterpb.AuditRecord) error {
		if len(records) == 0 {
			return nil
		}
		defer func() { found = true }()
		if o.json {
			return printAuditLines(cmd.OutOrStdout(), records)
		}
		return printAuditTable(cmd.OutOrStdout(), records, !found)
	})
	if err == nil && !found {
		notef(cmd, "There are no such records.")
	}
	return err
}

func printAuditLines(out io.Writer, records []*clusterpb.AuditRecord) error {
	for _, r := range records {
		view := auditView{
			entity.Ticks(r.Time).Time(), r.Credential, r.Address, r.Action, r.Account, r.Table, r.NewTable, r.Detail, r.Result, r.Count, r.Request, r.Restored,
		}
		if err := printJSONLine(out, view); err != nil {
			return err
		}
	}
	return nil
}

func printAuditTable(out io.Writer, records []*clusterpb.AuditRecord, withHeader bool) error {
	var rows [][]any
	if withHeader {
		rows = append(rows, []any{"TIME", "CREDENTIAL", "FROM", "ACTION", "ACCOUNT", "TABLE", "RESULT", "DETAIL"})
	}
	for _, r := range records {
		table, result := r.Table, r.Result
		if r.NewTable != "" {
			table += " to " + r.NewTable
		}
		if r.Count > 1 {
			result += fmt.Sprintf(" (%d times)", r.Count)
		}
		if r.Restored {
			result += " (restored)"
		}
		rows = append(rows, []any{entity.Ticks(r.Time).Time().Format(time.RFC3339), r.Credential, r.Address, r.Action, r.Account, table, result, r.Detail})
	}
	return printTable(out, rows)
}

func (o *auditOptions) newKeepCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "keep [DURATION]",
		Short:   "Show or set how long records are kept: 90d at first, and at least 1d",
		Example: "  trestle audit keep 365d",
		Args:    cobra.MaximumNArgs(1),
		RunE: o.connected(func(cmd *cobra.Command, args []string, c *operator.Client) (err error) {
			var keep time.Duration
			if len(args) == 0 {
				keep, err = c.AuditRetention(cmd.Context())
			} else if err = (*human.Duration)(&keep).Set(args[0]); err == nil {
				err = c.SetAuditRetention(cmd.Context(), keep)
			}
			if err != nil {
				return err
			}
			return o.printf(cmd, map[string]any{"keep_seconds": keep.Seconds()}, "Audit records are kept for %v.", human.Duration(keep))
		}),
	}
}
