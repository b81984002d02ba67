package rpc_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/servertest"
	"trestle/test/must"
)

func TestUnreadAnswersHoldUpNoOtherTable(t *testing.T) {
	const rows, rowBytes, shareBytes = 16, 60 << 10, 13 << 20
	s := servertest.StartWith(t, 1, server.Config{Memory: 256 << 20})
	sdk := connect(t, s.ConnectionString)
	must.OK(t, sdk.CreateTable(t.Context(), table))
	must.OK(t, sdk.CreateTable(t.Context(), "others"))
	for i := range rows {
		must.OK(t, must.ErrorOf(sdk.Table(table).Insert(t.Context(), client.Entity{RowKey: fmt.Sprint(i), Properties: []client.Property{{Name: "B", Value: make([]byte, rowBytes)}}})))
	}
	conn, err := grpc.NewClient(s.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(64<<10))
	must.OK(t, err)
	defer func() { _ = conn.Close() }()

	// A call that is given no room in time has no headers.
	reading, stopReading := context.WithCancel(metadata.NewOutgoingContext(t.Context(), signed(queryMethod, table, time.Now())))
	defer stopReading()
	unread := 0
	for answered := true; answered && unread < 100; {
		ctx, cancel := context.WithCancel(reading)
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{}, queryMethod)
		must.OK(t, err)
		must.OK(t, stream.SendMsg(&tablepb.QueryRequest{Table: table}))
		impatience := time.AfterFunc(time.Duration(max(1, 30-10*unread))*time.Second, cancel)
		header, _ := stream.Header()
		if answered = impatience.Stop() && header != nil; answered {
			unread++
		}
	}
	if unread < 3 || unread*rows*rowBytes > shareBytes {
		t.Fatalf("%d answers are unread, and the account's share is %d bytes", unread, shareBytes)
	}

	others := sdk.Table("others")
	must.OK(t, must.ErrorOf(others.Insert(t.Context(), client.Entity{RowKey: "r"})))
	must.OK(t, must.ErrorOf(others.Get(t.Context(), "", "r")))
	if got := keysFound(t, others, client.Query{}); got != "/r" {
		t.Errorf("the other table has %q", got)
	}
	stopReading()
	if page, err := sdk.Table(table).QueryPage(t.Context(), client.Query{}); err != nil || len(page.Entities) != rows {
		t.Errorf("once the answers were given up, a page had %d rows: %v", len(page.Entities), err)
	}
}
