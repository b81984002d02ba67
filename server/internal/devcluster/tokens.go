package devcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"trestle/proto/clusterpb"
	"trestle/proto/tablepb"
	"trestle/proto/wait"
	"trestle/server"
	"trestle/server/devissuer"
	"trestle/server/internal/certificate"
	"trestle/server/internal/human"
)

// IssuerPortOffset is the first that no node uses.
const IssuerPortOffset = server.AdminPortOffset + 1

// tokenKit is the issuer of a development cluster, and the files that its clients need.
type tokenKit struct {
	*devissuer.Issuer
	certFile, keyFile, tokenFile string
}

// startIssuer keeps the files beside the cluster's record. The certificate outlasts the run, so a user need trust it only once.
func (c *cluster) startIssuer(ctx context.Context) (stop func(), err error) {
	record, err := recordPath(c.Port)
	if err != nil {
		return nil, fmt.Errorf("--oidc needs a place for its files: %w", err)
	}
	dir := strings.TrimSuffix(record, filepath.Ext(record))
	k := &tokenKit{certFile: filepath.Join(dir, "certificate.pem"), keyFile: filepath.Join(dir, "key.pem"), tokenFile: filepath.Join(dir, "token")}
	// Whoever holds the port owns the files.
	var stopIssuer func()
	if k.Issuer, stopIssuer, err = devissuer.Serve(net.JoinHostPort(loopback, strconv.Itoa(c.Port+IssuerPortOffset))); err != nil {
		return nil, fmt.Errorf("%w for the issuer: %w", server.ErrCannotListen, err)
	}
	host, _, _ := net.SplitHostPort(c.addresses()[0]) // It has just been joined.
	hosts := []string{host, "localhost", loopback, "::1"}
	for _, account := range c.AllAccounts() {
		hosts = append(hosts, account.Name+"."+c.Domain) // Many clients refuse a wildcard such as *.localhost.
	}
	if err = k.writeToken(); err == nil {
		err = certificate.SelfSign(k.certFile, k.keyFile, hosts...)
	}
	if err != nil {
		stopIssuer()
		return nil, err
	}
	c.tokens = k
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		// A machine that wakes from sleep soon has a good token again.
		for wait.Pause(ctx, devissuer.Lifetime/60) {
			if err := k.writeToken(); err != nil {
				c.notify("The token file can't be renewed: %v", err)
			}
		}
	}()
	return func() {
		cancel()
		_ = os.Remove(k.tokenFile) // Its key ends with this run, so it is of no use to anyone.
		stopIssuer()
	}, nil
}

func (k *tokenKit) writeToken() error { return writePrivate(k.tokenFile, []byte(k.Token(nil))) }

// offerTokens gives the token's subject its role, and tells the user how to use it.
func (c *cluster) offerTokens(ctx context.Context) error {
	conn, err := server.Dial(c.secrets, c.record.Nodes[0])
	if err != nil {
		return err
	}
	_, err = clusterpb.NewAdminServiceClient(conn).ChangePrincipal(ctx, &clusterpb.ChangePrincipalRequest{Change: &clusterpb.SetPrincipal{
		Account:   tablepb.DevAccount,
		Principal: &clusterpb.Principal{Kind: clusterpb.Principal_KIND_SUBJECT, Name: devissuer.Subject, Role: clusterpb.Principal_ROLE_OWNER},
	}})
	if err := errors.Join(err, conn.Close()); err != nil {
		return fmt.Errorf("give the subject %q its role: %w", devissuer.Subject, err)
	}
	c.notify(`The subject %q owns the account, and its token file is kept fresh. To use it:
  export TRESTLE_CONNECTION_STRING=%s
  export TRESTLE_TLS_CA=%s
  export TRESTLE_TOKEN_FILE=%s
Other programs must trust that certificate too: NODE_EXTRA_CA_CERTS, REQUESTS_CA_BUNDLE and SSL_CERT_FILE can name it.
For anyone else's token: curl %s`,
		devissuer.Subject, human.ShellQuote("TableEndpoint="+c.endpoint(1)), human.ShellQuote(c.tokens.certFile), human.ShellQuote(c.tokens.tokenFile),
		human.ShellQuote(c.tokens.TokenURL()+"?subject=ann&group=staff&lifetime=10m"))
	return nil
}
