package server_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/server"
	"trestle/server/internal/auth"
	"trestle/server/secret"
	"trestle/server/servertest"
	"trestle/test/harness"
	"trestle/test/must"
)

const account = "shop"

// secured is a node with TLS and the account "shop", and a way to call each of its interfaces with any credential.
type secured struct {
	t     *testing.T
	at    harness.Endpoint
	admin clusterpb.AdminServiceClient
	http  *http.Client
	conn  *grpc.ClientConn
	log   sharedLog

	secrets secret.Ring
}

// credential has one of its fields set, or none.
type credential struct {
	key   []byte
	sas   url.Values
	token string
}

func keyNamed(name string) []byte {
	key := sha256.Sum256([]byte(name))
	return key[:]
}

func startSecured(t *testing.T, cfg server.Config) *secured {
	t.Parallel()
	s := &secured{t: t, at: harness.Endpoint{Port: harness.Ports(t), Account: account}}
	cert, key := harness.NewCertificate(time.Now().Add(time.Hour))
	cfg.Port, cfg.KeepDeleted, cfg.Logger = s.at.Port, time.Hour, slog.New(slog.NewTextHandler(&s.log, nil))
	cfg.TLS = &tls.Config{Certificates: []tls.Certificate{must.Get(tls.X509KeyPair([]byte(cert), []byte(key)))}}
	cfg = servertest.Local(cfg)
	s.secrets = cfg.Secrets
	node := must.Get(server.Start(cfg))
	t.Cleanup(func() { must.OK(t, node.Shutdown(context.Background())) })
	must.OK(t, node.Init(t.Context(), server.Genesis{Replicas: 1, Ranges: 1, Account: account, Keys: [][]byte{keyNamed("1"), keyNamed("2")}}))
	must.OK(t, node.WaitReady(t.Context()))

	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM([]byte(cert))
	s.http = &http.Client{Transport: &http.Transport{TLSClientConfig: trust, ExpectContinueTimeout: time.Minute}}
	s.conn = must.Get(grpc.NewClient(s.at.Address(server.GRPCPortOffset), grpc.WithTransportCredentials(credentials.NewTLS(trust))))
	cluster := must.Get(server.Dial(cfg.Secrets, s.at.Address(0)))
	s.admin = clusterpb.NewAdminServiceClient(cluster)
	t.Cleanup(func() { s.http.CloseIdleConnections(); _, _ = s.conn.Close(), cluster.Close() })
	return s
}

func (s *secured) change(p *clusterpb.Principal, remove bool) {
	s.t.Helper()
	_, err := s.admin.ChangePrincipal(s.t.Context(), &clusterpb.ChangePrincipalRequest{Change: &clusterpb.SetPrincipal{Account: account, Principal: p, Remove: remove}})
	must.OK(s.t, err)
}

func namedKey(name string, role clusterpb.Principal_Role, tables ...string) *clusterpb.Principal {
	return &clusterpb.Principal{Kind: clusterpb.Principal_KIND_KEY, Name: name, Role: role, Tables: tables, Secret: keyNamed(name)}
}

func signed(key string, r auth.SASRequest) credential {
	r.Expiry = time.Now().Add(time.Hour)
	return credential{sas: must.Get(r.Sign(account, keyNamed(key)))}
}

var (
	tableService = tablepb.File_tablepb_table_proto.Services().ByName("TableService")
	shorthand    = strings.NewReplacer("KEYS", `"partitionKey":"p","rowKey":"r"`, "ENTITY", `"entity":{"partitionKey":"p","rowKey":"r"}`)
)

