package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"strings"

	"trestle/server/internal/odata"
	"trestle/server/internal/restclient"
)

const (
	maxBatchSize = 100
	// maxBatchBytes is a little under the protocol's 4 MiB, for the lines around the operations.
	maxBatchBytes = 4<<20 - 4<<10
	// operationBytes covers an operation's headers and its URL, but for the keys.
	operationBytes = 1 << 10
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
	return "/" + odata.EntityPath(table, k.Partition, k.Row)
}

// write stores all of a batch or none of it.
func (s *service) write(ctx context.Context, table string, kind writeKind, batch []entity) error {
	if len(batch) == 0 {
		return nil
	}
	r := restclient.Request{Method: string(kind), Path: kind.path(table, batch[0].key), Body: batch[0].body}
	if len(batch) > 1 {
		size := 0
		for _, e := range batch {
			size += e.requestBytes()
		}
		r = s.rest.Batch(make([]byte, 0, size), r.Method, len(batch),
			func(i int) string { return kind.path(table, batch[i].key) },
			func(dst []byte, i int) []byte { return append(dst, batch[i].body...) })
	}
	_, err := s.do(ctx, r)
	if refused, ok := errors.AsType[*restclient.RefusalError](err); ok && !s.isTransient(err) {
		// The message about a batch starts with the index of the operation that failed.
		prefix, _, _ := strings.Cut(refused.Message, ":")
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
