package tablecopy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"trestle/client"
	stored "trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/proto/filter"
	"trestle/server/internal/odata"
	"trestle/server/internal/rest/batch"
)

// cosmos is a table service with Cosmos DB's habits. Names are case-sensitive and may have hyphens, there are no access policies,
// results are in no order of their keys, and a batch takes 2 MB. Its pages may be short or empty, and its Timestamps are whole seconds.
type cosmos struct {
	url string

	mu     sync.Mutex
	tables map[string]map[key]document
	// now is the service's clock, which only a test moves.
	now    time.Time
	writes int
	// azureNames has it refuse the names that Azure does.
	azureNames bool
	pageSize   int
	// before may change the tables, and returns true if it has answered the request.
	before func(w http.ResponseWriter, r *http.Request) bool
}

type document struct {
	stored.Entity
	body, etag string
	position   uint64
}

func startCosmos(t *testing.T) *cosmos {
	c := &cosmos{tables: map[string]map[key]document{}, now: time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC), pageSize: maxPageSize}
	c.url = c.listen(t)
	return c
}

// listen gives the service one more address.
func (c *cosmos) listen(t *testing.T) string {
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	return server.URL
}

func (c *cosmos) account() client.Account {
	return client.Account{Name: "cosmos", Key: []byte("any"), TableEndpoint: c.url}
}

// with runs a function between two requests.
func (c *cosmos) with(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// set needs the lock. It creates the table if need be, and gives the entity a Timestamp that is some age.
func (c *cosmos) set(table string, k key, value string, age time.Duration) {
	c.store(table, string(odata.Document("{").Text("PartitionKey", k.Partition).Text("RowKey", k.Row).Text("V", value).Close('}')), age)
}

func decode(body string) stored.Entity {
	e, err := odata.DecodeEntity([]byte(body), func(stored.Rules) (bool, error) { return false, nil })
	if err != nil {
		panic(err)
	}
	return e
}

func (c *cosmos) store(table, body string, age time.Duration) (etag string) {
	e := decode(body)
	c.writes++
	e.Timestamp, etag = stored.TicksOf(c.now.Add(-age)), fmt.Sprintf(`W/"%p-%d"`, c, c.writes)
	if c.tables[table] == nil {
		c.tables[table] = map[key]document{}
	}
	k := key{e.PartitionKey, e.RowKey}
	c.tables[table][k] = document{e, body, etag, xxhash.Sum64String("position" + k.String())}
	return etag
}

func (c *cosmos) values(table string) map[key]string {
	c.mu.Lock()
	defer c.mu.Unlock()
	values := map[key]string{}
	for k, d := range c.tables[table] {
		values[k] = d.Properties[0].Value.Text()
	}
	return values
}

func refuse(w http.ResponseWriter, status int, code string) {
	http.Error(w, string(odata.Error(errcode.Code(code), "The mock refuses.")), status)
}

func (c *cosmos) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	w.Header().Set("Date", c.now.Format(http.TimeFormat))
	if r.Context().Err() != nil || c.before != nil && c.before(w, r) {
		return
	}
	resource, err := odata.ParsePath(r.URL.EscapedPath())
	switch {
	case r.URL.Query().Has("comp"), strings.Contains(r.URL.RawQuery, "startswith"):
		refuse(w, http.StatusNotImplemented, "NotImplemented")
	case err != nil:
		refuse(w, http.StatusBadRequest, "BadRequest")
	case resource.Kind == odata.Batch:
		c.serveBatch(w, r, body)
	case resource.Kind == odata.Tables:
		c.serveTables(w, r, body)
	case c.azureNames && stored.CheckTableName(resource.Table) != nil:
		refuse(w, http.StatusBadRequest, "InvalidResourceName")
	case c.tables[resource.Table] == nil:
		refuse(w, http.StatusNotFound, "ResourceNotFound")
	case r.Method == http.MethodGet:
		c.serveQuery(w, r.URL.Query(), c.tables[resource.Table])
	default:
		if status, code := c.check(r.Method, r.Header.Get("If-Match"), resource, body); status != 0 {
			refuse(w, status, code)
			return
		}
		w.Header().Set("ETag", c.apply(r.Method, resource, body))
		w.WriteHeader(http.StatusNoContent)
	}
}

