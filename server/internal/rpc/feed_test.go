package rpc_test

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/router"
	"trestle/server"
	"trestle/server/servertest"
	"trestle/test/must"
)

const streamMethod = tablepb.TableService_StreamChanges_FullMethodName

func keepingHistory(t *testing.T, s *servertest.Server) *client.Table {
	t.Helper()
	c := connect(t, s.ConnectionString)
	must.OK(t, c.CreateTable(t.Context(), table))
	must.OK(t, c.Table(table).SetHistory(t.Context(), time.Hour))
	return c.Table(table)
}

type changeStream = grpc.ServerStreamingClient[tablepb.ReadChangesResponse]

func streamChanges(t *testing.T, conn *grpc.ClientConn, md metadata.MD, request *tablepb.ReadChangesRequest) changeStream {
	t.Helper()
	request.Table = table
	stream, err := tablepb.NewTableServiceClient(conn).StreamChanges(metadata.NewOutgoingContext(t.Context(), md), request)
	must.OK(t, err)
	return stream
}

func nextChange(t *testing.T, stream changeStream) *tablepb.Change {
	t.Helper()
	for {
		page, err := stream.Recv()
		if must.OK(t, err); len(page.Changes) > 0 {
			must.Equal(t, len(page.Changes), 1)
			return page.Changes[0]
		}
	}
}

func TestAStreamGivesEachChangeAsTheProtoFileSays(t *testing.T) {
	s, ctx := servertest.Start(t, 2), t.Context()
	things, conn := keepingHistory(t, s), dial(t, s.GRPC)
	stream := streamChanges(t, conn, signed(streamMethod, table, time.Now()), &tablepb.ReadChangesRequest{})

	inserted := must.Get(things.Insert(ctx, client.Entity{PartitionKey: "p", RowKey: "r"}))
	c := nextChange(t, stream)
	must.Equal(t, []any{c.Kind, c.PartitionKey, c.RowKey, c.Time.AsTime(), c.OldEntity == nil, c.NewEntity.Etag},
		[]any{tablepb.Change_KIND_INSERT, "p", "r", inserted.Timestamp, true, string(inserted.ETag)})
	must.OK(t, things.Delete(ctx, "p", "r", client.AnyETag))
	for _, stream := range []changeStream{stream, streamChanges(t, conn, signed(streamMethod, table, time.Now()), &tablepb.ReadChangesRequest{Cursor: c.Cursor})} {
		c := nextChange(t, stream)
		must.Equal(t, []any{c.Kind, c.OldEntity.Etag, c.NewEntity == nil}, []any{tablepb.Change_KIND_DELETE, string(inserted.ETag), true})
	}

	const get = tablepb.TableService_GetEntity_FullMethodName
	past, err := tablepb.NewTableServiceClient(conn).GetEntity(metadata.NewOutgoingContext(ctx, signed(get, table, time.Now())),
		&tablepb.GetEntityRequest{Table: table, PartitionKey: "p", RowKey: "r", AsOf: c.Time})
	must.OK(t, err)
	must.Equal(t, []any{past.Historical, past.Entity.Etag}, []any{true, string(inserted.ETag)})

	for want, request := range map[string]*tablepb.ReadChangesRequest{
		"InvalidInput: The start, 9":    {Start: 9},
		"InvalidInput: The request nee": {Start: tablepb.ReadChangesRequest_START_TIME},
		"InvalidInput: A start_time":    {StartTime: timestamppb.Now()},
		"InvalidInput: The request of":  {Cursor: strings.Repeat("c", 70<<10)},
		"OutOfRangeInput: A stream's":   {Wait: durationpb.New(0)},
		"OutOfRangeInput: A reader can": {Wait: durationpb.New(time.Minute)},
	} {
		_, err := streamChanges(t, conn, signed(streamMethod, table, time.Now()), request).Recv()
		must.Contain(t, describeStatus(err)+": "+status.Convert(err).Message(), want)
	}
}

