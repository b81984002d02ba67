// Package errcode holds the errors that clients see, under Azure Table storage's names for them.
package errcode

import (
	"errors"
	"fmt"
)

// Code names a kind of failure. Each front end maps it to a status of its own.
type Code string

// The codes that arise below the front ends.
const (
	InvalidInput                            Code = "InvalidInput"
	OutOfRangeInput                         Code = "OutOfRangeInput"
	InvalidResourceName                     Code = "InvalidResourceName"
	PropertyNameInvalid                     Code = "PropertyNameInvalid"
	PropertyNameTooLong                     Code = "PropertyNameTooLong"
	PropertyValueTooLarge                   Code = "PropertyValueTooLarge"
	TooManyProperties                       Code = "TooManyProperties"
	EntityTooLarge                          Code = "EntityTooLarge"
	DuplicatePropertiesSpecified            Code = "DuplicatePropertiesSpecified"
	InvalidDuplicateRow                     Code = "InvalidDuplicateRow"
	CommandsInBatchActOnDifferentPartitions Code = "CommandsInBatchActOnDifferentPartitions"
	AuthenticationFailed                    Code = "AuthenticationFailed"
	InvalidAuthenticationInfo               Code = "InvalidAuthenticationInfo"
	AccountAlreadyExists                    Code = "AccountAlreadyExists"
	KeyAlreadyExists                        Code = "KeyAlreadyExists"
	ResourceNotFound                        Code = "ResourceNotFound"
	TableNotFound                           Code = "TableNotFound"
	TableAlreadyExists                      Code = "TableAlreadyExists"
	TableBeingDeleted                       Code = "TableBeingDeleted"
	EntityAlreadyExists                     Code = "EntityAlreadyExists"
	UpdateConditionNotSatisfied             Code = "UpdateConditionNotSatisfied"
	IndexAlreadyExists                      Code = "IndexAlreadyExists"
	IndexNotFound                           Code = "IndexNotFound"
	ConditionNotMet                         Code = "ConditionNotMet"
	InsufficientAccountPermissions          Code = "InsufficientAccountPermissions"
	InternalError                           Code = "InternalError"

	// These are Trestle's own. MomentNotKept means that a table's history doesn't reach back as far as a time or a cursor.
	HistoryNotEnabled Code = "HistoryNotEnabled"
	MomentNotKept     Code = "MomentNotKept"
	TableProtected    Code = "TableProtected"
	// ConditionFailed is for a write's filter. Azure's ConditionNotMet is for an ETag.
	ConditionFailed Code = "ConditionFailed"
	// NumberOverflow and TypeMismatch are for an update that cannot add to a property.
	NumberOverflow Code = "NumberOverflow"
	TypeMismatch   Code = "TypeMismatch"
	// RecordChanged means that a Swap was made from a record that is out of date. No client sees it.
	RecordChanged Code = "RecordChanged"
	// TokenReused means that a transaction has the token of another.
	TokenReused Code = "TokenReused"

	// ServerBusy means that the request certainly had no effect.
	ServerBusy Code = "ServerBusy"
	// OperationTimedOut means that a write may or may not have happened.
	OperationTimedOut Code = "OperationTimedOut"
)

// NoOp is the Op of an error that concerns a whole request.
const NoOp = -1

// Error is a failure whose message is fit to show to the client.
type Error struct {
	Code    Code
	Message string
	// Op is the index of the operation at fault within a write, or NoOp.
	Op int
}

// New returns an error about a whole request.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Op: NoOp}
}

func (e *Error) Error() string { return string(e.Code) + ": " + e.Message }

// At returns a copy of e that blames one operation of a write.
func (e *Error) At(op int) *Error {
	return &Error{Code: e.Code, Message: e.Message, Op: op}
}

// From returns the Error within err, which must not be nil. Any other error becomes an InternalError.
func From(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return New(InternalError, "%v", err)
}

// Is reports whether err has the given code.
func Is(err error, code Code) bool {
	return err != nil && From(err).Code == code
}
