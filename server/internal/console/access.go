package console

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"time"

	"trestle/client"
	"trestle/proto/errcode"
	"trestle/router/audit"
	"trestle/server/internal/auth"
)

// Endpoints is where clients reach this node.
type Endpoints struct {
	// Host is empty if the name by which a browser reached the console will do.
	Host       string
	REST, GRPC int
	TLS        bool
}

func (e Endpoints) url(r *request, port int) string {
	scheme := "http://"
	if e.TLS {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(cmp.Or(e.Host, hostOf(r.Request)), strconv.Itoa(port))
}

// account has the key that the viewer signed in with, and never the account's other one.
func (e Endpoints) account(r *request) client.Account {
	account := client.Account{Name: r.account, Key: r.key, TableEndpoint: e.url(r, e.REST) + "/" + r.account, GrpcEndpoint: e.url(r, e.GRPC)}
	// gRPC is on the port after REST's, as clients expect, unless the system chose the ports.
	if !account.NeedsGrpcEndpoint() {
		account.GrpcEndpoint = ""
	}
	return account
}

func needsKey(what string) error {
	return errcode.New(errcode.AuthorizationFailure, "%s is made from a key, and you signed in with a bearer token. Sign in with a key to get one.", what)
}

func (c *console) connectionString(_ context.Context, r *request, _ inTable) (any, error) {
	if r.key == nil {
		return nil, needsKey("A connection string")
	}
	return c.Endpoints.account(r).ConnectionString(), nil
}

// revealKey is recorded, since a session ends within hours but the key that this gives its holder does not.
func (c *console) revealKey(ctx context.Context, r *request, args inTable) (any, error) {
	text, err := c.connectionString(ctx, r, args)
	actor, _ := audit.ActorOf(ctx)
	c.Router.Trail().NoteEach(actor, audit.Event{Action: auth.ReadKeys.String(), Account: r.account, Detail: "its own, in the console"}, audit.Result(err))
	return text, err
}

// sasArgs has no table for an account SAS.
type sasArgs struct {
	inTable
	Permissions  string `json:"permissions"`
	Hours        uint16 `json:"hours"`
	PartitionKey string `json:"partitionKey"`
	// Policy names a stored access policy. The SAS then has only the terms that the policy leaves to it.
	Policy string `json:"policy"`
}

func (c *console) makeSAS(_ context.Context, r *request, args sasArgs) (any, error) {
	if r.key == nil {
		return nil, needsKey("A SAS")
	}
	if args.Permissions == "" && args.Policy == "" {
		return nil, errcode.New(errcode.InvalidInput, "A SAS needs at least one permission.")
	}
	sas := auth.SASRequest{
		Table: args.Table, ResourceTypes: "sco", Permissions: args.Permissions, Policy: args.Policy,
		HTTPSOnly: c.Endpoints.TLS, StartPartitionKey: args.PartitionKey, EndPartitionKey: args.PartitionKey,
	}
	if args.Hours > 0 || args.Policy == "" {
		sas.Expiry = time.Now().Add(time.Duration(args.Hours) * time.Hour)
	}
	query, err := sas.Sign(r.account, r.key)
	if err != nil {
		return nil, errcode.New(errcode.InvalidInput, "The SAS cannot be made: %v.", err)
	}
	signed := c.Endpoints.account(r).WithSAS(query)
	return map[string]string{"sas": signed.SAS, "url": signed.SignedURL(args.Table), "connectionString": signed.ConnectionString()}, nil
}
