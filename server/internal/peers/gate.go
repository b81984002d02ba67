package peers

import (
	"context"
	"crypto/ed25519"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/entity"
	"trestle/proto/errcode"
	"trestle/router/audit"
	"trestle/server/internal/auth"
)

// A node that is cut off from the catalog says so this soon, and the operator's command tries another.
const catalogTimeout = 2 * time.Second

// gate stands before every method of the cluster port.
type gate struct {
	*ServerConfig
	messages prometheus.Counter
}

// admitted is a call that may go ahead.
type admitted struct {
	method
	from       *caller
	credential string
}

func (a *admitted) actor() *audit.Actor {
	return &audit.Actor{Credential: a.credential, Address: a.from.address}
}

func (a *admitted) context(ctx context.Context) context.Context {
	if !a.isOperators() {
		return ctx
	}
	return audit.WithActor(ctx, a.actor())
}

func (g *gate) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	call, err := g.admit(ctx, info.FullMethod, req)
	if err != nil {
		return nil, err
	}
	if call.from.kind == holdsCredential {
		call.from.conn.Begin()
		defer call.from.conn.End()
	}
	g.messages.Add(2)
	resp, err := handle(call.context(ctx), req)
	g.note(&call, req, resp, err)
	return resp, err
}

func (g *gate) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	call, err := g.admit(stream.Context(), info.FullMethod, nil)
	if err != nil {
		return err
	}
	if call.from.kind == holdsCredential {
		call.from.conn.Begin()
		defer call.from.conn.End()
	}
	return handle(srv, &gatedStream{stream, g, call, call.context(stream.Context())})
}

// admit also keeps the calls that name a range or a table by its id to this node's cluster, since two may share a secret.
func (g *gate) admit(ctx context.Context, name string, req any) (call admitted, err error) {
	var listed bool
	if call.method, listed = methods[name]; !listed {
		return call, status.Errorf(codes.PermissionDenied, "no credential allows %s", name)
	}
	call.from = callerOf(ctx)
	if err := g.authorize(ctx, &call, req); err != nil {
		return call, err
	}
	own := g.Cluster()
	if call.from.kind == holdsLink || own != "" && slices.Contains(metadata.ValueFromIncomingContext(ctx, clusterHeader), own) || isForAnyCluster(name) {
		return call, nil
	}
	return call, status.Errorf(otherCluster, "node %s is not in the caller's cluster", g.Node)
}

func (g *gate) authorize(ctx context.Context, call *admitted, req any) (err error) {
	readsKeys := call.readsKeys != nil && call.readsKeys(req)
	var grant auth.Grant
	switch call.from.kind {
	case holdsSecret:
		grant = auth.SecretGrant()
	case holdsLink:
		grant = auth.LinkGrant(call.from.name) // LinkService itself asks the catalog whether the link still stands.
	case holdsCredential:
		if grant, err = g.operatorGrant(ctx, call, call.action == auth.ViewCluster && !readsKeys); err != nil {
			return err
		}
	}
	call.credential = grant.Credential()
	if err = grant.Allow(call.action, auth.Target{}); err == nil && readsKeys {
		err = grant.Allow(auth.ReadKeys, auth.Target{})
	}
	if action, refused := grant.Refused(); refused {
		g.Trail.Note(call.actor(), audit.Event{Action: action.String()}, audit.Result(err))
		return status.Error(codes.PermissionDenied, errcode.From(err).Message)
	}
	return nil
}

// operatorGrant looks the credential up again, since a connection outlives a revocation. A node that may have
// missed one still lets the holder look at the cluster, which is most needed just then.
func (g *gate) operatorGrant(ctx context.Context, call *admitted, onlyLooks bool) (auth.Grant, error) {
	if !onlyLooks {
		ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
		defer cancel()
		if g.WaitReady(ctx) != nil {
			return auth.Grant{}, status.Error(codes.Unavailable, "it has had no recent word from the catalog, and until then a credential can only look at the cluster")
		}
	}
	var err error
	switch name, operator := call.from.name, g.operator(call.from.name); {
	case !call.from.key.Equal(ed25519.PublicKey(operator.GetPublicKey())):
		err = status.Errorf(codes.Unauthenticated, "the credential %q has been revoked", name)
	case operator.HasExpired(int64(entity.TicksOf(time.Now()))):
		err = status.Errorf(codes.Unauthenticated, "the credential %q expired at %v", name, entity.Ticks(operator.Expires))
	default:
		g.NoteUse("", name)
		return auth.OperatorGrant(operator), nil
	}
	former := auth.OperatorGrant(&clusterpb.Principal{Name: call.from.name})
	call.credential = former.Credential()
	g.Trail.Note(call.actor(), audit.Event{Action: audit.Authenticate}, string(errcode.AuthenticationFailed))
	return auth.Grant{}, err
}

func (g *gate) note(call *admitted, req, resp any, err error) {
	if call.event == nil {
		return
	}
	result := clusterpb.ResultOK
	if err != nil {
		result = status.Code(err).String()
	}
	if event := call.event(req, resp); event.Action != "" {
		g.Trail.NoteAlways(call.actor(), event, result)
	}
}

// gatedStream counts its messages, and ends with its operator's credential.
type gatedStream struct {
	grpc.ServerStream
	gate *gate
	call admitted
	ctx  context.Context
}

func (s *gatedStream) Context() context.Context { return s.ctx }

func (s *gatedStream) SendMsg(m any) error {
	if s.call.from.kind == holdsCredential {
		if err := s.gate.authorize(s.ctx, &s.call, nil); err != nil {
			return err
		}
	}
	s.gate.messages.Inc()
	return s.ServerStream.SendMsg(m)
}

func (s *gatedStream) RecvMsg(m any) error {
	err := s.ServerStream.RecvMsg(m)
	if s.gate.messages.Inc(); err == nil {
		s.gate.note(&s.call, m, nil, nil)
	}
	return err
}