func TestAStreamOutlivesItsSignaturesDateButNotItsSAS(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, 1)
	keepingHistory(t, s)
	conn, end := dial(t, s.GRPC), time.Now().UTC().Add(3*time.Second).Truncate(time.Second)
	open := func(md metadata.MD) changeStream {
		return streamChanges(t, conn, md, &tablepb.ReadChangesRequest{Wait: durationpb.New(time.Second)})
	}
	ageing := signed(streamMethod, table, end.Add(-15*time.Minute))
	byKey := open(ageing)
	bySAS := open(metadata.Pairs(tablepb.AccountHeader, tablepb.DevAccount, tablepb.SASHeader, tableSAS(t, aztables.SASSignatureValues{Permissions: "r", ExpiryTime: end})))
	// The page that was being awaited at the end may still come, but no other.
	latePages := func(stream changeStream) string {
		for late := 0; late < 2; {
			page, err := stream.Recv()
			if err != nil {
				return fmt.Sprint(time.Now().After(end), " ", describeStatus(err))
			}
			if page.Head.AsTime().After(end) {
				late++
			}
		}
		return "still open"
	}
	must.Equal(t, latePages(bySAS), "true "+unauthenticated)
	must.Equal(t, latePages(byKey), "still open")
	must.Equal(t, latePages(open(ageing)), "true "+unauthenticated)
}

