package server

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"trestle/proto/clusterpb"
	"trestle/proto/keys"
	"trestle/server/internal/peers"
	"trestle/server/internal/standby"
	"trestle/server/secret"
	"trestle/test/must"
)

// Who may make a call, by the names of clusterPort's connections.
const (
	nodes      = "secret"
	links      = "link"
	admins     = "secret admin"
	auditors   = admins + " auditor"
	keyReaders = admins + " backup-with-keys"
	backers    = keyReaders + " backup"
	lookers    = backers + " auditor monitor"
)

var otherGenesis = &clusterpb.Genesis{Cluster: "another"}

// A row with no request sends an empty one.
var clusterPortCalls = []struct {
	methods, allowed string
	request          proto.Message
}{
	{"RaftService/Exchange RaftService/Snapshot RangeService/Call RangeService/Forward BackupService/Export", nodes, nil},
	{"NodeService/Report NodeService/Activity NodeService/TableSizes NodeService/Workload NodeService/ReadRange", nodes, nil},
	{"NodeService/Init", nodes, &clusterpb.InitRequest{Genesis: otherGenesis}},
	{"NodeService/Bootstrap", nodes, &clusterpb.BootstrapRequest{Genesis: otherGenesis}},
	{"LinkService/Greet LinkService/BeginCopy LinkService/CopySpan LinkService/ReadChanges LinkService/ReadSchema", links, nil},
	{"LinkService/Renew LinkService/Succeed LinkService/Leave", links, nil},

	{"NodeService/Describe AdminService/Status AdminService/ListAccounts AdminService/GetDeletedAccount AdminService/GetSite", lookers, nil},
	{"AdminService/GetAccount", lookers, &clusterpb.GetAccountRequest{Name: "shop", WithoutKeys: true}},
	{"AdminService/GetAccount", keyReaders, &clusterpb.GetAccountRequest{Name: "shop"}},
	{"AdminService/ListPrincipals", auditors, &clusterpb.ListPrincipalsRequest{Account: "shop"}},
	{"AdminService/ListPrincipals AdminService/ReadAudit", auditors, nil},

	{"BackupService/ReadCatalog", keyReaders, &clusterpb.ReadCatalogRequest{WithKeys: true}},
	{"BackupService/ReadCatalog BackupService/Hold BackupService/ReadSpan BackupService/RecordBackup BackupService/PinJournal BackupService/ReadJournal BackupService/ReadTrail", backers, nil},
	{"BackupService/RestoreAccount BackupService/StartRestore BackupService/RestoreRows BackupService/Load BackupService/Advance BackupService/RestoreTrail", admins, nil},

	{"AdminService/CreateAccount AdminService/RotateKey AdminService/LimitRate AdminService/DeleteAccount AdminService/UndeleteAccount", admins, nil},
	{"AdminService/PurgeAccount AdminService/ChangePrincipal AdminService/SetAuditRetention", admins, nil},
	{"AdminService/Drain AdminService/SetReplicas AdminService/Verify AdminService/Upgrade", admins, nil},
	{"AdminService/CreateLink AdminService/RevokeLink AdminService/Follow AdminService/Promote AdminService/Demote", admins, nil},
}

// clusterPort is a node with the account shop, and a connection for each kind of caller.
type clusterPort struct {
	*Node
	ctx     context.Context
	address string
	conns   map[string]*grpc.ClientConn
	// keys is the account's own two, and a named one.
	keys [][]byte
}

