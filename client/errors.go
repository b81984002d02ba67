package client

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/tablepb"
)

// The kinds of failure, for errors.Is. A write that fails has had no effect, unless its error is ErrOutcomeUnknown.
// [Client.CreateTableWith] names the one exception.
var (
	// ErrInvalid means that the request is malformed or breaks a limit.
	ErrInvalid = errors.New("trestle: invalid request")
	// ErrUnauthenticated means a wrong account, key, signature or token, or a clock more than 15 minutes off.
	ErrUnauthenticated = errors.New("trestle: authentication failed")
	// ErrForbidden means that the credentials are good, but do not allow the request.
	ErrForbidden = errors.New("trestle: not permitted")

	ErrTableNotFound     = errors.New("trestle: table not found")
	ErrTableExists       = errors.New("trestle: table already exists")
	ErrTableBeingDeleted = errors.New("trestle: table is being deleted")
	ErrEntityNotFound    = errors.New("trestle: entity not found")
	ErrEntityExists      = errors.New("trestle: entity already exists")
	ErrIndexNotFound     = errors.New("trestle: index not found")
	ErrIndexExists       = errors.New("trestle: index already exists")
	ErrConsumerNotFound  = errors.New("trestle: consumer not found")
	ErrPolicyNotFound    = errors.New("trestle: access policy not found")
	// ErrTableProtected means that the table refuses to be deleted or truncated.
	ErrTableProtected = errors.New("trestle: table is protected")
	// ErrNoHistory means that the table keeps no history, and so has no past to read and no change feed.
	ErrNoHistory = errors.New("trestle: table keeps no history")
	// ErrMomentNotKept means that a time or a cursor is older than the table's history. The message names the earliest moment.
	ErrMomentNotKept = errors.New("trestle: moment is no longer kept")
	// ErrETagMismatch means that the entity has changed since the given ETag was read.
	ErrETagMismatch = errors.New("trestle: ETag does not match")
	// ErrConditionFailed means that the entity doesn't match the filter of [Operation.If].
	ErrConditionFailed = errors.New("trestle: condition is false")
	// ErrOverflow and ErrTypeMismatch mean that [Operation.Add] can't add to a property.
	ErrOverflow     = errors.New("trestle: sum does not fit the property")
	ErrTypeMismatch = errors.New("trestle: property is of another type")
	// ErrTokenReused means that a transaction's token has already come with other operations.
	ErrTokenReused = errors.New("trestle: token was used for another transaction")
	// ErrConflict means that [Client.RunTransaction] gave up, because what it read kept changing.
	ErrConflict = errors.New("trestle: what the transaction read has changed")

	// ErrUnavailable means that no endpoint could serve the request in time. It is safe to try again.
	ErrUnavailable = errors.New("trestle: unavailable")
	// ErrTLS means that every endpoint has a certificate that is untrusted, expired or for another name, or else
	// that it refuses the client's TLS, or only one side has any. The call was not retried. An error of crypto/x509 may be within.
	ErrTLS = errors.New("trestle: TLS failed")
	// ErrOutcomeUnknown means that a write may have happened, or may yet. If it does, it does so whole and once.
	ErrOutcomeUnknown = errors.New("trestle: the write's outcome is unknown")
	// ErrClosed means that the client has been closed.
	ErrClosed = errors.New("trestle: client is closed")
)

// NoOperation is the Operation of an [Error] that concerns a whole request.
const NoOperation = -1

// Error is a refusal with its details. Get it with errors.As.
type Error struct {
	// Code is Azure Table storage's name for the error, such as "EntityAlreadyExists".
	Code    string
	Message string
	// Operation is the index in its batch or transaction of the operation at fault, or NoOperation.
	Operation int
	// Key is that operation's entity, in a transaction.
	Key *TableKey
	// RequestID names the call in the server's log, if the server was at fault or slow. It is empty if the SDK refused the call.
	RequestID string

	kind       error
	historical bool
}

