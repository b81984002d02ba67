package clients

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/test/harness"
	"trestle/test/must"
)

// The tests in the folder above take this SDK through tables, types, ETags, batches and paging.
func TestGoSDK(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory", "--ranges", "4")
	key, err := aztables.NewSharedKeyCredential(dev.Account, dev.Key)
	must.OK(t, err)
	service, err := aztables.NewServiceClientFromConnectionString(printedBy(t, dev).withKey,
		&aztables.ClientOptions{ClientOptions: azcore.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}}})
	must.OK(t, err)
	for name, test := range map[string]func(*testing.T, goAccount){
		"TableSAS": goTableSAS, "KeyRange": goKeyRange, "AccountSAS": goAccountSAS,
		"AccessPolicies": goAccessPolicies, "ServiceProperties": goServiceProperties,
	} {
		t.Run(name, func(t *testing.T) {
			a := goAccount{service, service.NewClient(name), name, dev.REST(), key}
			must.OK(t, must.ErrorOf(a.table.CreateTable(t.Context(), nil)))
			for _, key := range strings.Fields("a/1 b/1 b/2 c/1 c/2") {
				must.OK(t, must.ErrorOf(a.table.AddEntity(t.Context(), entityAt(key), nil)))
			}
			test(t, a)
		})
	}
}

// goAccount is an account as its owner sees it, with a table of five entities.
type goAccount struct {
	service        *aztables.ServiceClient
	table          *aztables.Client
	tableName, url string
	key            *aztables.SharedKeyCredential
}

func (a goAccount) sign(t *testing.T, terms aztables.SASSignatureValues) string {
	t.Helper()
	terms.TableName = a.tableName
	token, err := terms.Sign(a.key)
	must.OK(t, err)
	return token
}

func (a goAccount) guest(t *testing.T, token string) *aztables.ServiceClient {
	t.Helper()
	service, err := aztables.NewServiceClientWithNoCredential(a.url+"/?"+token, nil)
	must.OK(t, err)
	return service
}

func inAnHour() time.Time { return time.Now().UTC().Add(time.Hour).Truncate(time.Second) }

func entityAt(key string) []byte {
	partitionKey, rowKey, _ := strings.Cut(key, "/")
	return fmt.Appendf(nil, `{"PartitionKey":%q,"RowKey":%q}`, partitionKey, rowKey)
}

func additions(keys ...string) (actions []aztables.TransactionAction) {
	for _, key := range keys {
		actions = append(actions, aztables.TransactionAction{ActionType: aztables.TransactionTypeAdd, Entity: entityAt(key)})
	}
	return actions
}

func keysIn(t *testing.T, table *aztables.Client) string {
	t.Helper()
	var keys []string
	for pages := table.NewListEntitiesPager(&aztables.ListEntitiesOptions{Top: new(int32(2))}); pages.More(); {
		page, err := pages.NextPage(t.Context())
		must.OK(t, err)
		for _, body := range page.Entities {
			var e aztables.Entity
			must.OK(t, json.Unmarshal(body, &e))
			keys = append(keys, e.PartitionKey+"/"+e.RowKey)
		}
	}
	return strings.Join(keys, " ")
}

func expectRefusal(t *testing.T, err error, code string) {
	t.Helper()
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); !ok || refusal.ErrorCode != code {
		t.Errorf("got %v, want %s", err, code)
	}
}