func startClusterPort(t *testing.T) *clusterPort {
	secrets := must.Get(secret.Parse(secret.Generate()))
	n := must.Get(Start(Config{Secrets: secrets, Host: "127.0.0.1", ClusterHost: "127.0.0.1", AdminHost: "127.0.0.1", Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { must.OK(t, n.Shutdown(context.Background())) })
	p := &clusterPort{Node: n, address: n.listeners.cluster.Addr().String(), conns: map[string]*grpc.ClientConn{}}
	p.keys = [][]byte{[]byte(secret.Generate()), []byte(secret.Generate()), []byte(secret.Generate())}
	p.conns["secret"] = p.dial(t, secrets)
	genesis := Genesis{Replicas: 1, Ranges: 1, Account: "shop", Keys: p.keys[:2]}.plan([]string{n.dir.Node()}, clusterpb.LatestVersion)
	must.Get(clusterpb.NewNodeServiceClient(p.conns["secret"]).Init(t.Context(), &clusterpb.InitRequest{Genesis: genesis}))
	must.OK(t, n.WaitReady(t.Context()))
	p.ctx = peers.InCluster(t.Context(), n.dir.Cluster())

	admin := p.as("secret")
	add := func(account string, key *clusterpb.Principal) {
		key.Kind = clusterpb.Principal_KIND_KEY
		must.Get(admin.ChangePrincipal(p.ctx, &clusterpb.ChangePrincipalRequest{Change: &clusterpb.SetPrincipal{Account: account, Principal: key}}))
	}
	add("shop", &clusterpb.Principal{Name: "app", Role: clusterpb.Principal_ROLE_READER, Secret: p.keys[2]})
	for _, role := range clusterpb.ClusterRoles() {
		credential, cluster := secret.NewCredential(role.Label())
		add("", &clusterpb.Principal{Name: role.Label(), Role: role, Secret: cluster.Seed, PublicKey: cluster.Other})
		p.conns[role.Label()] = p.dial(t, credential)
	}
	link, held := standby.NewLink(n.dir.Cluster(), nil)
	must.Get(admin.CreateLink(p.ctx, &clusterpb.CreateLinkRequest{Link: link}))
	p.conns["link"] = must.Get(peers.DialLink(link.Id, must.Get(secret.End{Seed: held.PrivateKey, Other: held.PrimaryKey}.TLS()), p.address))
	t.Cleanup(func() { _ = p.conns["link"].Close() })
	return p
}

func (p *clusterPort) dial(t *testing.T, proof secret.Proof) *grpc.ClientConn {
	conn := must.Get(peers.Dial(proof, p.address))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (p *clusterPort) as(caller string) clusterpb.AdminServiceClient {
	return clusterpb.NewAdminServiceClient(p.conns[caller])
}

// call returns the first message of any kind of method, encoded. It sends nothing on a stream of the caller's.
func (p *clusterPort) call(conn *grpc.ClientConn, name string, info grpc.MethodInfo, request proto.Message) ([]byte, error) {
	ctx, cancel := context.WithTimeout(p.ctx, must.Timeout)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/trestle.cluster.v1."+name)
	if err != nil {
		return nil, err
	}
	if request == nil {
		request = new(emptypb.Empty)
	}
	// RecvMsg has the cause of any failure.
	if !info.IsClientStream {
		_ = stream.SendMsg(request)
	}
	_ = stream.CloseSend()
	response := new(emptypb.Empty)
	err = stream.RecvMsg(response)
	return response.ProtoReflect().GetUnknown(), err
}

func TestEachMethodOfTheClusterPortWithEachCaller(t *testing.T) {
	t.Parallel()
	p, served := startClusterPort(t), map[string]grpc.MethodInfo{}
	for service, info := range p.cluster.GetServiceInfo() {
		for _, method := range info.Methods {
			served[strings.TrimPrefix(service, "trestle.cluster.v1.")+"/"+method.Name] = method
		}
	}
	untried, sawKeys := maps.Clone(served), map[string]bool{}
	for _, row := range clusterPortCalls {
		for name := range strings.FieldsSeq(row.methods) {
			delete(untried, name)
			for caller, conn := range p.conns {
				response, err := p.call(conn, name, served[name], row.request)
				want := slices.Contains(strings.Fields(row.allowed), caller)
				if code := status.Code(err); (code != codes.PermissionDenied) != want || code == codes.Unimplemented || code == codes.Unauthenticated {
					t.Errorf("%s with %v as %s: %v; it should be allowed: %v", name, row.request, caller, err, want)
				}
				if slices.ContainsFunc(p.keys, func(key []byte) bool { return bytes.Contains(response, key) }) {
					sawKeys[caller] = true
				}
			}
		}
	}
	must.Equal(t, slices.Sorted(maps.Keys(untried)), nil)
	must.Equal(t, slices.Sorted(maps.Keys(sawKeys)), []string{"admin", "backup-with-keys", "secret"})
}

func TestTheClusterPortTellsNoOperatorAStandbysPin(t *testing.T) {
	t.Parallel()
	p := startClusterPort(t)
	must.Get(clusterpb.NewLinkServiceClient(p.conns["link"]).BeginCopy(p.ctx, &clusterpb.BeginCopyRequest{Caller: &clusterpb.Caller{Cluster: "west"}}))
	link := must.Get(p.as("backup").GetSite(p.ctx, &clusterpb.GetSiteRequest{})).Links[0]
	must.Equal(t, []any{link.Standby, link.Pin}, []any{"west", uint64(0)})
}

func TestTheClusterPortAuditsWhatMatters(t *testing.T) {
	t.Parallel()
	p := startClusterPort(t)
	must.Get(p.as("monitor").Status(p.ctx, &clusterpb.StatusRequest{}))
	must.Get(p.as("admin").GetAccount(p.ctx, &clusterpb.GetAccountRequest{Name: "shop", WithoutKeys: true}))
	must.Get(p.as("admin").LimitRate(p.ctx, &clusterpb.LimitRateRequest{Limit: &clusterpb.SetRateLimit{Account: "shop", RateLimit: 5}}))
	must.Get(p.as("admin").Verify(p.ctx, &clusterpb.VerifyRequest{}))
	must.Get(p.as("secret").GetAccount(p.ctx, &clusterpb.GetAccountRequest{Name: "shop"}))
	_, err := p.as("backup").GetAccount(p.ctx, &clusterpb.GetAccountRequest{Name: "shop"})
	must.Contain(t, fmt.Sprint(err), "needs the role backup-with-keys or admin")

	backups := clusterpb.NewBackupServiceClient(p.conns["backup-with-keys"])
	must.Get(backups.ReadCatalog(p.ctx, &clusterpb.ReadCatalogRequest{WithKeys: true}))
	backups = clusterpb.NewBackupServiceClient(p.conns["backup"])
	must.Get(backups.ReadCatalog(p.ctx, &clusterpb.ReadCatalogRequest{}))
	hold := &clusterpb.HoldPast{Id: 1}
	hold.At = must.Get(backups.Hold(p.ctx, &clusterpb.HoldRequest{Hold: hold})).Latest
	must.Get(backups.Hold(p.ctx, &clusterpb.HoldRequest{Hold: hold}))
	must.Get(must.Get(backups.ReadSpan(p.ctx, &clusterpb.ReadSpanRequest{Keys: keys.AllEntities().Proto(), Hold: hold})).Recv())
	must.Get(backups.RecordBackup(p.ctx, &clusterpb.RecordBackupRequest{Moment: hold.At}))

	unknown, _ := secret.NewCredential("gone")
	forged, _ := secret.NewCredential("admin")
	for proof, want := range map[*secret.Proof]string{
		new(secret.Proof(unknown)): "does not know the credential", new(secret.Proof(forged)): "does not know the credential",
		new(secret.Proof(must.Get(secret.Parse(secret.Generate())))): "another cluster secret",
	} {
		_, err := clusterpb.NewAdminServiceClient(p.dial(t, *proof)).Status(p.ctx, &clusterpb.StatusRequest{})
		must.Contain(t, peers.Explain(err), want)
	}

	want := []string{
		" authenticate  as cluster-secret AuthenticationFailed", " authenticate  as operator/admin AuthenticationFailed", " authenticate  as operator/gone AuthenticationFailed",
		"cluster-secret create_key shop app as reader ok", "cluster-secret create_link", "cluster-secret init_cluster   ok", "cluster-secret read_keys shop  ok",
		"operator/admin set_rate_limit shop 5 ok", "operator/admin verify_cluster   ok", "operator/auditor read_audit   ok",
		"operator/backup finish_backup   ok", "operator/backup read_for_backup   ok", "operator/backup read_keys   AuthorizationPermissionMismatch",
		"operator/backup start_backup   ok", "operator/backup-with-keys read_keys  of every account ok",
	}
	must.Eventually(t, "the audit trail to have it all", func() error {
		var got []string
		for _, r := range must.Get(p.as("auditor").ReadAudit(p.ctx, &clusterpb.ReadAuditRequest{})).Page.Records {
			must.Equal(t, r.Address, "127.0.0.1")
			switch r.Action {
			case "create_operator":
			case "create_link":
				got = append(got, r.Credential+" "+r.Action)
			default:
				got = append(got, strings.Join([]string{r.Credential, r.Action, r.Account, r.Detail, r.Result}, " "))
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("it has:\n%s", strings.Join(got, "\n"))
		}
		return nil
	})
}
