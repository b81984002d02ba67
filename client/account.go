package client

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
)

// Account is what a connection string says, for tools that sign requests themselves or speak REST.
type Account struct {
	Name string
	// One of Key and SAS is set. SAS is the query of a URL.
	Key []byte
	SAS string
	// TableEndpoint has no final slash. If the string leaves it to be worked out, it is Azure's.
	TableEndpoint string
	GrpcEndpoint  string
}

// String leaves out the credentials.
func (a Account) String() string { return a.Name + " at " + cmp.Or(a.TableEndpoint, a.GrpcEndpoint) }

// ParseAccount reads a connection string, which may be for Azure or any other table service.
func ParseAccount(connectionString string) (Account, error) {
	s, err := splitSettings(connectionString)
	if err == nil {
		err = s.applyDevelopmentDefaults()
	}
	if err == nil {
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
	}
	return a, nil
}