func goTableSAS(t *testing.T, a goAccount) {
	ctx := t.Context()
	guest := a.guest(t, a.sign(t, aztables.SASSignatureValues{Permissions: "ra", ExpiryTime: inAnHour()}))
	table := guest.NewClient(a.tableName)
	must.OK(t, must.ErrorOf(table.AddEntity(ctx, entityAt("d/1"), nil)))
	must.OK(t, must.ErrorOf(table.SubmitTransaction(ctx, additions("d/2", "d/3"), nil)))
	expectRefusal(t, must.ErrorOf(table.UpsertEntity(ctx, entityAt("d/4"), nil)), "AuthorizationPermissionMismatch")
	expectRefusal(t, must.ErrorOf(table.DeleteEntity(ctx, "a", "1", nil)), "AuthorizationPermissionMismatch")
	expectRefusal(t, must.ErrorOf(table.Delete(ctx, nil)), "AuthorizationFailure")
	expectRefusal(t, must.ErrorOf(guest.NewClient("Another").GetEntity(ctx, "a", "1", nil)), "AuthorizationFailure")
	must.Equal(t, keysIn(t, table), "a/1 b/1 b/2 c/1 c/2 d/1 d/2 d/3")

	for code, terms := range map[string]aztables.SASSignatureValues{
		"AuthenticationFailed":          {ExpiryTime: time.Now().UTC().Add(-time.Minute)},
		"AuthorizationProtocolMismatch": {ExpiryTime: inAnHour(), Protocol: aztables.SASProtocolHTTPS},
		"AuthorizationSourceIPMismatch": {ExpiryTime: inAnHour(), IPRange: aztables.IPRange{Start: []byte{192, 0, 2, 1}}},
	} {
		terms.Permissions = "r"
		expectRefusal(t, must.ErrorOf(a.guest(t, a.sign(t, terms)).NewClient(a.tableName).GetEntity(ctx, "a", "1", nil)), code)
	}
}

func goKeyRange(t *testing.T, a goAccount) {
	ctx := t.Context()
	token := a.sign(t, aztables.SASSignatureValues{
		Permissions: "raud", ExpiryTime: inAnHour(), StartPartitionKey: "b", StartRowKey: "2", EndPartitionKey: "c", EndRowKey: "1",
	})
	// The SDK signs the range, but leaves it out of the token.
	expectRefusal(t, must.ErrorOf(a.guest(t, token).NewClient(a.tableName).GetEntity(ctx, "b", "2", nil)), "AuthenticationFailed")
	table := a.guest(t, token+"&spk=b&srk=2&epk=c&erk=1").NewClient(a.tableName)

	must.OK(t, must.ErrorOf(table.AddEntity(ctx, entityAt("b/3"), nil)))
	expectRefusal(t, must.ErrorOf(table.GetEntity(ctx, "b", "1", nil)), "AuthorizationFailure")
	expectRefusal(t, must.ErrorOf(table.DeleteEntity(ctx, "c", "2", nil)), "AuthorizationFailure")
	failure, ok := errors.AsType[*azcore.ResponseError](must.ErrorOf(table.SubmitTransaction(ctx, additions("c/0", "c/3"), nil)))
	if !ok {
		t.Fatal("a batch that leaves the range was not refused")
	}
	answer, err := runtime.Payload(failure.RawResponse)
	if must.OK(t, err); !strings.Contains(string(answer), `"AuthorizationFailure"`) {
		t.Errorf("a batch that leaves the range got:\n%s", answer)
	}
	must.Equal(t, keysIn(t, table), "b/2 b/3 c/1")
	must.Equal(t, keysIn(t, a.table), "a/1 b/1 b/2 b/3 c/1 c/2")
}

