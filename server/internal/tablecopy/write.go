package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"trestle/server/internal/odata"
	"trestle/server/internal/restclient"
)

const (
	maxBatchSize = 100
	// maxBatchBytes is a little under Cosmos DB's 2 MB, for the lines around the operations. Others take twice that.
	maxBatchBytes = 2_000_000 - 4<<10
	// operationBytes covers an operation's headers and its URL, but for the keys.
	operationBytes = 1 << 10
)

// requestBytes is the most that an entity adds to a batch. Escaping can triple a key, and a quote is doubled first.
func (e entity) requestBytes() int {
	return operationBytes + 6*(len(e.key.Partition)+len(e.key.Row)) + len(e.body)
}

// batches cuts entities into runs that one request can hold, and gives each one's size in bytes.
// It sorts them first, since not every service keeps a partition together.
func batches(entities []entity) iter.Seq2[[]entity, int] {
	slices.SortFunc(entities, func(a, b entity) int { return a.key.compare(b.key) })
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

// addressable divides a batch whose writes have the keys in their URLs. Azurite would misread a key with a quote, if its URL were in a batch.
func addressable(batch []entity) iter.Seq[[]entity] {
	return func(yield func([]entity) bool) {
		together := make([]entity, 0, len(batch))
		for _, e := range batch {
			if !strings.Contains(e.key.Partition, "'") && !strings.Contains(e.key.Row, "'") {
				together = append(together, e)
			} else if !yield([]entity{e}) {
				return
			}
		}
		if len(together) > 0 {
			yield(together)
		}
	}
}

// A writeKind is the method of a write's request.
type writeKind string

const (
	insert writeKind = http.MethodPost
	upsert writeKind = http.MethodPut
	remove writeKind = http.MethodDelete
)

func (kind writeKind) path(table string, k key) string {
	if table = url.PathEscape(table); kind == insert {
		return "/" + table
	}
	return "/" + odata.EntityPath(table, k.Partition, k.Row)
}

// write makes all of a batch's writes or none. Its answer has their ETags.
func (s *service) write(ctx context.Context, table string, kind writeKind, batch []entity) (restclient.Answer, error) {
	if len(batch) == 0 {
		return restclient.Answer{}, nil
	}
	r := restclient.Request{Method: string(kind), Path: kind.path(table, batch[0].key), Body: batch[0].body}
	if kind == remove {
		r.IfMatch = "*"
	}
	if len(batch) > 1 {
		size := 0
		for _, e := range batch {
			size += e.requestBytes()
		}
		r = s.rest.Batch(make([]byte, 0, size), r.Method, len(batch),
			func(i int) string { return kind.path(table, batch[i].key) },
			func(dst []byte, i int) []byte { return append(dst, batch[i].body...) })
	}
	a, err := s.do(ctx, r)
	if refused, ok := errors.AsType[*restclient.RefusalError](err); ok && !s.isTransient(err) {
		// The message about a batch starts with the index of the operation that failed.
		prefix, _, _ := strings.Cut(refused.Message, ":")
		if len(batch) == 1 {
			prefix = "0"
		}
		if i, notNumber := strconv.Atoi(prefix); notNumber == nil && i >= 0 && i < len(batch) {
			return a, fmt.Errorf("%v: %w", batch[i].key, err)
		}
		return a, fmt.Errorf("%d entities from %v: %w", len(batch), batch[0].key, err)
	}
	return a, err
}

// removeAll deletes a batch, any of which may be gone already: it may have expired, or this may be a second try.
func (s *service) removeAll(ctx context.Context, table string, batch []entity) error {
	_, err := s.write(ctx, table, remove, batch)
	if !hasCode(err, "ResourceNotFound") && !hasCode(err, "EntityNotFound") {
		return err
	}
	for i := 0; len(batch) > 1 && i < len(batch); i++ {
		if err := s.removeAll(ctx, table, batch[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}
