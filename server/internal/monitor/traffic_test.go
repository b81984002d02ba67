package monitor

import (
	"testing"

	"trestle/proto/errcode"
	"trestle/test/must"
)

func TestTrafficCountsNoFailureAsThroughput(t *testing.T) {
	recorder, _ := newLoggedRecorder()
	for _, r := range []Request{
		{Operation: Get}, {Operation: Get, Failure: failure(errcode.ResourceNotFound)}, {Operation: Batch},
		{Operation: Write, Failure: failure(errcode.OperationTimedOut)}, {Operation: Query, Failure: failure(errcode.ServerBusy)},
		{Operation: Write, Failure: failure(errcode.InternalError)}, {Operation: Write, Failure: failure(errcode.InvalidInput)},
		{Operation: Write, Failure: failure(errcode.OperationTimedOut), Abandoned: true},
	} {
		recorder.Count(&r)
	}
	got := must.Get(recorder.Traffic())
	must.Equal(t, []uint64{got.Reads, got.Writes, got.Failed, got.Refused, got.Abandoned, got.Durations[len(DurationBounds)]}, []uint64{2, 1, 3, 1, 1, 8})
}