func goAccountSAS(t *testing.T, a goAccount) {
	ctx := t.Context()
	token, err := aztables.AccountSASSignatureValues{Services: "t", ResourceTypes: "co", Permissions: "rlac", ExpiryTime: inAnHour()}.Sign(a.key)
	must.OK(t, err)
	guest := a.guest(t, token.Encode())
	must.OK(t, must.ErrorOf(guest.CreateTable(ctx, "ByGuest", nil)))
	must.OK(t, must.ErrorOf(guest.NewClient("ByGuest").AddEntity(ctx, entityAt("x/y"), nil)))
	expectRefusal(t, must.ErrorOf(guest.DeleteTable(ctx, "ByGuest", nil)), "AuthorizationPermissionMismatch")
	expectRefusal(t, must.ErrorOf(guest.GetProperties(ctx, nil)), "AuthorizationResourceTypeMismatch")
	expectRefusal(t, must.ErrorOf(guest.NewClient("ByGuest").GetAccessPolicy(ctx, nil)), "AuthorizationFailure")
	page, err := guest.NewListTablesPager(&aztables.ListTablesOptions{Filter: new("TableName eq 'ByGuest'")}).NextPage(ctx)
	must.OK(t, err)
	must.Equal(t, len(page.Tables), 1)
	must.Equal(t, keysIn(t, guest.NewClient("ByGuest")), "x/y")

	// This shortcut always asks for HTTPS.
	url, err := a.service.GetAccountSASURL(aztables.AccountSASResourceTypes{Service: true}, aztables.AccountSASPermissions{Read: true}, time.Time{}, inAnHour())
	must.OK(t, err)
	_, query, _ := strings.Cut(url, "?")
	expectRefusal(t, must.ErrorOf(a.guest(t, query).GetProperties(ctx, nil)), "AuthorizationProtocolMismatch")
}

func goAccessPolicies(t *testing.T, a goAccount) {
	ctx := t.Context()
	start := time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	policies := []*aztables.SignedIdentifier{
		{ID: new("readers"), AccessPolicy: &aztables.AccessPolicy{Start: &start, Expiry: new(inAnHour()), Permission: new("r")}},
		{ID: new("past"), AccessPolicy: &aztables.AccessPolicy{Start: &start, Expiry: new(start.Add(time.Hour)), Permission: new("raud")}},
	}
	must.OK(t, must.ErrorOf(a.table.SetAccessPolicy(ctx, &aztables.SetAccessPolicyOptions{TableACL: policies})))
	stored, err := a.table.GetAccessPolicy(ctx, nil)
	must.OK(t, err)
	must.Equal(t, stored.SignedIdentifiers, policies)

	under := func(policy string) *aztables.Client {
		return a.guest(t, a.sign(t, aztables.SASSignatureValues{Identifier: policy})).NewClient(a.tableName)
	}
	must.Equal(t, keysIn(t, under("readers")), "a/1 b/1 b/2 c/1 c/2")
	expectRefusal(t, must.ErrorOf(under("readers").AddEntity(ctx, entityAt("d/1"), nil)), "AuthorizationPermissionMismatch")
	expectRefusal(t, must.ErrorOf(under("past").GetEntity(ctx, "a", "1", nil)), "AuthenticationFailed")

	must.OK(t, must.ErrorOf(a.table.SetAccessPolicy(ctx, &aztables.SetAccessPolicyOptions{})))
	expectRefusal(t, must.ErrorOf(under("readers").GetEntity(ctx, "a", "1", nil)), "AuthenticationFailed")
}

func goServiceProperties(t *testing.T, a goAccount) {
	want := aztables.ServiceProperties{
		Cors: []*aztables.CorsRule{{
			AllowedOrigins: new("https://app.example"), AllowedMethods: new("GET,PUT"),
			AllowedHeaders: new("x-ms-*"), ExposedHeaders: new("ETag"), MaxAgeInSeconds: new(int32(60)),
		}},
		HourMetrics: &aztables.Metrics{
			Version: new("1.0"), Enabled: new(true), IncludeAPIs: new(true),
			RetentionPolicy: &aztables.RetentionPolicy{Enabled: new(true), Days: new(int32(7))},
		},
	}
	must.OK(t, must.ErrorOf(a.service.SetProperties(t.Context(), want, nil)))
	got, err := a.service.GetProperties(t.Context(), nil)
	must.OK(t, err)
	must.Equal(t, got.Cors, want.Cors)
	must.Equal(t, got.HourMetrics, want.HourMetrics)

	statistics, err := a.service.GetStatistics(t.Context(), nil)
	must.OK(t, err)
	must.Equal(t, statistics.GeoReplication.Status, new(aztables.GeoReplicationStatusLive))
}
