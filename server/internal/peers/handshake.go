package peers

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"regexp"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"trestle/proto/clusterpb"
	"trestle/proto/errcode"
	"trestle/router/audit"
	"trestle/server/internal/conns"
	"trestle/server/secret"
)

// The server name of a handshake says which key the caller means to prove. None of these is ever looked up.
const (
	// These follow a link's id and an operator's name. Any other name stands for the cluster secret.
	linkDomain     = ".link.trestle.invalid"
	operatorDomain = ".operator.trestle.invalid"
	// A node gives the first, and a command the second.
	fromNode    = "peer"
	fromCommand = "node"
)

var errUnknownCredential = errors.New("it does not know the credential, which has been revoked or is another cluster's; " +
	"or it has had no word from the catalog since it started; or that is not a node's --port")

// caller is the other end of a connection to the cluster port.
type caller struct {
	credentials.AuthInfo
	kind callerKind
	// name and key are a link's or an operator's.
	name    string
	key     ed25519.PublicKey
	address netip.Addr
	conn    *conns.Conn
}

type callerKind int

const (
	holdsSecret callerKind = iota + 1
	holdsLink
	holdsCredential
)

func callerOf(ctx context.Context) *caller {
	from, _ := peer.FromContext(ctx)
	return from.AuthInfo.(*caller)
}

// handshakes is the cluster port's transport credentials.
type handshakes struct {
	credentials.TransportCredentials
	*ServerConfig
	ofSecret *tls.Config
}

func (h handshakes) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	from, _ := netip.ParseAddrPort(raw.RemoteAddr().String())
	c, serverName := &caller{address: from.Addr(), conn: conns.Of(raw)}, ""
	conn, info, err := credentials.NewTLS(&tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		serverName = hello.ServerName
		return h.settingsFor(c, serverName)
	}}).ServerHandshake(raw)
	if err != nil {
		if c.kind != 0 && isRefusal(err, serverName) {
			h.Trail.Note(&audit.Actor{Address: c.address}, audit.Event{Action: audit.Authenticate, Detail: c.claim()}, string(errcode.AuthenticationFailed))
		}
		return nil, nil, err
	}
	// An operator's connection is safe from eviction only during a call, so that no credential can crowd the nodes out.
	if c.AuthInfo = info; c.kind != holdsCredential {
		c.conn.Begin()
	}
	return conn, c, nil
}

// settingsFor fills in who the caller claims to be, and returns the settings under which nobody else can finish the handshake.
func (h handshakes) settingsFor(c *caller, serverName string) (*tls.Config, error) {
	var own secret.End
	if id, named := strings.CutSuffix(serverName, linkDomain); named {
		link := h.Catalog.Link(id)
		c.kind, c.name, own = holdsLink, id, secret.End{Seed: link.GetPrivateKey(), Other: link.GetStandbyKey()}
	} else if name, named := strings.CutSuffix(serverName, operatorDomain); named {
		operator := h.operator(name)
		c.kind, c.name, own = holdsCredential, name, secret.End{Seed: operator.GetSecret(), Other: operator.GetPublicKey()}
	} else {
		c.kind = holdsSecret
		return h.ofSecret, nil
	}
	if c.key = own.Other; len(own.Seed) != ed25519.SeedSize {
		return nil, errUnknownCredential
	}
	return own.TLS()
}

func (cfg *ServerConfig) operator(name string) *clusterpb.Principal {
	if found := clusterpb.FindPrincipals(cfg.Catalog.Principals(""), clusterpb.Principal_KIND_KEY, name); len(found) > 0 {
		return found[0]
	}
	return nil
}

var plainName = regexp.MustCompile(`^[a-z0-9-]{1,40}$`)

// claim says what a caller has failed to prove.
func (c *caller) claim() string {
	switch {
	case c.kind == holdsSecret:
		return "as cluster-secret"
	case !plainName.MatchString(c.name):
		return ""
	case c.kind == holdsLink:
		return "as link/" + c.name
	default:
		return "as operator/" + c.name
	}
}

// isRefusal reports whether a handshake has failed over keys. The caller checks first, so a wrong secret arrives as its alert.
// A node's alert means only that another node now has the address, since one with a wrong secret learns no addresses.
func isRefusal(err error, serverName string) bool {
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "remote error" {
		return serverName != fromNode
	}
	return !isBreak(err)
}

func isBreak(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && (failure.Op == "read" || failure.Op == "write") || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// explaining is the transport credentials of an operator's credential. A node that does not know one can't say so.
type explaining struct {
	credentials.TransportCredentials
}

func (e explaining) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := e.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil && !isBreak(err) {
		err = errUnknownCredential
	}
	return conn, info, err
}
