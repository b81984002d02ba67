package errcode

import (
	"fmt"

	"trestle/proto/clusterpb"
)

// Outcome returns the outcome of a command that failed with e.
func (e *Error) Outcome() *clusterpb.Outcome {
	return &clusterpb.Outcome{Failure: &clusterpb.Failure{Code: string(e.Code), Message: e.Message, Op: int32(e.Op)}}
}

// FromOutcome returns the error that a command failed with, or nil.
func FromOutcome(outcome *clusterpb.Outcome) error {
	failure := outcome.GetFailure()
	if failure == nil {
		return nil
	}
	return &Error{Code: Code(failure.Code), Message: failure.Message, Op: int(failure.Op)}
}

// NoTable is the error for a table that doesn't exist. It opens with Azure's words, which applications match on.
func NoTable(name string) *Error {
	return New(TableNotFound, "The table specified does not exist. Its name is %q.", name)
}

// BeingRestored is the error for a table that is not yet whole.
func BeingRestored(name string) *Error {
	return New(ServerBusy, "The table %q is being restored, and cannot be used until that has finished.", name)
}

// NoAccount is the error for an account that doesn't exist. It doesn't say so, since the caller is a stranger.
func NoAccount() *Error {
	return New(AuthenticationFailed, "The account name or the signature is wrong.")
}

// NoEntity is the error for an entity that doesn't exist. Applications match on Azure's words for it.
func NoEntity() *Error { return New(ResourceNotFound, "The specified resource does not exist.") }

// RestoreEnded is the error for a restore whose table is no longer its to fill.
func RestoreEnded(name string) *Error {
	return New(TableNotFound, "the table %q has been deleted meanwhile, or another restore has finished it", name)
}

// NoHistory is the error for a read of the past of a table that keeps none.
func NoHistory(name string) *Error {
	return New(HistoryNotEnabled, `The table %q keeps no history. "trestle table set %s --history 168h" begins one.`, name, name)
}

// NoDeletedTable is the error for a name, and perhaps an id, that no deleted table has.
func NoDeletedTable(name string, id uint64) *Error {
	which := fmt.Sprintf("%q", name)
	if id != 0 {
		which += fmt.Sprintf(" with the id %d", id)
	}
	return New(TableNotFound, `No deleted table %s is kept. "trestle table deleted" lists those that are.`, which)
}

// OtherTransaction is the error for a token that has come with other operations.
func OtherTransaction() *Error {
	return New(TokenReused, "The token has been used for a transaction with other operations.")
}

// JournalGone is the error for a reader whose pin has lapsed or been dropped.
func JournalGone() *Error {
	return New(MomentNotKept, "the cluster no longer keeps the changes that were not yet read: the reader was away too long, or they outgrew a node's --journal-size or its disk")
}

// ReadOnly is the error for a client's change to a cluster that is not a primary. It has the code of Azure's secondary endpoint.
func ReadOnly() *Error {
	return New(InsufficientAccountPermissions, "The cluster is read-only, because it is a standby or has been demoted. Send changes to the primary.")
}
