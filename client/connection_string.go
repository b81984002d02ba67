package client

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"trestle/proto/tablepb"
)

const developmentPort = "10002"

// settingNames include those of Azure's other services, so that a storage account's full connection string is accepted.
var settingNames = []string{
	"UseDevelopmentStorage", "DevelopmentStorageProxyUri", "AccountName", "AccountKey",
	"SharedAccessSignature", "TableEndpoint", "GrpcEndpoint",
	"DefaultEndpointsProtocol", "EndpointSuffix", "BlobEndpoint", "QueueEndpoint", "FileEndpoint",
	"TableSecondaryEndpoint", "BlobSecondaryEndpoint", "QueueSecondaryEndpoint", "FileSecondaryEndpoint",
}

type endpoint struct {
	address string
	secure  bool
}

type connection struct {
	endpoints   []endpoint
	credentials credentialsFunc
	tokens      *tokens
}

// settings are those of a connection string. No error quotes one, since a typo can put a key anywhere.
type settings map[string]string

func parseConnectionString(text string, source TokenSource) (connection, error) {
	s, err := parseSettings(text)
	if err != nil {
		return connection{}, err
	}
	endpoints, err := s.endpoints()
	if err != nil {
		return connection{}, err
	}
	if source == nil {
		credentials, err := s.credentials()
		return connection{endpoints: endpoints, credentials: credentials}, err
	}
	if slices.ContainsFunc(endpoints, func(e endpoint) bool { return !e.secure }) {
		return connection{}, errors.New("a bearer token is sent only over TLS, so every endpoint must be https")
	}
	t := &tokens{source: source, account: s.account()}
	return connection{endpoints, t.credentials, t}, s.checkAccount()
}

func parseSettings(text string) (settings, error) {
	s := settings{}
	for i, part := range strings.Split(text, ";") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		name, value, hasValue := strings.Cut(part, "=")
		known := slices.IndexFunc(settingNames, func(n string) bool { return strings.EqualFold(n, strings.TrimSpace(name)) })
		if !hasValue || known < 0 {
			return nil, fmt.Errorf("part %d is not a known setting, such as AccountName=NAME", i+1)
		}
		name = settingNames[known]
		if _, repeated := s[name]; repeated {
			return nil, fmt.Errorf("%s is given twice", name)
		}
		s[name] = strings.TrimSpace(value)
	}
	return s, s.applyDevelopmentDefaults()
}

func (s settings) applyDevelopmentDefaults() error {
	value, given := s["UseDevelopmentStorage"]
	if !given {
		return nil
	}
	if !strings.EqualFold(value, "true") {
		return errors.New("UseDevelopmentStorage can only be true")
	}
	host, err := parseURL("DevelopmentStorageProxyUri", cmp.Or(s["DevelopmentStorageProxyUri"], "http://127.0.0.1"))
	if err != nil {
		return err
	}
	s["AccountName"] = cmp.Or(s["AccountName"], tablepb.DevAccount)
	host.Host, host.Path = net.JoinHostPort(host.Hostname(), developmentPort), "/"+s["AccountName"]
	s["TableEndpoint"] = cmp.Or(s["TableEndpoint"], host.String())
	if _, limited := s["SharedAccessSignature"]; !limited {
		s["AccountKey"] = cmp.Or(s["AccountKey"], tablepb.DevKey)
	}
	return nil
}

func (s settings) endpoints() ([]endpoint, error) {
	if s["GrpcEndpoint"] == "" {
		e, err := s.besideTableEndpoint()
		return []endpoint{e}, err
	}
	var endpoints []endpoint
	for text := range strings.SplitSeq(s["GrpcEndpoint"], ",") {
		u, err := parseURL("GrpcEndpoint", strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		if strings.Trim(u.Path, "/") != "" {
			return nil, errors.New("a GrpcEndpoint cannot have a path")
		}
		// The net package knows the ports of "http" and "https" by name.
		port, err := net.LookupPort("tcp", cmp.Or(u.Port(), u.Scheme))
		if err != nil || port == 0 {
			return nil, errors.New("a GrpcEndpoint's port must be from 1 to 65535")
		}
		endpoints = append(endpoints, endpointAt(u, port))
	}
	return endpoints, nil
}

// besideTableEndpoint returns a node's gRPC endpoint, which is one port above its REST endpoint.
func (s settings) besideTableEndpoint() (endpoint, error) {
	if s["TableEndpoint"] == "" {
		return endpoint{}, errors.New("it needs a TableEndpoint, a GrpcEndpoint or UseDevelopmentStorage=true")
	}
	u, err := parseURL("TableEndpoint", s["TableEndpoint"])
	if err != nil {
		return endpoint{}, err
	}
	port, err := strconv.Atoi(u.Port())
	if err != nil || port == 0 || port >= math.MaxUint16 {
		return endpoint{}, errors.New("the TableEndpoint has no port that gRPC's could follow; add a GrpcEndpoint")
	}
	return endpointAt(u, port+1), nil
}

func endpointAt(u *url.URL, port int) endpoint {
	return endpoint{address: net.JoinHostPort(u.Hostname(), strconv.Itoa(port)), secure: u.Scheme == "https"}
}

func parseURL(setting, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		return nil, fmt.Errorf("a %s must be a URL that starts with http:// or https://", setting)
	}
	return u, nil
}
