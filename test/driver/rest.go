package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/test/harness"
)

// Azure returns a client of Azure's SDK that never retries.
func Azure(t testing.TB, e harness.Endpoint, policies ...policy.Policy) *aztables.ServiceClient {
	t.Helper()
	transport := &http.Transport{MaxIdleConnsPerHost: 16}
	t.Cleanup(transport.CloseIdleConnections)
	service, err := aztables.NewServiceClientFromConnectionString(e.ConnectionString(), &aztables.ClientOptions{
		ClientOptions: azcore.ClientOptions{
			Retry:           policy.RetryOptions{MaxRetries: -1},
			Transport:       &http.Client{Transport: transport},
			PerCallPolicies: policies,
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return service
}

// TimeLimit is a policy that gives each request a ?timeout= of so many seconds.
type TimeLimit int

// Do implements policy.Policy.
func (seconds TimeLimit) Do(request *policy.Request) (*http.Response, error) {
	addParameter(request, "timeout", strconv.Itoa(int(seconds)))
	return request.Next()
}

// orderBy is a policy that gives a request the $orderby in its context, for which the SDK has no option.
type orderBy struct{}

func (key orderBy) Do(request *policy.Request) (*http.Response, error) {
	if order, _ := request.Raw().Context().Value(key).(string); order != "" {
		addParameter(request, "$orderby", order)
	}
	return request.Next()
}

func addParameter(request *policy.Request, name, value string) {
	u := request.Raw().URL
	u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+name+"="+url.PathEscape(value), "&")
}

type restDriver struct {
	service *aztables.ServiceClient
	node    string
}

// REST returns a driver that uses Azure's SDK, which cannot put an empty PartitionKey in a URL.
// The driver reads entities from the responses themselves, since the SDK turns a Double of 5.0 into an Int32.
func REST(t testing.TB, e harness.Endpoint, policies ...policy.Policy) Driver {
	return restDriver{Azure(t, e, append([]policy.Policy{orderBy{}}, policies...)...), e.Address(0)}
}

// Both returns a driver of each kind.
func Both(t testing.TB, e harness.Endpoint) []Driver { return []Driver{REST(t, e), GRPC(t, e)} }

func (d restDriver) String() string { return fmt.Sprintf("REST to %s", d.node) }

func (d restDriver) CreateTable(ctx context.Context, name string) error {
	_, err := d.service.CreateTable(ctx, name, nil)
	return explain(err)
}

func (d restDriver) DeleteTable(ctx context.Context, name string) error {
	_, err := d.service.DeleteTable(ctx, name, nil)
	return explain(err)
}

func (d restDriver) ListTables(ctx context.Context, q client.TableQuery) (page client.TablePage, err error) {
	options := &aztables.ListTablesOptions{Filter: optional(q.Filter), Top: optional(int32(q.PageSize)), NextTableName: optional(q.Token)}
	response, err := d.service.NewListTablesPager(options).NextPage(ctx)
	for _, table := range response.Tables {
		page.Names = append(page.Names, *table.Name)
	}
	page.Next = orZero(response.NextTableName)
	return page, explain(err)
}

func (d restDriver) Get(ctx context.Context, table, partitionKey, rowKey string) (client.Entity, error) {
	var raw *http.Response
	response, err := d.service.NewClient(table).GetEntity(policy.WithCaptureResponse(ctx, &raw), partitionKey, rowKey, nil)
	if err != nil {
		return client.Entity{}, explain(err)
	}
	var members jsonEntity
	if err := runtime.UnmarshalAsJSON(raw, &members); err != nil {
		return client.Entity{}, err
	}
	e, err := members.decode()
	if err == nil && string(e.ETag) != string(response.ETag) {
		err = fmt.Errorf("the body's ETag is %s, but the header's is %s", e.ETag, response.ETag)
	}
	return e, err
}

func (d restDriver) Query(ctx context.Context, table string, q client.Query) (page client.Page, err error) {
	partitionToken, rowToken, _ := strings.Cut(q.Token, " ")
	options := &aztables.ListEntitiesOptions{
		Filter: optional(q.Filter), Top: optional(int32(q.PageSize)),
		NextPartitionKey: optional(partitionToken), NextRowKey: optional(rowToken),
	}
	if len(q.Select) > 0 {
		options.Select = new("PartitionKey,RowKey,Timestamp," + strings.Join(q.Select, ","))
	}
	var raw *http.Response
	ctx = context.WithValue(ctx, orderBy{}, q.OrderBy)
	response, err := d.service.NewClient(table).NewListEntitiesPager(options).NextPage(policy.WithCaptureResponse(ctx, &raw))
	if err != nil {
		return page, explain(err)
	}
	var body struct{ Value []jsonEntity }
	if err := runtime.UnmarshalAsJSON(raw, &body); err != nil {
		return page, err
	}
	page.Entities = make([]client.Entity, len(body.Value))
	for i, members := range body.Value {
		if page.Entities[i], err = members.decode(); err != nil {
			return page, err
		}
	}
	if response.NextPartitionKey != nil {
		page.Next = *response.NextPartitionKey + " " + orZero(response.NextRowKey)
	}
	return page, nil
}

var updateModes = map[Kind]aztables.UpdateMode{
	Replace: aztables.UpdateModeReplace, InsertOrReplace: aztables.UpdateModeReplace,
	Merge: aztables.UpdateModeMerge, InsertOrMerge: aztables.UpdateModeMerge,
}

func (d restDriver) Write(ctx context.Context, table string, ops ...Op) (client.ETag, error) {
	if len(ops) != 1 {
		return d.batch(ctx, table, ops)
	}
	var raw *http.Response
	ctx = policy.WithCaptureResponse(ctx, &raw)
	op, entities, ifMatch := ops[0], d.service.NewClient(table), new(azcore.ETag(ops[0].IfMatch))
	body, err := encodeJSON(op.Entity)
	if err != nil {
		return "", err
	}
	switch op.Kind {
	case Insert:
		_, err = entities.AddEntity(ctx, body, nil)
	case Replace, Merge:
		_, err = entities.UpdateEntity(ctx, body, &aztables.UpdateEntityOptions{IfMatch: ifMatch, UpdateMode: updateModes[op.Kind]})
	case InsertOrReplace, InsertOrMerge:
		_, err = entities.UpsertEntity(ctx, body, &aztables.UpsertEntityOptions{UpdateMode: updateModes[op.Kind]})
	case Delete:
		_, err = entities.DeleteEntity(ctx, op.Entity.PartitionKey, op.Entity.RowKey, &aztables.DeleteEntityOptions{IfMatch: ifMatch})
	}
	if err != nil {
		return "", explain(err)
	}
	return client.ETag(raw.Header.Get("ETag")), nil
}

var transactionTypes = map[Kind]aztables.TransactionType{
	Insert: aztables.TransactionTypeAdd, Delete: aztables.TransactionTypeDelete,
	Replace: aztables.TransactionTypeUpdateReplace, InsertOrReplace: aztables.TransactionTypeInsertReplace,
	Merge: aztables.TransactionTypeUpdateMerge, InsertOrMerge: aztables.TransactionTypeInsertMerge,
}

var etagHeader = regexp.MustCompile(`\r\nETag: (.*)\r\n`)

func (d restDriver) batch(ctx context.Context, table string, ops []Op) (client.ETag, error) {
	actions := make([]aztables.TransactionAction, len(ops))
	for i, op := range ops {
		e := op.Entity
		if op.Kind != Insert {
			// In a batch the SDK copies the body's keys into the URL, and leaves doubling their quotes to its caller.
			e.PartitionKey, e.RowKey = strings.ReplaceAll(e.PartitionKey, "'", "''"), strings.ReplaceAll(e.RowKey, "'", "''")
		}
		body, err := encodeJSON(e)
		if err != nil {
			return "", err
		}
		actions[i] = aztables.TransactionAction{ActionType: transactionTypes[op.Kind], Entity: body, IfMatch: optional(azcore.ETag(op.IfMatch))}
	}
	var raw *http.Response
	if _, err := d.service.NewClient(table).SubmitTransaction(policy.WithCaptureResponse(ctx, &raw), actions, nil); err != nil {
		return "", explain(err)
	}
	body, err := runtime.Payload(raw)
	if match := etagHeader.FindSubmatch(body); match != nil {
		return client.ETag(match[1]), nil
	}
	return "", err
}

var (
	errorBody    = regexp.MustCompile(`\{"odata\.error".*\}`)
	culpritIndex = regexp.MustCompile(`^(\d+):`)
)

// explain adds a *client.Error to an error response, taking it from inside a batch's answer if need be.
func explain(err error) error {
	failure, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return err
	}
	var body struct {
		Error struct {
			Code    string
			Message struct{ Value string }
		} `json:"odata.error"`
	}
	payload, readErr := runtime.Payload(failure.RawResponse)
	if readErr != nil || json.Unmarshal(errorBody.Find(payload), &body) != nil {
		return err
	}
	refusal := &client.Error{Code: body.Error.Code, Message: body.Error.Message.Value, Operation: client.NoOperation}
	if match := culpritIndex.FindStringSubmatch(refusal.Message); match != nil {
		refusal.Operation, _ = strconv.Atoi(match[1])
	}
	return errors.Join(refusal, err)
}

func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func orZero(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
