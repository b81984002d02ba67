// Package monitor shows operators what a node does: it counts and logs clients' requests, and measures the cluster's health.
//
// A label's values come from a list in the code, so neither clients nor growth can add series. The one exception,
// a consumer's lag, has a limit of its own.
package monitor

import (
	"errors"
	"net/netip"
	"time"

	"trestle/proto/errcode"
	"trestle/proto/tracing"
	"trestle/router"
	"trestle/router/admission"
	"trestle/router/audit"
	"trestle/server/internal/auth"
)

// Request is what a front end has learned of one request by the time that it answers.
type Request struct {
	Protocol  Protocol
	Operation Operation
	// ID is what the client is told. It is needed only if the request failed or was slow.
	ID string
	// Account is set once the caller has proved who it is. Claimed is the one that it named, which may be anything.
	Account, Claimed string
	// Grant is what the caller may do and has asked for, and Address is where it is.
	Grant   auth.Grant
	Address netip.Addr
	// Table has all those of a transaction, with commas between, and Entities is how many that names.
	Table    string
	Entities int
	// Filter is as the client sent it. Only its shape is logged.
	Filter                    string
	RowsScanned, RowsReturned int
	// Duration leaves out the time that the client took to send the request and to take the answer.
	Duration time.Duration
	// Waited is the part of Duration in which a long poll had nothing to answer with. It is not counted.
	Waited  time.Duration
	Failure *errcode.Error
	// Anonymous says that the request had no credential at all, as a load balancer's probe has none.
	Anonymous bool
	// Misrouted says that a write was sent back untried.
	Misrouted bool
	// Abandoned says that the client did not wait for the answer.
	Abandoned bool
	// Panic is the value and stack of the panic that caused the Failure, if one did.
	Panic string
	// Span is nil if the node doesn't trace. Record ends it.
	Span *tracing.Span

	// scans is set for a query, a count or an aggregate, and past if that is of a table's history.
	scans, past bool
	orderBy     string

	overRate bool
	hasSteps bool
	actor    audit.Actor
}

func (r *Request) work() time.Duration { return r.Duration - r.Waited }

// Scanned notes a page of a query, or a part of a count or an aggregate, even one that has failed.
func (r *Request) Scanned(q *router.Query, read, returned int) {
	r.scans, r.Filter, r.orderBy, r.past = true, q.Filter, q.OrderBy, q.AsOf != nil
	r.RowsScanned += read
	r.RowsReturned += returned
}

// NotAdmitted notes why Router.Admit refused the request. Unless the node was full, it was for the account's
// own limit, which the client hears of as ServerBusy too but is no trouble of the server's.
func (r *Request) NotAdmitted(err error) { r.overRate = !errors.Is(err, admission.ErrFull) }

// Protocol is a front end.
type Protocol uint8

// The protocols.
const (
	REST Protocol = iota
	GRPC
	Console
)

var protocolNames = [...]string{REST: "rest", GRPC: "grpc", Console: "console"}

// Operation is what a request asks for, in terms that both protocols share.
type Operation uint8

// The operations.
const (
	// Other is a CORS preflight, or a request that was refused before it was understood.
	Other Operation = iota
	Get
	GetMany
	// Query is a page, or a part of a count.
	Query
	Aggregate
	// Write changes one entity.
	Write
	// Update does so from what the entity holds.
	Update
	Batch
	Transaction
	ReadTransaction
	// BulkDelete empties a table or a partition.
	BulkDelete
	CreateTable
	DeleteTable
	ListTables
	// Settings reads or writes access policies, service properties, indexes, expiry or consumers.
	Settings
	// Changes is a page of a change feed, or of an entity's versions.
	Changes
	// Restore is a part of the restore of a table's past.
	Restore
)

var operationNames = [...]string{
	Other: "other", Get: "get", GetMany: "get_many", Query: "query", Aggregate: "aggregate",
	Write: "write", Update: "update", Batch: "batch", Transaction: "transaction", ReadTransaction: "read_transaction", BulkDelete: "bulk_delete",
	CreateTable: "create_table", DeleteTable: "delete_table", ListTables: "list_tables", Settings: "settings",
	Changes: "changes", Restore: "restore",
}

// status groups Azure's error codes by what an operator would do about them.
type status uint8

const (
	ok status = iota
	notFound
	conflict
	invalid
	denied
	throttled
	abandoned
	busy
	timedOut
	internal
)

var statusNames = [...]string{
	ok: "ok", notFound: "not_found", conflict: "conflict", invalid: "invalid", denied: "denied",
	throttled: "throttled", abandoned: "abandoned", busy: "busy", timedOut: "timed_out", internal: "internal",
}

func (s status) isServersFault() bool { return s == busy || s == timedOut || s == internal }

func (s status) isFailure() bool { return s != ok && s != notFound && s != conflict }

func (r *Request) status() status {
	if r.Failure == nil {
		return ok
	}
	switch r.Failure.Code {
	case errcode.ResourceNotFound, errcode.TableNotFound, errcode.IndexNotFound:
		return notFound
	case errcode.EntityAlreadyExists, errcode.TableAlreadyExists, errcode.TableBeingDeleted, errcode.IndexAlreadyExists,
		errcode.ConditionNotMet, errcode.UpdateConditionNotSatisfied, errcode.ConditionFailed:
		return conflict
	case errcode.AuthenticationFailed, errcode.InvalidAuthenticationInfo, errcode.NoAuthenticationInformation,
		errcode.InsufficientAccountPermissions, errcode.CorsPreflightFailure,
		errcode.AuthorizationFailure, errcode.AuthorizationPermissionMismatch, errcode.AuthorizationProtocolMismatch,
		errcode.AuthorizationResourceTypeMismatch, errcode.AuthorizationServiceMismatch, errcode.AuthorizationSourceIPMismatch:
		return denied
	case errcode.ServerBusy:
		if r.overRate {
			return throttled
		}
		// Anyone can forge such a token, and must neither raise an alert with it nor stay out of the audit trail.
		if errors.Is(r.Failure, auth.ErrKeyMayBeNew) {
			return denied
		}
		return r.unlessAbandoned(busy)
	case errcode.OperationTimedOut:
		return r.unlessAbandoned(timedOut)
	case errcode.InternalError:
		return internal
	default:
		return invalid
	}
}

// The router fails a request in the same way whether its time ran out or its client left.
func (r *Request) unlessAbandoned(s status) status {
	if r.Abandoned {
		return abandoned
	}
	return s
}