func TestAStreamReadsNoPageUntilTheLastHasLeft(t *testing.T) {
	s := servertest.Start(t, 1)
	things := keepingHistory(t, s)
	conn, err := grpc.NewClient(s.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	must.OK(t, err)
	defer func() { _ = conn.Close() }()
	write := func(row int) time.Time {
		e := client.Entity{RowKey: fmt.Sprint(row), Properties: []client.Property{{Name: "B", Value: make([]byte, 60<<10)}}}
		return must.Get(things.Insert(t.Context(), e)).Timestamp
	}
	for row := range 12 {
		write(row)
	}
	stream := streamChanges(t, conn, signed(streamMethod, table, time.Now()), &tablepb.ReadChangesRequest{Start: tablepb.ReadChangesRequest_START_SNAPSHOT, PageSize: 4})
	must.OK(t, must.ErrorOf(stream.Header()))
	var last time.Time
	for row := range 20 {
		last = write(100 + row)
	}
	must.OK(t, must.ErrorOf(stream.Recv()))
	if head := must.Get(stream.Recv()).Head.AsTime(); head.Before(last) {
		t.Errorf("the second page was read at %v, and the first was not taken until after %v", head, last)
	}
}

func TestWaitingReadersHoldUpNeitherOthersNorAStop(t *testing.T) {
	s := must.Get(servertest.Run(t.Context(), 1, server.Config{Memory: 256 << 20}))
	stop := sync.OnceValue(s.Close)
	defer func() { must.OK(t, stop()) }()
	things, conn := keepingHistory(t, s), dial(t, s.GRPC)
	for row := range 16 {
		must.Get(things.Insert(t.Context(), client.Entity{RowKey: fmt.Sprint(row), Properties: []client.Property{{Name: "B", Value: make([]byte, 60<<10)}}}))
	}
	// These are a few more than may wait.
	var cursor string
	var streams []changeStream
	began, polling := time.Now(), metadata.NewOutgoingContext(t.Context(), signed(tablepb.TableService_ReadChanges_FullMethodName, table, time.Now()))
	for range 220 {
		request := &tablepb.ReadChangesRequest{Start: tablepb.ReadChangesRequest_START_NOW, Wait: durationpb.New(router.MaxFeedWait)}
		stream := streamChanges(t, conn, signed(streamMethod, table, time.Now()), request)
		first, err := stream.Recv()
		must.OK(t, err)
		streams, cursor = append(streams, stream), first.Cursor
	}
	must.Await(t, "a wait to be refused", func() bool {
		poll := &tablepb.ReadChangesRequest{Table: table, Cursor: cursor, Wait: durationpb.New(100 * time.Millisecond)}
		return describeStatus(must.ErrorOf(tablepb.NewTableServiceClient(conn).ReadChanges(polling, poll))) == "Unavailable ServerBusy"
	})
	must.Equal(t, len(must.Get(things.QueryPage(t.Context(), client.Query{})).Entities), 16)
	must.OK(t, stop())
	if took := time.Since(began); took > router.MaxFeedWait*3/4 {
		t.Errorf("that took %v", took)
	}
	for _, stream := range streams {
		var err error
		for err == nil {
			_, err = stream.Recv()
		}
		must.Contain(t, describeStatus(err), "Unavailable")
	}
}

func TestThePastNeedsWhatAQueryDoesAndConsumersMore(t *testing.T) {
	s, ctx := servertest.Start(t, 2), t.Context()
	owner := keepingHistory(t, s)
	var at time.Time
	for _, key := range []string{"a", "b", "c"} {
		at = must.Get(owner.Insert(ctx, client.Entity{PartitionKey: key})).Timestamp
	}
	for token, want := range map[string]string{
		tableSAS(t, aztables.SASSignatureValues{Permissions: "aud"}):                                                "",
		tableSAS(t, aztables.SASSignatureValues{Permissions: "r"}):                                                  "query:abc feed:abc snapshot:abc versions:a list:",
		tableSAS(t, aztables.SASSignatureValues{Permissions: "raud", StartPartitionKey: "b", EndPartitionKey: "b"}): "query:b feed:b snapshot:b",
		tableSAS(t, aztables.SASSignatureValues{Permissions: "ru"}):                                                 "query:abc feed:abc snapshot:abc versions:a list: save: delete:",
		accountSAS(t, "sco", "rwdlacu"):                                                                             "query:abc feed:abc snapshot:abc versions:a list: save: delete:",
	} {
		things, cursor := holderOf(t, s, token).Table(table), ""
		var allowed []string
		note := func(name, keys string, err error) {
			if !errors.Is(err, client.ErrForbidden) {
				must.OK(t, err)
				allowed = append(allowed, name+":"+keys)
			}
		}
		noteChanges := func(name string, changes iter.Seq2[client.Change, error]) {
			var keys string
			var last error
			for c, err := range changes {
				keys, cursor, last = keys+c.PartitionKey, cmp.Or(c.Cursor, cursor), err
			}
			note(name, keys, last)
		}
		page, err := things.QueryPage(ctx, client.Query{AsOf: at})
		var keys string
		for _, e := range page.Entities {
			keys += e.PartitionKey
		}
		note("query", keys, err)
		noteChanges("feed", things.Changes(ctx, client.FeedQuery{}))
		noteChanges("snapshot", things.Changes(ctx, client.FeedQuery{Start: client.FromSnapshot()}))
		noteChanges("versions", things.Versions(ctx, "a", ""))
		note("list", "", must.ErrorOf(things.Consumers(ctx)))
		note("save", "", things.SaveConsumer(ctx, "reader", cursor))
		note("delete", "", things.DeleteConsumer(ctx, "reader"))
		note("restore", "", must.ErrorOf(things.Restore(ctx, at, "others", client.RestoreOptions{})))
		must.Equal(t, strings.Join(allowed, " "), want)
	}
}

func TestASASIsNamedInTheHistoryButSeesNoCredential(t *testing.T) {
	s, ctx := servertest.Start(t, 1), t.Context()
	owner := keepingHistory(t, s)
	began := must.Get(owner.Insert(ctx, client.Entity{})).Timestamp
	holder := holderOf(t, s, accountSAS(t, "sco", "rwdlacu")).Table(table)
	must.OK(t, holder.Delete(ctx, "", "", client.AnyETag))
	for reader, want := range map[*client.Table][]string{owner: {"key/1", "sas/1"}, holder: {"", ""}} {
		for _, changes := range []iter.Seq2[client.Change, error]{
			reader.Versions(ctx, "", ""), reader.Changes(ctx, client.FeedQuery{Start: client.FromTime(began.Add(-100))}),
		} {
			var got []string
			for change, err := range changes {
				must.OK(t, err)
				got = append(got, change.Credential)
			}
			must.Equal(t, got, want)
		}
	}
}
