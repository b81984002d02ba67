package cli

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"trestle/server/internal/backup"
	"trestle/server/internal/human"
)

type placeView struct {
	Backups []entryView `json:"backups"`
	// Spans are the times that --as-of can restore.
	Spans []backup.Span `json:"spans"`
}

type entryView struct {
	Location  string    `json:"location"`
	ID        string    `json:"id,omitempty"`
	Cluster   string    `json:"cluster,omitempty"`
	Moment    time.Time `json:"moment,omitzero"`
	Started   time.Time `json:"started,omitzero"`
	Parent    string    `json:"parent,omitempty"`
	Encrypted bool      `json:"encrypted"`
	Size      int64     `json:"size_bytes"`
	State     string    `json:"state"`
	Problem   string    `json:"problem,omitempty"`

	folder string
}

const (
	finishedState   = "finished"
	unfinishedState = "unfinished"
	damagedState    = "damaged"
)

func viewEntries(p *backup.Place, entries []*backup.Entry) []entryView {
	views := []entryView{}
	for _, e := range entries {
		view := entryView{
			Location: p.Location(e), ID: e.ID, Cluster: e.Cluster, Moment: e.Moment, Started: e.Started, Parent: e.ParentID(),
			Encrypted: e.EncryptedTo != "", Size: e.Bytes, State: finishedState, folder: cmp.Or(e.Folder, "."),
		}
		if e.Problem != nil {
			view.State, view.Problem = damagedState, e.Problem.Error()
		} else if e.ID == "" {
			view.State = unfinishedState
		}
		views = append(views, view)
	}
	return views
}

// printEntries names the clusters only if there are several.
func printEntries(cmd *cobra.Command, views []entryView) error {
	several := slices.ContainsFunc(views, func(v entryView) bool { return v.Cluster != "" && v.Cluster != views[0].Cluster })
	rows := [][]any{{"ID", "MOMENT", "KIND", "SIZE", "STATE", "FOLDER"}}
	if several {
		rows[0] = append(rows[0], "CLUSTER")
	}
	for _, v := range views {
		at, kind := "-", "-"
		if v.ID != "" {
			at, kind = cmp.Or(v.Moment, v.Started).Format(time.RFC3339), kindOf(v.Parent, v.Encrypted)
		}
		row := []any{cmp.Or(v.ID, "-"), at, kind, human.Size(v.Size), v.State, v.folder}
		if several {
			row = append(row, cmp.Or(v.Cluster, "-"))
		}
		rows = append(rows, row)
	}
	return printTable(cmd.OutOrStdout(), rows)
}

func kindOf(parent string, encrypted bool) string {
	kind := "full"
	if parent != "" {
		kind = "incremental"
	}
	if encrypted {
		kind += ", encrypted"
	}
	return kind
}

func (o *backupOptions) newListBackupsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list DEST",
		Short: "List the backups in a place, and the times that can be restored",
		Long: `List the backups in a place, oldest first, and the times between them that --follow has stored.
This reads only manifests and the sizes of files, and needs no cluster and no identity.`,
		Example: "  trestle backup list s3://backups/trestle",
		Args:    oneArgument("DEST"),
		RunE: func(cmd *cobra.Command, args []string) error {
			store, err := backup.OpenStore(args[0], o.s3Endpoint)
			if err != nil {
				return err
			}
			p, err := backup.ReadPlace(cmd.Context(), store)
			if err != nil {
				return err
			}
			spans, err := p.Spans(cmd.Context(), onlyNotices(cmd))
			if err != nil {
				return err
			}
			view := placeView{viewEntries(p, slices.Concat(p.Backups, p.Unreadable, p.Unfinished)), append([]backup.Span{}, spans...)}
			if o.json {
				return printJSON(cmd.OutOrStdout(), view)
			}
			return view.print(cmd, store)
		},
	}
}

func (v placeView) print(cmd *cobra.Command, store backup.Store) error {
	if len(v.Backups) == 0 {
		return printLine(cmd, human.Safe(store.String()+" has no backups."))
	}
	err := printEntries(cmd, v.Backups)
	for _, span := range v.Spans {
		err = cmp.Or(err, printLine(cmd, "Any time "+span.String()+" can be restored."))
	}
	for _, entry := range v.Backups {
		if entry.Problem != "" {
			notef(cmd, "%s", human.Safe(entry.Location+" cannot be restored: "+entry.Problem+"."))
		}
	}
	return err
}
