package load

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"strings"

	"trestle/proto/tablepb"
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
func parseAccount(connectionString string) (a account, err error) {
	get := func(name string) string { return setting(connectionString, name) }
	name, key, sas, endpoint := get("AccountName"), get("AccountKey"), get("SharedAccessSignature"), get("TableEndpoint")
	if strings.EqualFold(get("UseDevelopmentStorage"), "true") {
		name, key = cmp.Or(name, tablepb.DevAccount), cmp.Or(key, tablepb.DevKey)
		host := cmp.Or(strings.TrimSuffix(get("DevelopmentStorageProxyUri"), "/"), "http://127.0.0.1")
		endpoint = cmp.Or(endpoint, host+":10002/"+name)
	}
	// Only a string that names Azure's domain leads there, so that a mistyped TableEndpoint does not.
	if suffix := get("EndpointSuffix"); endpoint == "" && suffix != "" {
		endpoint = cmp.Or(get("DefaultEndpointsProtocol"), "https") + "://" + name + ".table." + suffix
	}
	a.name = name
	if a.endpoint, err = url.Parse(strings.TrimSuffix(endpoint, "/")); err != nil ||
		a.endpoint.Scheme != "http" && a.endpoint.Scheme != "https" || a.endpoint.Hostname() == "" {
		return a, errors.New("it needs a TableEndpoint that starts with http:// or https://, an EndpointSuffix or UseDevelopmentStorage=true")
	}
	if sas != "" {
		query, err := url.ParseQuery(strings.TrimPrefix(sas, "?"))
		if err != nil || !query.Has("sig") {
			return a, errors.New("the SharedAccessSignature must be the query of a SAS URL, with its sig")
		}
		a.sas = query.Encode()
		return a, nil
	}
	if name == "" || url.PathEscape(name) != name {
		return a, errors.New("it needs an AccountName of letters and digits")
	}
	if a.key, err = base64.StdEncoding.DecodeString(key); err != nil || key == "" {
		return a, errors.New("it needs an AccountKey in base64, or a SharedAccessSignature")
	}
	return a, nil
}
