// Package note shows that a connection string works: it writes one entity over REST, and reads it back over gRPC.
package note

import (
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/client"
	"trestle/test/must"
)

// Table returns Azure's client of the table "notes". It never retries.
func Table(t *testing.T, connectionString string, transport policy.Transporter) *aztables.Client {
	t.Helper()
	options := azcore.ClientOptions{Transport: transport, Retry: policy.RetryOptions{MaxRetries: -1}}
	service, err := aztables.NewServiceClientFromConnectionString(connectionString, &aztables.ClientOptions{ClientOptions: options})
	must.OK(t, err)
	return service.NewClient("notes")
}

// JSON is the entity.
const JSON = `{"PartitionKey": "p", "RowKey": "r", "Text": "kept"}`

// Write makes the table and inserts the entity, over REST.
func Write(t *testing.T, connectionString string, transport policy.Transporter) {
	t.Helper()
	table := Table(t, connectionString, transport)
	_, err := table.CreateTable(t.Context(), nil)
	must.OK(t, err)
	_, err = table.AddEntity(t.Context(), []byte(JSON), nil)
	must.OK(t, err)
}

// Want reads the entity back, over gRPC.
func Want(t *testing.T, connectionString string, options ...client.Option) {
	t.Helper()
	c, err := client.New(connectionString, options...)
	must.OK(t, err)
	defer c.Close()
	e, err := c.Table("notes").Get(t.Context(), "p", "r")
	if err != nil || e.Get("Text") != "kept" {
		t.Fatalf("read %v and %v, want the note", e, err)
	}
}