func (c *cosmos) serveTables(w http.ResponseWriter, r *http.Request, body []byte) {
	if r.Method == http.MethodGet {
		_, _ = w.Write(new(odata.Encoder).Tables(slices.Collect(maps.Keys(c.tables))))
	} else if name, _ := odata.DecodeTableName(body); c.tables[name] != nil {
		refuse(w, http.StatusConflict, "TableAlreadyExists")
	} else {
		c.tables[name] = map[key]document{}
	}
}

func (c *cosmos) serveQuery(w http.ResponseWriter, q url.Values, table map[key]document) {
	condition, err := filter.Parse(cmp.Or(q.Get("$filter"), "RowKey ge ''"))
	if err != nil {
		refuse(w, http.StatusBadRequest, "BadRequest")
		return
	}
	from, _ := strconv.ParseUint(q.Get("NextPartitionKey"), 10, 64)
	var found []document
	for _, d := range table {
		if d.position >= from && condition.Match(&d.Entity) {
			found = append(found, d)
		}
	}
	slices.SortFunc(found, func(a, b document) int { return cmp.Compare(a.position, b.position) })
	top, _ := strconv.Atoi(q.Get("$top"))
	if top = min(top, c.pageSize); len(found) > 0 && found[0].position%4 == 0 && found[0].position != from {
		top = 0
	}
	if len(found) > top {
		// A token that is just short of an entity allows an empty page next.
		w.Header().Set("x-ms-continuation-NextPartitionKey", fmt.Sprint(found[top].position-uint64(min(top, 1))))
		found = found[:top]
	}
	page := []json.RawMessage{}
	for _, d := range found {
		e := odata.Document("{").Text("odata.etag", d.etag).Text("Timestamp", d.Timestamp.Time().Format(time.RFC3339))
		if q.Has("$select") {
			page = append(page, []byte(e.Text("RowKey", d.RowKey).Text("PartitionKey", d.PartitionKey).Close('}')))
		} else {
			page = append(page, append([]byte(e), d.body[1:]...))
		}
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"odata.metadata": "mock", "value": page})
}

func keyOf(method string, r odata.Resource, body []byte) key {
	if method == http.MethodPost {
		e := decode(string(body))
		return key{e.PartitionKey, e.RowKey}
	}
	return key{r.PartitionKey, r.RowKey}
}

func (c *cosmos) check(method, ifMatch string, r odata.Resource, body []byte) (status int, code string) {
	switch _, exists := c.tables[r.Table][keyOf(method, r, body)]; {
	case method == http.MethodDelete && ifMatch == "":
		return http.StatusBadRequest, "MissingRequiredHeader"
	case method == http.MethodDelete && !exists:
		return http.StatusNotFound, "ResourceNotFound"
	case method == http.MethodPost && exists:
		return http.StatusConflict, "EntityAlreadyExists"
	}
	return 0, ""
}

func (c *cosmos) apply(method string, r odata.Resource, body []byte) (etag string) {
	if method != http.MethodDelete {
		return c.store(r.Table, string(body), 0)
	}
	c.writes++
	delete(c.tables[r.Table], key{r.PartitionKey, r.RowKey})
	return ""
}

func (c *cosmos) serveBatch(w http.ResponseWriter, r *http.Request, body []byte) {
	if len(body) > 2_000_000 {
		refuse(w, http.StatusRequestEntityTooLarge, "RequestEntityTooLarge")
		return
	}
	parsed, _ := batch.Parse(r.Header.Get("Content-Type"), body)
	answer := batch.NewWriter()
	defer func() { _, _ = w.Write(answer.Finish().Body) }()
	var resources []odata.Resource
	for i, op := range parsed.ChangeSet {
		resource, _ := odata.ParsePath(op.Target[len("http://"+r.Host):])
		resources = append(resources, resource)
		status, code := c.check(op.Method, strings.Join(op.Header.Values("If-Match"), ""), resource, op.Body)
		if first := parsed.ChangeSet[0]; keyOf(op.Method, resource, op.Body).Partition != keyOf(first.Method, resources[0], first.Body).Partition {
			status, code = http.StatusBadRequest, "CommandsInBatchActOnDifferentPartitions"
		}
		if status != 0 {
			answer.ChangeSet(batch.Response{Status: status, Body: odata.Error(errcode.Code(code), fmt.Sprint(i, ":The mock refuses."))})
			return
		}
	}
	responses := make([]batch.Response, len(resources))
	for i, op := range parsed.ChangeSet {
		responses[i].Status = http.StatusNoContent
		responses[i].Add("ETag", c.apply(op.Method, resources[i], op.Body))
	}
	answer.ChangeSet(responses...)
}
