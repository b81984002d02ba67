package bench

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"trestle/client"
)

// account is how to reach a storage account over REST.
type account struct {
	name     string
	endpoint *url.URL
	// It has either a key, or the query of a shared access signature.
	key []byte
	sas string
}

// setting returns one value of a connection string, or "".
func setting(connectionString, name string) string {
	for part := range strings.SplitSeq(connectionString, ";") {
		if found, value, _ := strings.Cut(part, "="); strings.EqualFold(strings.TrimSpace(found), name) {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// parseAccount quotes nothing in its errors, since a typo can put a key anywhere.
func parseAccount(connectionString string) (account, error) {
	parsed, err := client.ParseAccount(connectionString)
	if err != nil {
		return account{}, err
	}
	// Load goes to Azure, which charges for it, only if the string names Azure's domain.
	namesPlace := slices.ContainsFunc([]string{"TableEndpoint", "EndpointSuffix", "UseDevelopmentStorage"},
		func(name string) bool { return setting(connectionString, name) != "" })
	endpoint, err := url.Parse(parsed.TableEndpoint)
	if !namesPlace || err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return account{}, errors.New("connection string: it needs a TableEndpoint, an EndpointSuffix or UseDevelopmentStorage=true")
	}
	sas, _ := url.ParseQuery(parsed.SAS) // ParseAccount has checked it.
	return account{name: parsed.Name, endpoint: endpoint, key: parsed.Key, sas: sas.Encode()}, nil
}
