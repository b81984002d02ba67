package server_test

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"testing"
	"time"

	"trestle/client"
	"trestle/proto/tablepb"
	"trestle/server/servertest"
)

// BenchmarkPointRead shows what a whole request costs, client and metrics included.
func BenchmarkPointRead(b *testing.B) {
	must := func(_ any, err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	node := servertest.Start(b, 1)
	c, err := client.New(node.ConnectionString)
	must(nil, err)
	defer c.Close()
	must(nil, c.CreateTable(b.Context(), "things"))
	things := c.Table("things")
	must(things.Insert(b.Context(), client.Entity{PartitionKey: "p", RowKey: "r"}))

	b.Run("gRPC", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			must(things.Get(b.Context(), "p", "r"))
		}
	})
	// Calls that overlap share a stream.
	b.Run("stream", func(b *testing.B) {
		b.ReportAllocs()
		b.SetParallelism(16)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				if _, err := things.Get(b.Context(), "p", "r"); err != nil {
					b.Error(err)
				}
			}
		})
	})
	b.Run("REST", func(b *testing.B) {
		request, err := http.NewRequest(http.MethodGet, node.REST+"/things(PartitionKey='p',RowKey='r')", nil)
		must(nil, err)
		key, _ := base64.StdEncoding.DecodeString(tablepb.DevKey)
		date := time.Now().UTC().Format(http.TimeFormat)
		request.Header.Set("X-Ms-Date", date)
		request.Header.Set("Authorization", "SharedKeyLite "+tablepb.DevAccount+":"+
			tablepb.Sign(key, date+"\n/"+tablepb.DevAccount+request.URL.EscapedPath()))
		var body bytes.Buffer
		b.ReportAllocs()
		for b.Loop() {
			response, err := http.DefaultClient.Do(request)
			must(nil, err)
			body.Reset()
			must(io.Copy(&body, response.Body))
			if must(nil, response.Body.Close()); response.StatusCode != http.StatusOK {
				b.Fatal(&body)
			}
		}
	})
}
