package peers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"trestle/proto/clusterpb"
	"trestle/proto/registry"
	"trestle/router/audit"
	"trestle/server/secret"
	"trestle/test/must"
)

// port is a cluster port whose catalog a test controls.
type port struct {
	clusterpb.UnimplementedAdminServiceServer
	clusterpb.UnimplementedBackupServiceServer
	clusterpb.UnimplementedLinkServiceServer
	t       *testing.T
	address string
	catalog registry.Registry
	cutOff  atomic.Bool
	trail   *audit.Trail
	records []*clusterpb.AuditRecord
	// ReadSpan sends a message for each of these.
	chunks chan struct{}
}

func startPort(t *testing.T) *port {
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	p := &port{t: t, address: listener.Addr().String(), chunks: make(chan struct{}, 1)}
	p.trail = audit.NewTrail(func(_ context.Context, records []*clusterpb.AuditRecord) error {
		p.records = append(p.records, records...)
		return nil
	}, slog.New(slog.DiscardHandler), nil)
	server := must.Get(NewServer(ServerConfig{
		Secrets: must.Get(secret.Parse(secret.Generate())), Node: "1", Cluster: func() string { return "east" }, Catalog: &p.catalog,
		NoteUse: func(string, string) {}, Trail: p.trail,
		WaitReady: func(context.Context) error {
			if p.cutOff.Load() {
				return errors.New("no word")
			}
			return nil
		},
	}))
	unlisted := grpc.StreamDesc{StreamName: "Method", ServerStreams: true, Handler: func(any, grpc.ServerStream) error { return nil }}
	server.RegisterService(&grpc.ServiceDesc{ServiceName: "Unlisted", Streams: []grpc.StreamDesc{unlisted}}, nil)
	clusterpb.RegisterAdminServiceServer(server, p)
	clusterpb.RegisterBackupServiceServer(server, p)
	clusterpb.RegisterLinkServiceServer(server, p)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return p
}

func (p *port) Status(context.Context, *clusterpb.StatusRequest) (*clusterpb.StatusResponse, error) {
	return new(clusterpb.StatusResponse), nil
}

func (p *port) Greet(ctx context.Context, _ *clusterpb.GreetRequest) (*clusterpb.GreetResponse, error) {
	actor, _ := audit.ActorOf(ctx)
	return &clusterpb.GreetResponse{Cluster: actor.Credential}, nil
}

func (p *port) ReadSpan(_ *clusterpb.ReadSpanRequest, stream clusterpb.BackupService_ReadSpanServer) (err error) {
	for err == nil {
		select {
		case <-p.chunks:
			err = stream.Send(new(clusterpb.ReadRangeResponse))
		case <-stream.Context().Done():
			return nil
		}
	}
	return err
}

// put replaces the catalog.
func (p *port) put(record *clusterpb.Record) {
	p.catalog.Update(&clusterpb.SyncResponse{Whole: true, Revision: p.catalog.Revision() + 1, Changes: []*clusterpb.Change{{Record: record}}})
}

func (p *port) setOperators(operators ...*clusterpb.Principal) {
	p.put(&clusterpb.Record{Kind: &clusterpb.Record_Operators{Operators: &clusterpb.Operators{Principals: operators}}})
}

// newAdmin replaces any earlier one, under the same name.
func (p *port) newAdmin() (*grpc.ClientConn, *clusterpb.Principal) {
	credential, cluster := secret.NewCredential("root")
	operator := &clusterpb.Principal{Kind: clusterpb.Principal_KIND_KEY, Name: "root", Role: clusterpb.Principal_ROLE_ADMIN, Secret: cluster.Seed, PublicKey: cluster.Other}
	p.setOperators(operator)
	conn := must.Get(Dial(must.Get(secret.ParseCredential(credential.Text()+"\n")), p.address))
	p.t.Cleanup(func() { _ = conn.Close() })
	return conn, operator
}

func (p *port) look(conn *grpc.ClientConn) error {
	return must.ErrorOf(clusterpb.NewAdminServiceClient(conn).Status(p.t.Context(), &clusterpb.StatusRequest{}))
}

