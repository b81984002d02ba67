package client

import (
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const secret = "c2VjcmV0c2VjcmV0MQ=="

func TestConnectionStrings(t *testing.T) {
	const key = "AccountName=shop;AccountKey=" + secret + ";"
	for text, want := range map[string]struct {
		account   string
		endpoints []endpoint
	}{
		"UseDevelopmentStorage=true":                                       {"devstoreaccount1", []endpoint{{"127.0.0.1:10003", false}}},
		" usedevelopmentstorage = TRUE ;;":                                 {"devstoreaccount1", []endpoint{{"127.0.0.1:10003", false}}},
		"UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://box": {"devstoreaccount1", []endpoint{{"box:10003", false}}},
		key + "TableEndpoint=https://db.example:8443/shop;BlobEndpoint=x;": {"shop", []endpoint{{"db.example:8444", true}}},
		key + "TableEndpoint=http://[::1]:10002/shop":                      {"shop", []endpoint{{"[::1]:10003", false}}},
		key + "TableEndpoint=http://a:1;GrpcEndpoint=https://b, http://c/,http://d:9": {
			"shop", []endpoint{{"b:443", true}, {"c:80", false}, {"d:9", false}},
		},
		"TableEndpoint=http://127.0.0.1:7/shop;SharedAccessSignature=?sv=1&sig=x":   {"shop", []endpoint{{"127.0.0.1:8", false}}},
		"TableEndpoint=https://shop.db.example:7/;SharedAccessSignature=sv=1&sig=x": {"shop", []endpoint{{"shop.db.example:8", true}}},
	} {
		got, err := parseConnectionString(text, nil)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		if diff := cmp.Diff(want.endpoints, got.endpoints, cmp.AllowUnexported(endpoint{})); diff != "" {
			t.Errorf("%s: endpoints (-want +got):\n%s", text, diff)
		}
		if account := got.credentials("", "")[1]; account != want.account {
			t.Errorf("%s: account = %q, want %q", text, account, want.account)
		}
	}
}

func TestBadConnectionStringsAreExplainedWithoutTheirSecrets(t *testing.T) {
	const key, at = "AccountName=shop;AccountKey=" + secret + ";", "TableEndpoint=http://127.0.0.1:1;"
	for text, want := range map[string]string{
		"":                                                      "needs a TableEndpoint",
		key + "EndpointSuffix=core.windows.net":                 "needs a TableEndpoint",
		"UseDevelopmentStorage=false":                           "can only be true",
		at + "AccountName=shop;" + secret:                       "part 3 is not a known setting",
		key + key + at:                                          "AccountName is given twice",
		key + "TableEndpoint=https://db/shop":                   "add a GrpcEndpoint",
		key + "TableEndpoint=http://db:65535":                   "add a GrpcEndpoint",
		key + "TableEndpoint=" + secret:                         "starts with http",
		key + "GrpcEndpoint=db:10003":                           "starts with http",
		key + "GrpcEndpoint=http://a:1,":                        "starts with http",
		key + "GrpcEndpoint=http://a:70000":                     "from 1 to 65535",
		key + "GrpcEndpoint=http://a:1/shop":                    "cannot have a path",
		at + "AccountName=shop":                                 "either an AccountKey or a SharedAccessSignature",
		at + key + "SharedAccessSignature=sig=x":                "either an AccountKey or a SharedAccessSignature",
		"UseDevelopmentStorage=true;SharedAccessSignature=":     "either an AccountKey or a SharedAccessSignature",
		at + "AccountKey=" + secret:                             "needs an AccountName",
		at + "AccountName=é;AccountKey=" + secret:               "must be ASCII",
		at + "AccountName=shop;AccountKey=!" + secret:           "not base64",
		at + "AccountName=shop;SharedAccessSignature=" + secret: "with its sig",
	} {
		_, err := New(text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[:8]) {
			t.Errorf("%s: error = %v, want one that says %q and keeps the secret", text, err, want)
		}
	}
}

func TestOnlyAnAccountWithNoEndpointIsAzures(t *testing.T) {
	for more, want := range map[string]string{
		"":                                       "shop at https://shop.table.core.windows.net",
		"TableEndpoint=http://a:1/shop/":         "shop at http://a:1/shop",
		"TableEndpoint=;GrpcEndpoint=http://a:2": "shop at http://a:2",
		"TableEndpoint=":                         "connection string: a TableEndpoint must be a URL that starts with http:// or https://",
	} {
		account, err := ParseAccount("AccountName=shop;AccountKey=" + secret + ";" + more)
		got := account.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", more, got, want)
		}
	}
}

func TestPrintingAClientShowsNoSecret(t *testing.T) {
	for _, credential := range []string{"AccountKey=" + secret, "SharedAccessSignature=sig=" + secret} {
		c := open(t, "AccountName=shop;TableEndpoint=http://127.0.0.1:1;"+credential)
		printed := fmt.Sprintf("%+v", c)
		if strings.Contains(printed, secret[:8]) || strings.Contains(printed, "115 101 99") {
			t.Errorf("a client prints as %s", printed)
		}
	}
}

func TestAnAccountsConnectionStringReadsBack(t *testing.T) {
	const rest = "TableEndpoint=https://db.example:7/shop"
	owner := Account{Name: "shop", Key: []byte("key"), TableEndpoint: "https://db.example:7/shop"}
	listing := owner
	listing.GrpcEndpoint = "https://a:1,https://b:2"
	signature := url.Values{"sig": {"x+y="}, "spk": {"a b;"}}
	for want, account := range map[string]Account{
		"DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=a2V5;" + rest:                                           owner,
		"DefaultEndpointsProtocol=https;AccountName=shop;AccountKey=a2V5;" + rest + ";GrpcEndpoint=https://a:1,https://b:2": listing,
		rest + ";SharedAccessSignature=sig=x%2By%3D&spk=a%20b%3B":                                                           owner.WithSAS(signature),
	} {
		if got := account.ConnectionString(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if back, err := ParseAccount(want); err != nil || !reflect.DeepEqual(back, account) {
			t.Errorf("%s reads back as %#v, %v", want, back, err)
		}
	}
}

func TestAnAccountIsShownWithoutASignatureInItsEndpoint(t *testing.T) {
	account, err := ParseAccount("AccountName=shop;TableEndpoint=https://user:password@db:10002/shop?sv=1&sig=" + secret + ";SharedAccessSignature=sv=1&sig=" + secret)
	if got := account.String(); err != nil || got != "shop at https://db:10002/shop" {
		t.Errorf("got %q, %v", got, err)
	}
}
