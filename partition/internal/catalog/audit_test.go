package catalog

import (
	"fmt"
	"testing"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/test/must"
)

func audited(cmd *clusterpb.Command, records ...*clusterpb.AuditRecord) *clusterpb.Command {
	cmd.Audit = records
	return cmd
}

func (f *fixture) add(records ...*clusterpb.AuditRecord) {
	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_AddAudit{AddAudit: &clusterpb.AuditRecords{Records: records}}})
}

// trail reads every page, and spells each record as TIME:RESULT*COUNT.
func (f *fixture) trail(q *clusterpb.AuditQuery) (records []string) {
	for {
		page := must.Get(ReadAudit(f.store, q))
		for _, r := range page.Records {
			records = append(records, fmt.Sprintf("%d:%s*%d", r.Time, r.Result, r.Count))
		}
		if q.From = page.Next; len(q.From) == 0 {
			return records
		}
	}
}

func record(time int64, result string, count uint64) *clusterpb.AuditRecord {
	return &clusterpb.AuditRecord{Time: time, Id: 7, Result: result, Count: count}
}

func TestAChangeAndItsRecordAreStoredTogetherOrNotAtAll(t *testing.T) {
	f := newFixture(t)
	f.apply("", audited(create("one", "Orders"), record(1, "ok", 1)))
	f.apply(errcode.TableAlreadyExists, audited(create("one", "Orders"), record(2, "ok", 1)))
	must.Equal(t, f.trail(new(clusterpb.AuditQuery)), []string{"1:ok*1"})
}

func TestAKnownResultNeverChangesAndACountOnlyRises(t *testing.T) {
	f := newFixture(t)
	// A router that gave up on a command may be heard before it is applied, or after.
	f.add(record(1, "unknown", 1))
	f.apply("", audited(create("one", "First"), record(1, "ok", 1)))
	f.apply("", audited(create("one", "Second"), record(2, "ok", 1)))
	f.add(record(2, "unknown", 1))
	f.add(record(3, "begun", 1), record(3, "ok", 1), record(3, "begun", 1), record(3, "ServerBusy", 2))
	f.add(record(4, "unknown", 1), record(4, "begun", 1))
	f.add(record(5, "AuthenticationFailed", 2), record(5, "AuthenticationFailed", 9), record(5, "AuthenticationFailed", 4))
	f.add(record(6, "unknown", 5), record(6, "unknown", 3))
	must.Equal(t, f.trail(new(clusterpb.AuditQuery)), []string{"1:ok*1", "2:ok*1", "3:ok*1", "4:unknown*1", "5:AuthenticationFailed*9", "6:unknown*5"})
}

func TestTheTrailIsReadNewestFirst(t *testing.T) {
	f := newFixture(t)
	for time := range int64(7) {
		f.add(&clusterpb.AuditRecord{Time: time + 1, Id: 0xFF, Result: "ok", Count: 1})
	}
	q := &clusterpb.AuditQuery{Since: 2, Until: 7, NewestFirst: true, PageSize: 2}
	must.Equal(t, len(must.Get(ReadAudit(f.store, q)).Records), 2)
	must.Equal(t, f.trail(q), []string{"6:ok*1", "5:ok*1", "4:ok*1", "3:ok*1", "2:ok*1"})
}

func TestTheTrailIsReadInPagesAndSweptByTime(t *testing.T) {
	f := newFixture(t)
	var records []*clusterpb.AuditRecord
	for time := range int64(auditPageReads + 10) {
		records = append(records, &clusterpb.AuditRecord{Time: time, Account: "one", Table: "Orders", Result: "ok", Count: 1})
	}
	records[5].Account = "two"
	records[auditPageReads].Table = "Stock,Carts"
	records[auditPageReads+1].NewTable = "carts"
	f.add(records...)
	must.Equal(t, len(f.trail(&clusterpb.AuditQuery{Since: 100, Until: 2600})), 2500)
	must.Equal(t, f.trail(&clusterpb.AuditQuery{Account: "two"}), []string{"5:ok*1"})
	must.Equal(t, f.trail(&clusterpb.AuditQuery{Table: "CARTS"}), []string{"50000:ok*1", "50001:ok*1"})
	must.Equal(t, f.trail(&clusterpb.AuditQuery{Account: "two", Table: "Cart"}), nil)

	f.apply("", &clusterpb.Command{Kind: &clusterpb.Command_SweepAudit{SweepAudit: auditPageReads + 8}})
	must.Equal(t, f.trail(new(clusterpb.AuditQuery)), []string{"50008:ok*1", "50009:ok*1"})
	must.Equal(t, len(must.Get(Open(f.store, f.state)).registry.Accounts("", 9)), 2)
}
