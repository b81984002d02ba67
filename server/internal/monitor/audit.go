package monitor

import (
	"context"
	"slices"
	"strings"

	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/registry"
	"trestle/router/audit"
)

// Auditor is a router.
type Auditor interface {
	Trail() *audit.Trail
	Catalog() *registry.Registry
}

// AuditTo has the recorder put refusals in the audit trail, and the requests that their account's Logging property asks for.
// It comes before the first request.
func (r *Recorder) AuditTo(auditor Auditor) { r.auditor = auditor }

// Context returns the context in which the router knows who has made an authenticated request, and its span.
func (r *Request) Context(ctx context.Context) context.Context {
	return audit.WithActor(r.Traced(ctx), r.whoAsked())
}

func (r *Request) whoAsked() *audit.Actor {
	r.actor = audit.Actor{Credential: r.Grant.Credential(), Address: r.Address, Request: r.ID}
	return &r.actor
}

// IsLogged reports whether the request's account asks for it to be recorded.
func (r *Request) IsLogged() bool { return len(r.Grant.ToLog()) > 0 }

func (r *Recorder) audit(req *Request) {
	if r.auditor == nil || req.Anonymous {
		return
	}
	if action, refused := req.Grant.Refused(); refused {
		r.auditor.Trail().Note(req.whoAsked(), req.event(action.String(), req.Grant.RefusedTable()), req.result())
	} else if req.Account == "" && req.status() == denied && req.Failure.Code != errcode.CorsPreflightFailure {
		// A key is recorded in its own account, since another that it was shown to may have a key of that name.
		event := req.event(audit.Authenticate)
		// What was sent for a name may be a secret, unless an account has it.
		if event.Account == "" && r.auditor.Catalog().Account(req.Claimed) != nil {
			event.Account = strings.Clone(req.Claimed)
		}
		r.auditor.Trail().Note(req.whoAsked(), event, req.result())
	} else if !req.Misrouted {
		for _, action := range req.Grant.ToLog() {
			r.auditor.Trail().NoteEach(req.whoAsked(), req.event(action.String(), strings.SplitN(req.Table, ",", entity.MaxBatchOps)...), req.result())
		}
	}
}

func (r *Request) event(action string, tables ...string) audit.Event {
	// The trail keeps these for a minute, and they may be parts of a large request.
	return audit.Event{Action: action, Account: r.Grant.Account(), Table: strings.Clone(tableNames(tables))}
}

// tableNames joins only what could be tables' names.
func tableNames(tables []string) string {
	return strings.Join(slices.DeleteFunc(tables, func(name string) bool { return entity.CheckTableName(name) != nil }), ",")
}

func (r *Request) result() string {
	if r.Failure == nil {
		return audit.Result(nil)
	}
	return audit.Result(r.Failure)
}
