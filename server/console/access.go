package console

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"strconv"
	"time"

	"trestle/partition/errcode"
	"trestle/server/auth"
)

// Endpoints is where clients reach this node.
type Endpoints struct {
	// Host is empty if the name by which a browser reached the console will do.
	Host       string
	REST, GRPC int
	TLS        bool
}

func (e Endpoints) url(r *request, port int) string {
	return e.scheme() + "://" + net.JoinHostPort(cmp.Or(e.Host, hostOf(r.Request)), strconv.Itoa(port))
}

func (e Endpoints) scheme() string {
	if e.TLS {
		return "https"
	}
	return "http"
}

func (e Endpoints) connectionString(r *request, credential string) string {
	return fmt.Sprintf("DefaultEndpointsProtocol=%s;AccountName=%s;%s;TableEndpoint=%s/%[2]s;GrpcEndpoint=%[5]s",
		e.scheme(), r.account, credential, e.url(r, e.REST), e.url(r, e.GRPC))
}

// connectionString has the key that the viewer signed in with, and never the account's other one.
func (c *console) connectionString(_ context.Context, r *request, _ inTable) (any, error) {
	return c.Endpoints.connectionString(r, "AccountKey="+base64.StdEncoding.EncodeToString(r.key)), nil
}

// sasArgs has no table for an account SAS.
type sasArgs struct {
	inTable
	Permissions  string `json:"permissions"`
	Hours        uint16 `json:"hours"`
	PartitionKey string `json:"partitionKey"`
}

func (c *console) makeSAS(_ context.Context, r *request, args sasArgs) (any, error) {
	if args.Permissions == "" {
		return nil, errcode.New(errcode.InvalidInput, "A SAS needs at least one permission.")
	}
	sas := auth.SASRequest{
		Table: args.Table, ResourceTypes: "sco", Permissions: args.Permissions, Expiry: time.Now().Add(time.Duration(args.Hours) * time.Hour),
		HTTPSOnly: c.Endpoints.TLS, StartPartitionKey: args.PartitionKey, EndPartitionKey: args.PartitionKey,
	}
	query, err := sas.Sign(r.account, r.key)
	if err != nil {
		return nil, errcode.New(errcode.InvalidInput, "The SAS cannot be made: %v.", err)
	}
	return map[string]string{"sas": query.Encode(), "connectionString": c.Endpoints.connectionString(r, "SharedAccessSignature="+query.Encode())}, nil
}
