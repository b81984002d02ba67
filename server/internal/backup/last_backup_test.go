package backup_test

import (
	"encoding/json"
	"testing"
	"time"

	"trestle/server/internal/backup"
	"trestle/test/must"
)

// lastBackup returns the zero time if the cluster has recorded none.
func (s *site) lastBackup() time.Time {
	var view struct {
		LastBackup time.Time `json:"last_backup"`
	}
	stdout, _ := s.run("cluster", "status", "--json")
	must.OK(s.t, json.Unmarshal([]byte(stdout), &view))
	return view.LastBackup
}

// backUp runs the command, and returns the backup's moment.
func (s *site) backUp(args ...string) time.Time {
	var view struct{ Moment time.Time }
	stdout, _ := s.run(append([]string{"backup", "--json"}, args...)...)
	must.OK(s.t, json.Unmarshal([]byte(stdout), &view))
	return view.Moment
}

func TestTheClusterKnowsItsLastGoodBackup(t *testing.T) {
	t.Parallel()
	s, ctx := startSingle(t, 1), t.Context()
	cluster := s.operator()
	early := must.Get(backup.Take(ctx, cluster, openDir(t, t.TempDir()), backup.TakeOptions{}, new(backup.Progress)))
	must.Equal(t, s.lastBackup(), time.Time{})

	fill(t, s.Client, "Orders", 1, 1)
	moment := s.backUp(t.TempDir(), "--verify")
	stdout, _ := s.run("cluster", "status")
	must.Contain(t, stdout, "The last good backup is of "+moment.Format(time.RFC3339))

	t.Log("A slow backup that ends after a later one changes nothing.")
	must.OK(t, cluster.RecordBackup(ctx, early.Moment))
	must.Equal(t, s.lastBackup(), moment)

	t.Log("A time from a wrong clock lasts only until the next backup.")
	must.OK(t, cluster.RecordBackup(ctx, moment.AddDate(1, 0, 0)))
	moment = s.backUp(t.TempDir())
	must.Equal(t, s.lastBackup(), moment)
}
