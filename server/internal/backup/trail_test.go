package backup_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/server/internal/backup"
	"trestle/test/must"
)

type auditLine struct {
	Time, Credential, Action, Table, Detail, Result string
	Count                                           int
	Restored                                        bool
}

func (s *site) audit() (own, restored []auditLine) {
	for text := range strings.Lines(s.sh.Run("audit", "--json")) {
		var line auditLine
		if must.OK(s.t, json.Unmarshal([]byte(text), &line)); line.Restored {
			line.Restored = false
			restored = append(restored, line)
		} else {
			own = append(own, line)
		}
	}
	return own, restored
}

func withAction(lines []auditLine, action string) []auditLine {
	return slices.DeleteFunc(slices.Clone(lines), func(line auditLine) bool { return line.Action != action })
}

func TestTheAuditTrailSurvivesAChainOfBackups(t *testing.T) {
	t.Parallel()
	from, to, dir := startSingle(t, 1), startSingle(t, 1), t.TempDir()
	identityFile, recipient := newIdentity(t)
	options := backup.TakeOptions{PartBytes: 4 << 10, EncryptTo: []age.Recipient{must.Get(age.ParseX25519Recipient(recipient))}}
	from.run("operator", "create", "nightly", "--role", "backup")
	from.run("audit", "keep", "400d")
	must.OK(t, from.CreateTable(t.Context(), "Orders"))
	add := func(s *site, records ...*clusterpb.AuditRecord) {
		ctx, node := service(t, s.operator())
		must.Get(node.RestoreTrail(ctx, &clusterpb.RestoreTrailRequest{Records: records}))
	}
	old := func(id int, result string) *clusterpb.AuditRecord {
		return &clusterpb.AuditRecord{Time: int64(entity.TicksOf(time.Now().Truncate(100*24*time.Hour))) - int64(id), Id: uint64(id), Action: "old", Result: result, Count: 1}
	}
	var many []*clusterpb.AuditRecord
	for id := range 2500 {
		many = append(many, old(2*id, clusterpb.ResultBegun))
	}
	add(from, many...)
	full := from.take(dir, options)

	t.Log("The next backup has a record that came late and one that has changed, and few others.")
	add(from, old(1001, clusterpb.ResultOK), old(2000, clusterpb.ResultOK))
	must.OK(t, from.CreateTable(t.Context(), "Later"))
	own, restored := from.audit()
	next := from.take(dir, options)
	if must.Equal(t, next.ParentID(), full.ID); len(full.Trail.Parts) < 3 || len(next.Trail.Parts) != 1 || next.Trail.Parts[0].Bytes > 1500 {
		t.Errorf("the trail is in %v, and then in %v", full.Trail.Parts, next.Trail.Parts)
	}

	t.Log("Damage to an earlier backup's part is found before anything is changed. A selection does without the trail.")
	part := filepath.Join(dir, full.Trail.Parts[1].Name)
	content := must.ReadFile(t, part)
	must.WriteFile(t, part, make([]byte, len(content)))
	from.wantRefusal("checksum", "backup", "verify", dir)
	from.wantRefusal("checksum", "backup", "verify", dir, "--identity", identityFile)
	to.wantRefusal("of the audit trail", "restore", dir, "--identity", identityFile)
	must.Equal(t, to.tables(), nil)
	to.run("restore", dir, "--identity", identityFile, "--table", "Orders")
	_, none := to.audit()
	must.Equal(t, none, nil)
	must.WriteFile(t, part, content)

	for range 2 {
		_, notices := to.run("restore", dir, "--identity", identityFile)
		must.Contain(t, notices, `can make these again: operator "nightly" as backup.`)
		ofRestore, brought := to.audit()
		must.Equal(t, withAction(brought, "old"), restored)
		must.Equal(t, withAction(brought, "create_table"), withAction(own, "create_table"))
		must.Equal(t, withAction(ofRestore, "restore_audit")[0].Credential, "cluster-secret")
	}
	must.Contain(t, to.sh.Run("audit", "keep"), "400d")
	must.Contain(t, to.sh.Run("audit", "--table", "Later"), "ok (restored)")
	if strings.Contains(to.sh.Run("operator", "list"), "nightly") {
		t.Error("the restore gave a role in the cluster")
	}

	t.Log("A restore changes no record that the cluster has made, and never shortens the retention.")
	from.run("audit", "keep", "500d")
	ctx, node := service(t, from.operator())
	page := must.Get(node.ReadTrail(ctx, new(clusterpb.ReadTrailRequest))).Page
	for len(page.Next) > 0 {
		page = must.Get(node.ReadTrail(ctx, &clusterpb.ReadTrailRequest{From: page.Next})).Page
	}
	for _, record := range page.Records {
		record.Table, record.Count = "Forged", record.Count+1
	}
	must.Get(node.RestoreTrail(ctx, &clusterpb.RestoreTrailRequest{Records: page.Records, Retention: next.Trail.Retention}))
	after, _ := from.audit()
	must.Equal(t, withAction(after, "create_table"), withAction(own, "create_table"))
	must.Contain(t, from.sh.Run("audit", "keep"), "500d")
}
