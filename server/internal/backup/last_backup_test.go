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

func TestEveryKindOfBackupIsRecordedUnlessItFailsItsCheck(t *testing.T) {
	t.Parallel()
	s, dir := startSingle(t, 1), t.TempDir()
	fill(t, s.Client, "Orders", 10, 1)
	_, recipient := newIdentity(t)
	var moment time.Time
	for _, args := range [][]string{{t.TempDir(), "--dated", "--encrypt-to", recipient}, {dir}, {dir, "--verify"}} {
		began := time.Now()
		if moment = s.backUp(args...); moment.Before(began.Add(-time.Second)) {
			t.Errorf("a backup of an idle cluster at %v has the moment %v", began, moment)
		}
		must.Equal(t, s.lastBackup(), moment)
	}

	part := partsOf(t, dir)[0]
	must.WriteFile(t, part, make([]byte, len(must.ReadFile(t, part))))
	s.wantRefusal("checksum", "backup", dir, "--verify")
	must.Equal(t, s.lastBackup(), moment)

	t.Log("A follower's time goes on beyond that of its backup.")
	dir = t.TempDir()
	follower := s.sh.Start("backup", dir, "--follow")
	must.Await(t, "the journal's time", func() bool {
		saved, err := backup.ReadPlace(t.Context(), openDir(t, dir))
		return err == nil && len(saved.Backups) > 0 && s.lastBackup().After(saved.Backups[0].Moment)
	})
	follower.StopCleanly()
}