func (e *Error) Error() string {
	if e.RequestID != "" && (e.Code == codeServerBusy || e.Code == codeTimedOut || e.Code == codeInternalError) {
		return fmt.Sprintf("%s: %s (request %s)", e.Code, e.Message, e.RequestID)
	}
	if e.Key != nil {
		return fmt.Sprintf("%s: operation %d, on %v: %s", e.Code, e.Operation, e.Key, e.Message)
	}
	// Every write is a batch underneath, so an index of 0 would only puzzle those who sent one operation.
	if e.Operation > 0 {
		return fmt.Sprintf("%s: operation %d: %s", e.Code, e.Operation, e.Message)
	}
	return e.Code + ": " + e.Message
}

// Unwrap returns the kind of failure, such as [ErrEntityExists], if it has one.
func (e *Error) Unwrap() error { return e.kind }

// at blames an operation of a transaction, and returns e.
func (e *Error) at(operation int, key TableKey) *Error {
	e.Operation, e.Key = operation, &key
	return e
}

const (
	codeServerBusy    = "ServerBusy"
	codeTimedOut      = "OperationTimedOut"
	codeInternalError = "InternalError"
)

var kindsByCode = map[string]error{
	"TableNotFound":       ErrTableNotFound,
	"TableAlreadyExists":  ErrTableExists,
	"TableBeingDeleted":   ErrTableBeingDeleted,
	"ResourceNotFound":    ErrEntityNotFound,
	"EntityAlreadyExists": ErrEntityExists,
	"IndexNotFound":       ErrIndexNotFound,
	"IndexAlreadyExists":  ErrIndexExists,
	"TableProtected":      ErrTableProtected,
	"HistoryNotEnabled":   ErrNoHistory,
	"MomentNotKept":       ErrMomentNotKept,
	"ConditionFailed":     ErrConditionFailed,
	"NumberOverflow":      ErrOverflow,
	"TokenReused":         ErrTokenReused,
	"TypeMismatch":        ErrTypeMismatch,
}

var kindsByStatus = map[codes.Code]error{
	codes.InvalidArgument:    ErrInvalid,
	codes.Unauthenticated:    ErrUnauthenticated,
	codes.PermissionDenied:   ErrForbidden,
	codes.FailedPrecondition: ErrETagMismatch,
}

// serverError returns what a Trestle server answered, or nil if the status came from gRPC or a proxy.
func serverError(s *status.Status) *Error {
	for _, detail := range s.Details() {
		if detail, ok := detail.(*tablepb.Error); ok {
			e := &Error{Code: detail.Code, Message: s.Message(), Operation: NoOperation, RequestID: detail.RequestId, kind: kindsByCode[detail.Code]}
			if e.historical = detail.Historical; e.kind == nil {
				e.kind = kindsByStatus[s.Code()]
			}
			if detail.Operation != nil {
				e.Operation = int(*detail.Operation)
			}
			return e
		}
	}
	return nil
}

// notFoundAs is for a call in which ResourceNotFound is of something other than an entity.
func notFoundAs(kind, err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok && errors.Is(err, ErrEntityNotFound) {
		refusal.kind = kind
	}
	return err
}

// nameMissing has a refusal say which entity was not found, if that is why. The servers keep to Azure's words, which don't.
func (e *Error) nameMissing(key TableKey) {
	if errors.Is(e, ErrEntityNotFound) {
		e.Message = fmt.Sprintf("The %v does not exist.", key)
	}
}

// invalid returns the error of a request that cannot be sent at all.
func invalid(code, format string, args ...any) *Error {
	return refused(code, ErrInvalid, fmt.Sprintf(format, args...))
}

// refused returns an error that the SDK gives in the servers' place.
func refused(code string, kind error, message string) *Error {
	return &Error{Code: code, Message: message, Operation: NoOperation, kind: kind}
}

// asRefusal returns a new Error for a mistake in an operation, which may be sent again and at another index.
func asRefusal(mistake error) *Error {
	if known, ok := errors.AsType[*Error](mistake); ok {
		return new(*known)
	}
	return refused("InvalidInput", errors.Join(ErrInvalid, mistake), mistake.Error())
}
