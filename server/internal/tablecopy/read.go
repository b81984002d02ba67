package tablecopy

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"trestle/client"
	"trestle/server/internal/restclient"
)

const (
	maxPageSize = 1000
	// A service counts a page in entities, which may be 1 MiB each. So a scan starts with
	// a small page, and then asks for as many as should come to pageBytes.
	firstPageSize = 100
	pageBytes     = maxAnswerBytes / 2
	pageGrowth    = 4
	// maxLookupBytes keeps a filter for several keys, once it is escaped, within the 8 KB that proxies allow a URL.
	maxLookupBytes = 2 << 10
)

type query struct {
	table, filter string
	from          restclient.Token
	pageSize      int
	// keysOnly asks for entities with no body and no digest.
	keysOnly bool
}

// page may be empty with more to come.
type page struct {
	entities []entity
	next     restclient.Token
}

func (s *service) pages(ctx context.Context, q query) iter.Seq2[page, error] {
	return func(yield func(page, error) bool) {
		for {
			p, err := s.readPage(ctx, &q)
			if !yield(p, err) || err != nil || p.next == nil {
				return
			}
		}
	}
}

func queryRequest(table string, parameters url.Values) restclient.Request {
	return restclient.Request{Method: http.MethodGet, Path: "/" + url.PathEscape(table) + "()", Query: parameters}
}

// readPage moves q on to the page after.
func (s *service) readPage(ctx context.Context, q *query) (page, error) {
	parameters := q.from.Query()
	parameters.Set("$top", strconv.Itoa(q.pageSize))
	if q.filter != "" {
		parameters.Set("$filter", q.filter)
	}
	parse := parseEntities
	if q.keysOnly {
		// Trestle's ETag is only its Timestamp again, and would double the answer. Another service's may change within one Timestamp.
		derive := s.isTrestle.Load()
		if derive {
			parameters.Set("$format", "application/json;odata=nometadata")
		}
		parse = func(answer []byte) ([]entity, error) { return parseKeys(answer, derive) }
		parameters.Set("$select", "PartitionKey,RowKey,Timestamp")
	}
	a, err := s.do(ctx, queryRequest(q.table, parameters))
	if errors.Is(err, errAnswerTooLarge) && q.pageSize > 1 {
		q.pageSize = max(1, q.pageSize/pageGrowth)
		return s.readPage(ctx, q)
	}
	if err != nil {
		return page{}, err
	}
	p := page{next: a.Next("NextPartitionKey", "NextRowKey")}
	if p.entities, err = parse(a.Body); err != nil {
		return page{}, fmt.Errorf("in the %s, %w", s.role, err)
	}
	if count := len(p.entities); count > 0 {
		if p.next != nil && maps.Equal(p.next, q.from) {
			return page{}, fmt.Errorf("the %s sends the same page again and again", s.role)
		}
		q.pageSize = max(1, min(maxPageSize, q.pageSize*pageGrowth, count*pageBytes/len(a.Body)))
	}
	q.from = p.next
	return p, nil
}

// first returns up to limit entities.
func (s *service) first(ctx context.Context, table, filter string, limit int) (entities []entity, err error) {
	for p, err := range s.pages(ctx, query{table: table, filter: filter, pageSize: limit}) {
		if err != nil {
			return nil, err
		}
		if entities = append(entities, p.entities...); len(entities) >= limit {
			return entities[:limit], nil
		}
	}
	return entities, nil
}

// find returns the zero entity if there is none with the key.
func (s *service) find(ctx context.Context, table string, k key) (entity, error) {
	found, err := s.first(ctx, table, k.filter(), 1)
	if len(found) == 0 {
		return entity{}, err
	}
	return found[0], nil
}

func (k key) filter() string {
	return "PartitionKey eq " + client.Quote(k.Partition) + " and RowKey eq " + client.Quote(k.Row)
}

// findAll yields the entities that have some keys. It asks Trestle for many at once. Azure would scan the table for such a filter.
func (s *service) findAll(ctx context.Context, table string, keys []key) iter.Seq2[entity, error] {
	return func(yield func(entity, error) bool) {
		for len(keys) > 0 {
			filter, count := keys[0].filter(), 1
			for ; s.isTrestle.Load() && count < len(keys) && len(filter)+len(keys[count].filter()) < maxLookupBytes; count++ {
				filter += " or " + keys[count].filter()
			}
			wanted := slices.Clone(keys[:count])
			for p, err := range s.pages(ctx, query{table: table, filter: filter, pageSize: count}) {
				if err != nil {
					yield(entity{}, err)
					return
				}
				for _, e := range p.entities {
					if i := slices.Index(wanted, e.key); i >= 0 {
						if wanted = slices.Delete(wanted, i, i+1); !yield(e, nil) {
							return
						}
					}
				}
				if len(wanted) == 0 {
					break
				}
			}
			keys = keys[count:]
		}
	}
}

func (e entity) exists() bool { return e.etag != "" }
