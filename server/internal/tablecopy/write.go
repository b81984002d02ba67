package tablecopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"trestle/client"
)

const (
	maxBatchSize = 100
	// maxBatchBytes is a little under the protocol's 4 MiB, for the lines around the operations.
	maxBatchBytes = 4<<20 - 4<<10
	// operationBytes covers an operation's headers and its URL, but for the keys.
	operationBytes = 1 << 10

	// A boundary starts a line, and the JSON has no line breaks. So no entity can imitate one.
	batchBoundary     = "batch_3d1c7a52-90be-4f08-a6d4-5e27c8b1f943"
	changeSetBoundary = "changeset_84f2b6e0-1c7d-4a39-b5e8-d09a63f7c21e"
)

// requestBytes is the most that an entity adds to a batch. Escaping can triple a key, and a quote is doubled first.
func (e entity) requestBytes() int {
	return operationBytes + 6*(len(e.key.Partition)+len(e.key.Row)) + len(e.body)
}

// batches cuts entities into runs that one request can hold, and gives each one's size in bytes.
func batches(entities []entity) iter.Seq2[[]entity, int] {
	return func(yield func([]entity, int) bool) {
		for len(entities) > 0 {
			count, size := 1, entities[0].requestBytes()
			for _, e := range entities[1:min(len(entities), maxBatchSize)] {
				if e.key.Partition != entities[0].key.Partition || size+e.requestBytes() > maxBatchBytes {
					break
				}
				count, size = count+1, size+e.requestBytes()
			}
			if !yield(entities[:count], size) {
				return
			}
			entities = entities[count:]
		}
	}
}

// A writeKind is the method of a write's request.
type writeKind string

const (
	insert writeKind = http.MethodPost
	upsert writeKind = http.MethodPut
)

func (kind writeKind) path(table string, k key) string {
	if kind == insert {
		return "/" + table
	}
	escaped := func(text string) string {
		return strings.NewReplacer("+", "%20", "%27", "'").Replace(url.QueryEscape(client.Quote(text)))
	}
	return "/" + table + "(PartitionKey=" + escaped(k.Partition) + ",RowKey=" + escaped(k.Row) + ")"
}

// write stores all of a batch or none of it.
func (s *service) write(ctx context.Context, table string, kind writeKind, batch []entity) error {
	if len(batch) == 0 {
		return nil
	}
	r := request{method: string(kind), path: kind.path(table, batch[0].key), body: batch[0].body}
	if len(batch) > 1 {
		r = s.batchRequest(table, kind, batch)
	}
	_, err := s.do(ctx, r)
	if refused, ok := errors.AsType[*refusalError](err); ok && !refused.mayPass() {
		// The message about a batch starts with the place of the operation that failed.
		prefix, _, _ := strings.Cut(refused.message, ":")
		if len(batch) == 1 {
			prefix = "0"
		}
		if i, notNumber := strconv.Atoi(prefix); notNumber == nil && i >= 0 && i < len(batch) {
			return fmt.Errorf("%v: %w", batch[i].key, err)
		}
		return fmt.Errorf("%d entities from %v: %w", len(batch), batch[0].key, err)
	}
	return err
}

func (s *service) batchRequest(table string, kind writeKind, batch []entity) request {
	var body bytes.Buffer
	size := 0
	for _, e := range batch {
		size += e.requestBytes()
	}
	body.Grow(size)
	body.WriteString("--" + batchBoundary + "\r\nContent-Type: multipart/mixed; boundary=" + changeSetBoundary + "\r\n\r\n")
	for _, e := range batch {
		body.WriteString("--" + changeSetBoundary + "\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\r\n")
		body.WriteString(string(kind) + " " + s.account.TableEndpoint + kind.path(table, e.key) + " HTTP/1.1\r\n")
		body.WriteString("Content-Type: application/json\r\nAccept: " + acceptJSON + "\r\nPrefer: return-no-content\r\nDataServiceVersion: 3.0\r\n\r\n")
		body.Write(e.body)
		body.WriteString("\r\n")
	}
	body.WriteString("--" + changeSetBoundary + "--\r\n--" + batchBoundary + "--\r\n")
	return request{
		method: http.MethodPost, path: "/$batch", contentType: "multipart/mixed; boundary=" + batchBoundary, body: body.Bytes(),
		check: func(answer []byte) error { return checkBatchAnswer(answer, len(batch)) },
	}
}

var failedOperation = regexp.MustCompile(`(?m)^HTTP/1\.1 ([3-5]\d\d) `)

func checkBatchAnswer(answer []byte, operations int) error {
	done := bytes.Count(answer, []byte("\nHTTP/1.1 20"))
	if done == operations {
		return nil
	}
	if failed := failedOperation.FindSubmatch(answer); failed != nil {
		status, _ := strconv.Atoi(string(failed[1])) // It is three digits.
		return newRefusal(status, answer)
	}
	return fmt.Errorf("confirmed %d of a batch's %d writes", done, operations)
}
