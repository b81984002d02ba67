package catalog

import (
	"bytes"
	"cmp"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"trestle/partition/internal/records"
	"trestle/proto/clusterpb"
	"trestle/proto/keys"
)

// The audit trail is among the catalog's keys but not among its records, so no router holds it in memory.

// A page ends once it has so many records, or has looked at so many.
const (
	auditPageRecords = 1000
	auditPageReads   = 50_000
)

// auditChange stores the records that a command carries, unless it has failed.
func (e *edit) auditChange(batch *pebble.Batch, cmd *clusterpb.Command, outcome *clusterpb.Outcome) error {
	if outcome.Failure != nil || len(cmd.Audit) == 0 {
		return nil
	}
	if outcome.Unchanged = len(e.changes) == 0; outcome.Unchanged {
		for _, record := range cmd.Audit {
			record.Result = clusterpb.ResultUnchanged
		}
	}
	return addAudit(batch, cmd.Audit)
}

func addAudit(batch *pebble.Batch, added []*clusterpb.AuditRecord) error {
	for _, record := range added {
		key, stored := keys.AuditRecord(record.Time, record.Id), new(clusterpb.AuditRecord)
		found, err := records.Get(batch, key, stored)
		if err == nil && (!found || record.Supersedes(stored)) {
			err = records.Put(batch, key, record)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *edit) setAuditRetention(ticks int64) *clusterpb.Outcome {
	settings := proto.CloneOf(e.Settings())
	settings.AuditRetention = ticks
	e.put(&clusterpb.Record{Kind: &clusterpb.Record_Settings{Settings: settings}})
	return &clusterpb.Outcome{}
}

// ReadAudit returns a page of the audit trail.
func ReadAudit(store pebble.Reader, q *clusterpb.AuditQuery) (*clusterpb.AuditPage, error) {
	page, reads := new(clusterpb.AuditPage), 0
	span := keys.AuditRecords(q.Since, cmp.Or(q.Until, math.MaxInt64))
	each, size := records.Each, int(min(cmp.Or(q.PageSize, auditPageRecords), auditPageRecords))
	if q.NewestFirst {
		if each = records.EachBackward; len(q.From) > 0 && bytes.Compare(q.From, span.End) < 0 {
			span.End = append(bytes.Clone(q.From), 0)
		}
	} else if bytes.Compare(q.From, span.Start) > 0 {
		span.Start = q.From
	}
	if span.Empty() {
		return page, nil
	}
	err := each(store, span, func(key, value []byte) error {
		if reads++; reads > auditPageReads || len(page.Records) == size {
			page.Next = bytes.Clone(key)
			return records.ErrStop
		}
		record := new(clusterpb.AuditRecord)
		err := record.UnmarshalVT(value)
		if q.Matches(record) {
			page.Records = append(page.Records, record)
		}
		return err
	})
	return page, err
}
