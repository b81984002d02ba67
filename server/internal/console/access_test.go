package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"trestle/test/must"
)

func TestConnectionStringsSuitAzuresSDKs(t *testing.T) {
	c := &console{Config: Config{Endpoints: Endpoints{REST: 7, GRPC: 8}}}
	r := &request{exchange: &exchange{Request: httptest.NewRequest(http.MethodPost, "http://127.0.0.1:11/", nil)}, account: "shop", key: []byte("key")}
	const rest = "http://127.0.0.1:7/shop"
	const want = "DefaultEndpointsProtocol=http;AccountName=shop;AccountKey=a2V5;TableEndpoint=" + rest
	if got, err := c.connectionString(t.Context(), r, inTable{}); got != want {
		t.Errorf("got %v, %v; want %s", got, err, want)
	}

	answer := must.Get(c.makeSAS(t.Context(), r, sasArgs{inTable: inTable{Table: "Orders"}, Permissions: "r", Hours: 1, PartitionKey: "a b"}))
	made := answer.(map[string]string)
	if sas := made["sas"]; !strings.Contains(sas, "spk=a%20b") || made["url"] != rest+"/Orders?"+sas ||
		made["connectionString"] != "TableEndpoint="+rest+";SharedAccessSignature="+sas {
		t.Errorf("got %v", made)
	}
	// Making the client sends nothing. Azure's Go SDK takes a SAS in a connection string only for Azure's own hosts.
	if _, err := aztables.NewServiceClientFromConnectionString(made["connectionString"], nil); err == nil {
		t.Error("Azure's Go SDK would send the signature to Azure")
	}
}
