package router

import (
	"cmp"
	"context"
	"fmt"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/keys"
	"trestle/router/audit"
)

// A change is never made without its record. One in the catalog carries its record, and both are applied in one batch.
// For any other, the record is stored first. A cluster of version 3 stores none, and has only the lines in the log.

// Trail returns the node's way to the audit trail.
func (r *Router) Trail() *audit.Trail { return r.trail }

// withAudit gives a catalog command its records, and then has it sent. With no events, the command says what they are.
func (r *Router) withAudit(ctx context.Context, cmd *clusterpb.Command, events []audit.Event, send func() (*clusterpb.Outcome, error)) (*clusterpb.Outcome, error) {
	actor, asked := audit.ActorOf(ctx)
	if events == nil {
		events = audit.EventsOf(cmd, asked)
	}
	if len(events) == 0 {
		return send()
	}
	records, now := make([]*clusterpb.AuditRecord, len(events)), r.auditTime(ctx)
	for i, event := range events {
		records[i] = event.Record(now, actor, clusterpb.ResultOK)
	}
	var outcome *clusterpb.Outcome
	stores, err := r.hasFourthVersion(ctx)
	if stores {
		cmd.Audit = records
	}
	if err == nil {
		outcome, err = send()
	}
	for i, record := range records {
		switch result := audit.Result(err); {
		case err == nil && stores && outcome.Unchanged:
			r.trail.Stored(events[i].Record(now, actor, clusterpb.ResultUnchanged))
		case err == nil && stores:
			r.trail.Stored(record)
		case err == nil || result == clusterpb.ResultUnknown:
			// It has the key of the record that the command carries, which prevails if that is applied.
			later := events[i].Record(now, actor, result)
			later.Id = record.Id
			r.trail.Add(later)
		default:
			r.trail.Note(actor, events[i], result)
		}
	}
	return outcome, err
}

// Audited does work on a table that is not a catalog command, but only once the trail says that it has begun.
func (r *Router) Audited(ctx context.Context, event audit.Event, work func() error) error {
	if _, err := r.CachedTable(ctx, event.Account, event.Table); err != nil {
		return r.noteFailure(ctx, event, err)
	}
	actor, _ := audit.ActorOf(ctx)
	now := r.auditTime(ctx)
	begun := event.Record(now, actor, clusterpb.ResultBegun)
	err := r.storeAudit(ctx, []*clusterpb.AuditRecord{begun})
	if err == nil {
		err = work()
	} else {
		err = errcode.New(errcode.ServerBusy, "The request could not be put in the audit trail, and so was not carried out. Try again later.")
	}
	ended := event.Record(now, actor, audit.Result(err))
	ended.Id = begun.Id
	r.trail.Add(ended)
	return err
}

// noteFailure is for work that can't begin. A record of each try would let a client fill the catalog's disks.
func (r *Router) noteFailure(ctx context.Context, event audit.Event, err error) error {
	actor, _ := audit.ActorOf(ctx)
	r.trail.Note(actor, event, audit.Result(err))
	return err
}

// auditTime is the latest that the time may be, so that a clock that is behind can't have a record swept early.
func (r *Router) auditTime(ctx context.Context) entity.Ticks {
	_, latest, err := r.now(ctx)
	if err != nil {
		_, latest, _ = wallClock(ctx)
	}
	return latest
}

func (r *Router) storeAudit(ctx context.Context, records []*clusterpb.AuditRecord) error {
	ctx, cancel := limit(ctx)
	defer cancel()
	if stores, err := r.hasFourthVersion(ctx); !stores {
		return err
	}
	add := &clusterpb.Command{Kind: &clusterpb.Command_AddAudit{AddAudit: &clusterpb.AuditRecords{Records: records}}}
	resp, err := r.ranges.Send(ctx, keys.CatalogID, commandRequest(add))
	return cmp.Or(err, errcode.FromOutcome(resp.GetOutcome()))
}

// ReadAudit returns a page of the audit trail. What other nodes have noted in the last second may not be there yet.
func (r *Router) ReadAudit(ctx context.Context, query *clusterpb.AuditQuery) (*clusterpb.AuditPage, error) {
	if err := r.trail.Flush(ctx); err != nil {
		return nil, err
	}
	return r.ReadStoredAudit(ctx, query)
}

// ReadStoredAudit may lack this node's last second too, but has to write nothing.
func (r *Router) ReadStoredAudit(ctx context.Context, query *clusterpb.AuditQuery) (*clusterpb.AuditPage, error) {
	ctx, cancel := limit(ctx)
	defer cancel()
	if err := r.checkVersion(ctx, clusterpb.FourthVersion); err != nil {
		return nil, err
	}
	resp, err := r.ranges.Send(ctx, keys.CatalogID, &clusterpb.CallRequest{Kind: &clusterpb.CallRequest_Audit{Audit: query}})
	return resp.GetAudit(), err
}

// RestoreAudit adds a backup's records, each marked as such, together with the record of who has added them.
func (r *Router) RestoreAudit(ctx context.Context, records []*clusterpb.AuditRecord) error {
	if err := r.checkVersion(ctx, clusterpb.FourthVersion); err != nil || len(records) == 0 {
		return err
	}
	for _, record := range records {
		record.Restored = true
	}
	actor, _ := audit.ActorOf(ctx)
	own := audit.Event{Action: "restore_audit", Detail: fmt.Sprint("records: ", len(records))}.Record(r.auditTime(ctx), actor, clusterpb.ResultOK)
	err := r.storeAudit(ctx, append(records, own))
	if err == nil {
		r.trail.Stored(own)
	}
	return err
}
