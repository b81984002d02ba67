package client

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Account is what a connection string says, for tools that sign requests themselves or speak REST.
type Account struct {
	Name string
	// One of Key and SAS is set, unless tokens stand in for both. SAS is the query of a URL.
	Key []byte
	SAS string
	// TableEndpoint has no final slash. If the string leaves it to be worked out, it is Azure's.
	TableEndpoint string
	GrpcEndpoint  string
	// DefaultsToAzure says that the string has no endpoint and no EndpointSuffix, so nothing in it names Azure's host.
	DefaultsToAzure bool
}

// String leaves out the credentials.
func (a Account) String() string {
	// The endpoint may be a SAS URL that was pasted whole.
	endpoint, _, _ := strings.Cut(cmp.Or(a.TableEndpoint, a.GrpcEndpoint), "?")
	return a.Name + " at " + userInfo.ReplaceAllString(endpoint, "//")
}

var userInfo = regexp.MustCompile(`//[^/]*@`)

// ParseAccount reads a connection string, which may be for Azure or any other table service.
// With [WithTokenSource], the string needs no credential.
func ParseAccount(connectionString string, opts ...Option) (Account, error) {
	s, err := parseSettings(connectionString)
	if err == nil && optionsOf(opts).tokens != nil {
		delete(s, "AccountKey")
		delete(s, "SharedAccessSignature")
		err = s.checkAccount()
	} else if err == nil {
		_, err = s.credentials()
	}
	// An endpoint that is given but empty must not lead to Azure.
	if endpoint, given := s["TableEndpoint"]; err == nil && (endpoint != "" || given && s["GrpcEndpoint"] == "") {
		_, err = parseURL("TableEndpoint", endpoint)
	}
	if err != nil {
		return Account{}, fmt.Errorf("connection string: %w", err)
	}
	a := Account{
		Name: s.account(), SAS: strings.TrimPrefix(s["SharedAccessSignature"], "?"),
		TableEndpoint: strings.TrimRight(s["TableEndpoint"], "/"), GrpcEndpoint: s["GrpcEndpoint"],
	}
	if a.SAS == "" {
		a.Key, _ = base64.StdEncoding.DecodeString(s["AccountKey"]) // The credentials have been checked.
	}
	if a.TableEndpoint == "" && a.GrpcEndpoint == "" {
		a.TableEndpoint = fmt.Sprintf("%s://%s.table.%s", cmp.Or(s["DefaultEndpointsProtocol"], "https"), a.Name, cmp.Or(s["EndpointSuffix"], "core.windows.net"))
		a.DefaultsToAzure = s["EndpointSuffix"] == ""
	}
	return a, nil
}

// WithSAS returns the account with a shared access signature in place of its credential.
func (a Account) WithSAS(signature url.Values) Account {
	// Not every client reads a plus as a space.
	a.Key, a.SAS = nil, strings.ReplaceAll(signature.Encode(), "+", "%20")
	return a
}

// SignedURL returns the address of a table, or with "" of the account, with the SAS as its query.
func (a Account) SignedURL(table string) string { return a.TableEndpoint + "/" + table + "?" + a.SAS }

// ConnectionString returns the account as a connection string, with its credential.
// Several of Azure's SDKs refuse one that has a GrpcEndpoint, so leave that empty in a string for them.
func (a Account) ConnectionString() string {
	endpoints := "TableEndpoint=" + a.TableEndpoint
	if a.GrpcEndpoint != "" {
		endpoints += ";GrpcEndpoint=" + a.GrpcEndpoint
	}
	if a.SAS != "" {
		// Given an AccountName beside a SAS, Azure's Go SDK ignores the endpoint and sends the signature to Azure.
		return endpoints + ";SharedAccessSignature=" + a.SAS
	}
	scheme, _, _ := strings.Cut(cmp.Or(a.TableEndpoint, a.GrpcEndpoint), "://")
	return fmt.Sprintf("DefaultEndpointsProtocol=%s;AccountName=%s;AccountKey=%s;%s", scheme, a.Name, base64.StdEncoding.EncodeToString(a.Key), endpoints)
}

// NeedsGrpcEndpoint reports whether [New] would reach none of the account's gRPC endpoints from its TableEndpoint alone.
func (a Account) NeedsGrpcEndpoint() bool {
	if a.GrpcEndpoint == "" {
		return false
	}
	s := settings{"TableEndpoint": a.TableEndpoint, "GrpcEndpoint": a.GrpcEndpoint}
	listed, _ := s.endpoints() // A list with an error holds none.
	implied, err := s.besideTableEndpoint()
	return err != nil || !slices.Contains(listed, implied)
}
