package cli

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"trestle/client"
	"trestle/server"
	"trestle/server/internal/human"
)

const (
	connectionVariable    = "TRESTLE_CONNECTION_STRING"
	authoritiesVariable   = "TRESTLE_TLS_CA"
	tokenFileVariable     = "TRESTLE_TOKEN_FILE"
	developmentConnection = "UseDevelopmentStorage=true"
)

// connectionFlag is where a command finds an account.
type connectionFlag struct{ given string }

func (f *connectionFlag) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.given, "connection-string", "", "`STRING` that names the account (default $"+connectionVariable+", or the development server)")
}

func (f *connectionFlag) text() string {
	return cmp.Or(f.given, os.Getenv(connectionVariable), developmentConnection)
}

// authoritiesFlag is whom a command trusts to certify an https endpoint. A command with one endpoint trusts only them.
type authoritiesFlag struct {
	path string
	// keepSystem is for a copy, where one end may be Azure while the other has a private authority.
	keepSystem bool
}

func (f *authoritiesFlag) register(flags *pflag.FlagSet) {
	relation := "in place of"
	if f.keepSystem {
		relation = "besides"
	}
	flags.StringVar(&f.path, "tls-ca", "", "PEM `FILE` with authorities to trust "+relation+" the system's (default $"+authoritiesVariable+")")
}

// config returns nil for the system's authorities.
func (f *authoritiesFlag) config() (*tls.Config, error) {
	path := cmp.Or(f.path, os.Getenv(authoritiesVariable))
	if path == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	roots := x509.NewCertPool()
	if f.keepSystem {
		if roots, err = x509.SystemCertPool(); err != nil {
			return nil, fmt.Errorf("read the system's authorities: %w", err)
		}
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, errors.New("--tls-ca holds no PEM certificate")
	}
	return &tls.Config{RootCAs: roots}, nil
}

// clientFlags are those of a command that uses the SDK.
type clientFlags struct {
	connection  connectionFlag
	authorities authoritiesFlag
	tokenFile   string
}

func (f *clientFlags) register(flags *pflag.FlagSet) {
	f.connection.register(flags)
	f.authorities.register(flags)
	flags.StringVar(&f.tokenFile, "token-file", "", "`FILE` with a bearer token to show in place of any key; it is read again as it changes (default $"+tokenFileVariable+")")
}

// tokens returns nil if the connection string has the credential.
func (f *clientFlags) tokens() client.TokenSource {
	if path := cmp.Or(f.tokenFile, os.Getenv(tokenFileVariable)); path != "" {
		return client.TokenFile(path)
	}
	return nil
}

// connected gives run a client, for as long as it runs.
func (f *clientFlags) connected(run func(*cobra.Command, []string, *client.Client) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		config, err := f.authorities.config()
		if err != nil {
			return err
		}
		tokens := f.tokens()
		if tokens != nil {
			// A command that rides out outages would take a wrong path for one.
			if _, _, err := tokens(cmd.Context()); err != nil {
				return fmt.Errorf("--token-file: %w", withoutPath(err))
			}
		}
		c, err := client.New(f.connection.text(), client.WithTLS(config), client.WithTokenSource(tokens))
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd, args, c)
	}
}

// withoutPath is for a flag that may have been given the secret itself.
func withoutPath(err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause.Err
	}
	return err
}

// confirmOn names the account in a question, since a forgotten variable may have chosen it.
func (f *clientFlags) confirmOn(cmd *cobra.Command, question string, args ...any) error {
	if saidYes(cmd) {
		return nil
	}
	account, err := client.ParseAccount(f.connection.text(), client.WithTokenSource(f.tokens()))
	if err != nil {
		return err
	}
	return confirm(cmd, "%s, in %s?", fmt.Sprintf(question, args...), human.Safe(account.String()))
}

// connectionForm is how a command prints a connection string.
type connectionForm struct{ grpcEndpoints bool }

func (f *connectionForm) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.grpcEndpoints, "grpc-endpoints", false,
		"put GrpcEndpoint in the connection string, for failover in Trestle's Go SDK; some of Azure's SDKs refuse it")
}

// text names the first node, since Azure's SDKs take only one. On request it lists them all for Trestle's.
func (f connectionForm) text(name string, key []byte, nodes []server.NodeInfo) string {
	account := client.Account{Name: name, Key: key, TableEndpoint: nodes[0].RESTURL() + "/" + name}
	if f.grpcEndpoints {
		urls := make([]string, len(nodes))
		for i, node := range nodes {
			urls[i] = node.GRPCURL()
		}
		account.GrpcEndpoint = strings.Join(urls, ",")
	}
	return account.ConnectionString()
}