// grpc returns the answer as JSON, or the error's code.
func (s *secured) grpc(as credential, name, request string) string {
	s.t.Helper()
	method := tableService.Methods().ByName(protoreflect.Name(name))
	in := must.Get(protoregistry.GlobalTypes.FindMessageByName(method.Input().FullName())).New().Interface()
	out := must.Get(protoregistry.GlobalTypes.FindMessageByName(method.Output().FullName())).New().Interface()
	must.OK(s.t, protojson.Unmarshal([]byte(shorthand.Replace(request)), in))
	fullName, date, headers := fmt.Sprintf("/%s/%s", tableService.FullName(), name), time.Now().Format(time.RFC3339), []string{tablepb.AccountHeader, account}
	switch {
	case as.key != nil:
		headers = append(headers, tablepb.DateHeader, date, tablepb.SignatureHeader, tablepb.Sign(as.key, tablepb.StringToSign(account, fullName, tablepb.TableOf(in), date)))
	case as.sas != nil:
		headers = append(headers, tablepb.SASHeader, as.sas.Encode())
	case as.token != "":
		headers = append(headers, "authorization", "Bearer "+as.token)
	}
	if err := s.conn.Invoke(metadata.AppendToOutgoingContext(s.t.Context(), headers...), fullName, in, out); err != nil {
		for _, detail := range status.Convert(err).Details() {
			return detail.(*tablepb.Error).Code
		}
		s.t.Fatal(err)
	}
	return protojson.Format(out)
}

// rest returns the answer's status and body. A batch has one request for the entity p, r, whose method is given as the body.
func (s *secured) rest(as credential, method, target, body string) string {
	s.t.Helper()
	address := must.Get(url.Parse("https://" + s.at.Address(0) + "/" + account + "/" + target))
	date, query := time.Now().UTC().Format(http.TimeFormat), address.Query()
	header := http.Header{"Content-Type": {"application/json"}, "If-Match": {"*"}, "X-Ms-Date": {date}}
	switch {
	case as.key != nil:
		header.Set("Authorization", "SharedKeyLite "+account+":"+tablepb.Sign(as.key, auth.SharedKeyLiteText(date, account, address.EscapedPath(), query)))
	case as.sas != nil:
		address.RawQuery += "&" + as.sas.Encode()
	case as.token != "":
		header.Set("Authorization", "Bearer "+as.token)
	}
	if target == "$batch" {
		part := "Content-Type: application/http\r\n\r\n" + body + " /shop/Target(PartitionKey='p',RowKey='r') HTTP/1.1\r\nIf-Match: *\r\n\r\n"
		if body != http.MethodGet {
			part = "Content-Type: multipart/mixed; boundary=c\r\n\r\n--c\r\n" + part + "\r\n--c--"
		}
		header.Set("Content-Type", "multipart/mixed; boundary=b")
		body = "--b\r\n" + part + "\r\n--b--\r\n"
	}
	return s.send(method, address.String(), header, body)
}

func (s *secured) send(method, address string, header http.Header, body string) string {
	s.t.Helper()
	req := must.Get(http.NewRequestWithContext(s.t.Context(), method, address, strings.NewReader(body)))
	req.Header = header
	return s.do(req)
}

func (s *secured) do(req *http.Request) string {
	s.t.Helper()
	resp, err := s.http.Do(req)
	must.OK(s.t, err)
	defer resp.Body.Close()
	return fmt.Sprintf("%d %s %s", resp.StatusCode, resp.Header.Get("X-Ms-Error-Code"), must.Get(io.ReadAll(resp.Body)))
}

// console signs in as the page does, and then makes a call about the account.
func (s *secured) console(as credential, name, args string) string {
	s.t.Helper()
	header, refusal := s.signIn(as)
	if refusal != "" {
		return refusal
	}
	path, ofCluster := strings.CutPrefix(name, "/")
	if !ofCluster {
		path = "accounts/" + account + "/" + name
	}
	return s.send(http.MethodPost, s.api(path), header, shorthand.Replace(args))
}

func (s *secured) api(path string) string {
	return "https://" + s.at.Address(server.AdminPortOffset) + "/api/" + path
}

// signIn returns the header of the console's calls.
func (s *secured) signIn(as credential) (header http.Header, refusal string) {
	s.t.Helper()
	header = http.Header{"Content-Type": {"application/json"}}
	var session struct{ Token string }
	if as.key != nil {
		answer := s.send(http.MethodPost, s.api("sign-in"), header, fmt.Sprintf(`{"account":%q,"key":%q}`, account, base64.StdEncoding.EncodeToString(as.key)))
		if text, ok := strings.CutPrefix(answer, "200  "); !ok || json.Unmarshal([]byte(text), &session) != nil {
			return nil, answer
		}
	}
	header.Set("Authorization", "Bearer "+cmp.Or(session.Token, as.token))
	return header, ""
}
