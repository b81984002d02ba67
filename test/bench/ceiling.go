package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"trestle/server/bench"
)

// serveCeiling shows the most that net/http and the generator can do on this machine. It checks nothing and keeps
// nothing. It discards each request's body, and sends an answer that it made in advance.
func serveCeiling(address string) error {
	answers := ceilingAnswers()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println(readyLine)
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // The generator counts any failure.
		answer, ok := answers[r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:]]
		if !ok {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(answer)))
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusAccepted)
		}
		_, _ = w.Write(answer)
	}))
}

// ceilingAnswers are by the last part of the path. They are those of a table with one partition, as it is preloaded.
func ceilingAnswers() map[string][]byte {
	answers := map[string][]byte{"$batch": []byte(strings.Repeat("HTTP/1.1 204 No Content\r\n\r\n", bench.BatchRows))}
	var rows []string
	for n := range bench.DefaultEntities {
		row := onePartition.Row(n)
		rows = append(rows, fmt.Sprintf(`{"PartitionKey":%q,"RowKey":%q,"Bucket":%d,"Version":0,"Label":%q,"Payload":%q}`,
			row.Partition, row.Row, row.Bucket, row.Label, row.PayloadBase64))
		answers[fmt.Sprintf("%s(PartitionKey='%s',RowKey='%s')", tableName, row.Partition, row.Row)] = []byte(rows[n])
	}
	answers[tableName+"()"] = []byte(`{"value":[` + strings.Join(rows, ",") + "]}")
	return answers
}