func TestACredentialEndsOnOpenConnectionsAndStreams(t *testing.T) {
	for want, end := range map[string]func(*port, *clusterpb.Principal){
		`"root" has been revoked`: func(p *port, _ *clusterpb.Principal) { p.setOperators() },
		"has been revoked":        func(p *port, _ *clusterpb.Principal) { p.newAdmin() },
		"expired at": func(p *port, old *clusterpb.Principal) {
			p.setOperators(&clusterpb.Principal{Kind: old.Kind, Name: old.Name, Role: old.Role, Secret: old.Secret, PublicKey: old.PublicKey, Expires: 1})
		},
	} {
		p := startPort(t)
		conn, operator := p.newAdmin()
		stream := must.Get(clusterpb.NewBackupServiceClient(conn).ReadSpan(InCluster(t.Context(), "east"), &clusterpb.ReadSpanRequest{}))
		p.chunks <- struct{}{}
		must.OK(t, must.ErrorOf(stream.Recv()))
		end(p, operator)
		p.chunks <- struct{}{}
		for _, err := range []error{must.ErrorOf(stream.Recv()), p.look(conn)} {
			must.Equal(t, status.Code(err), codes.Unauthenticated)
			must.Contain(t, err.Error(), want)
		}
	}
}

func TestANodeThatIsCutOffLetsACredentialOnlyLook(t *testing.T) {
	p := startPort(t)
	conn, _ := p.newAdmin()
	admin, ctx := clusterpb.NewAdminServiceClient(conn), t.Context()
	answers := func() []codes.Code {
		return []codes.Code{
			status.Code(p.look(conn)), status.Code(must.ErrorOf(admin.GetAccount(ctx, &clusterpb.GetAccountRequest{}))),
			status.Code(must.ErrorOf(admin.Drain(ctx, &clusterpb.DrainRequest{}))),
		}
	}
	must.Equal(t, answers(), []codes.Code{codes.OK, codes.Unimplemented, codes.Unimplemented})
	p.cutOff.Store(true)
	must.Equal(t, answers(), []codes.Code{codes.OK, codes.Unavailable, codes.Unavailable})
}

func TestAMethodWithoutARowIsRefused(t *testing.T) {
	conn, _ := startPort(t).newAdmin()
	err := conn.Invoke(InCluster(t.Context(), "east"), "/Unlisted/Method", new(clusterpb.StatusRequest), new(clusterpb.StatusResponse))
	must.Equal(t, status.Code(err), codes.PermissionDenied)
	must.Contain(t, err.Error(), "no credential allows")
}

func (p *port) newLink() clusterpb.LinkServiceClient {
	standby, primary := secret.NewEnds()
	p.put((&clusterpb.Link{Id: "a1", PrivateKey: primary.Seed, StandbyKey: primary.Other}).Record())
	conn := must.Get(DialLink("a1", must.Get(standby.TLS()), p.address))
	p.t.Cleanup(func() { _ = conn.Close() })
	return clusterpb.NewLinkServiceClient(conn)
}

func TestALinksCallsAreNobodysRequests(t *testing.T) {
	must.Equal(t, must.Get(startPort(t).newLink().Greet(t.Context(), &clusterpb.GreetRequest{})).Cluster, "cluster")
}

func TestWhatALinkReadsAndChangesIsRecordedEvenInAFlood(t *testing.T) {
	p := startPort(t)
	for i := range 3000 {
		p.trail.Note(&audit.Actor{Credential: fmt.Sprint("subject/", i)}, audit.Event{Action: "flood"}, []string{"ok", "Refused"}[i%2])
	}
	link := p.newLink()
	_, _ = must.Get(link.CopySpan(t.Context(), &clusterpb.CopySpanRequest{})).Recv()
	_, _ = link.Succeed(t.Context(), &clusterpb.SucceedRequest{})
	_, _ = link.Leave(t.Context(), &clusterpb.LeaveRequest{})
	must.OK(t, p.trail.Flush(t.Context()))
	var actions []string
	for _, r := range p.records {
		if r.Credential == "link/a1" {
			actions = append(actions, r.Action)
		}
	}
	must.Equal(t, slices.Sorted(slices.Values(actions)), []string{"leave_primary", "read_for_standby", "succeed_primary"})
}
