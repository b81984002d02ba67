package client

import (
	"context"
	"errors"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"trestle/proto/tablepb"
	"trestle/test/must"
)

// Count ignores as_of, as release 0.1.0 does.
func (s *stub) Count(ctx context.Context, _ *tablepb.CountRequest) (*tablepb.CountResponse, error) {
	return &tablepb.CountResponse{Count: 1}, s.handle(ctx)
}

// ReadChanges gives one change, whose cursor is the request's with one more letter.
func (s *stub) ReadChanges(ctx context.Context, request *tablepb.ReadChangesRequest) (*tablepb.ReadChangesResponse, error) {
	cursor := request.Cursor + "c"
	return &tablepb.ReadChangesResponse{Changes: []*tablepb.Change{{Kind: tablepb.Change_KIND_EXPIRE, Cursor: cursor}}, Cursor: cursor}, s.handle(ctx)
}

func TestANodeThatKnowsOfNoPastIsNotBelieved(t *testing.T) {
	old := (&stub{pages: map[string]*tablepb.QueryResponse{"": {}}}).start(t)
	table, ctx, at := connect(t, []string{old.address}).Table("things"), t.Context(), time.Now()
	for name, err := range map[string]error{
		"get":     must.ErrorOf(table.GetAsOf(ctx, at, "p", "r")),
		"query":   must.ErrorOf(table.QueryPage(ctx, Query{AsOf: at})),
		"count":   must.ErrorOf(table.Count(ctx, Query{AsOf: at})),
		"restore": must.ErrorOf(table.Restore(ctx, at, "others", RestoreOptions{})),
	} {
		if !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFollowerOutlastsAnOutageButNotARefusal(t *testing.T) {
	node := new(stub)
	node.answer = func(context.Context) error {
		return map[int32]error{2: refusal(codes.Unavailable, "ServerBusy"), 4: refusal(codes.OutOfRange, "MomentNotKept")}[node.calls.Load()]
	}
	var got []any
	q := FeedQuery{Follow: true, Interrupted: func(err error) { got = append(got, errors.Is(err, ErrUnavailable)) }}
	for c, err := range connect(t, []string{node.start(t).address}).Table("things").Changes(t.Context(), q) {
		if got = append(got, c.Cursor+string(c.Kind)); err != nil && !errors.Is(err, ErrMomentNotKept) || len(got) > 4 {
			t.Fatal(got, err)
		}
	}
	must.Equal(t, got, []any{"cexpire", true, "ccexpire", ""})
}
