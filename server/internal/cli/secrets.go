package cli

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"trestle/proto/tablepb"
	"trestle/server/secret"
)

// Secrets come from a file or a variable, never from a flag, since every user of a machine can read those.
const (
	clusterSecretVariable = "TRESTLE_CLUSTER_SECRET"
	credentialVariable    = "TRESTLE_CREDENTIAL"
	accountKeyVariable    = "TRESTLE_ACCOUNT_KEY"

	maxSecretFileBytes = 64 << 10
	minAccountKeyBytes = 32
	accountKeyBytes    = 64 // as Azure's have
)

// readSecret returns the content of the file if one is named, and otherwise the variable's.
func readSecret(path, variable string) (string, error) {
	if path == "" {
		return os.Getenv(variable), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxSecretFileBytes+1))
	if err == nil && len(content) > maxSecretFileBytes {
		err = fmt.Errorf("%s has more than %d bytes", path, maxSecretFileBytes)
	}
	return string(content), err
}

// clusterSecretFlag is where a command finds the cluster secret.
type clusterSecretFlag struct{ path string }

func (f *clusterSecretFlag) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.path, "cluster-secret-file", "", "`FILE` with the cluster secret, in place of "+clusterSecretVariable)
}

func (f *clusterSecretFlag) read() (secret.Ring, error) {
	text, err := readSecret(f.path, clusterSecretVariable)
	if err != nil {
		return secret.Ring{}, fmt.Errorf("read the cluster secret: %w", err)
	}
	if text == "" && f.path == "" {
		return secret.Ring{}, fmt.Errorf(`the cluster secret is missing: set %s or --cluster-secret-file ("openssl rand -hex 32" makes one)`, clusterSecretVariable)
	}
	if strings.Contains(text, secret.CredentialPrefix) {
		return secret.Ring{}, fmt.Errorf("the cluster secret is an operator's credential: a command that can use one takes it from %s or --credential-file", credentialVariable)
	}
	return secret.Parse(text)
}

// proofFlags are where a command that calls a running cluster finds an operator's credential, or else the cluster secret.
type proofFlags struct {
	clusterSecret  clusterSecretFlag
	credentialPath string
	usesCredential bool
}

func (f *proofFlags) register(flags *pflag.FlagSet) {
	f.clusterSecret.register(flags)
	flags.StringVar(&f.credentialPath, "credential-file", "", "`FILE` with an operator's credential, in place of "+credentialVariable+" or the cluster secret")
}

// choose sets some flags, which include these, from their variables. A flag prevails over a variable, and a credential over the secret.
func (f *proofFlags) choose(flags *pflag.FlagSet) error {
	namesSecret := f.clusterSecret.path != ""
	if namesSecret && f.credentialPath != "" {
		return errors.New("give --credential-file or --cluster-secret-file, not both")
	}
	err := setFromVariables(flags)
	f.usesCredential = !namesSecret && (f.credentialPath != "" || os.Getenv(credentialVariable) != "")
	return err
}

func (f *proofFlags) isGiven() bool {
	return f.usesCredential || f.clusterSecret.path != "" || os.Getenv(clusterSecretVariable) != ""
}

func (f *proofFlags) read() (secret.Proof, error) {
	if !f.isGiven() {
		return nil, fmt.Errorf("the cluster secret is missing: set %s or --cluster-secret-file, or for an operator's credential %s or --credential-file",
			clusterSecretVariable, credentialVariable)
	}
	if !f.usesCredential {
		return f.clusterSecret.read()
	}
	text, err := readSecret(f.credentialPath, credentialVariable)
	if err != nil {
		return nil, fmt.Errorf("read the credential: %w", err)
	}
	return secret.ParseCredential(text)
}

// readAccountKey returns the key that the user chose, or else a random one.
func readAccountKey(path string) ([]byte, error) {
	text, err := readSecret(path, accountKeyVariable)
	if err != nil {
		return nil, fmt.Errorf("read the account key: %w", err)
	}
	if text == "" && path == "" {
		return newAccountKey(), nil
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	switch {
	case err != nil:
		return nil, errors.New(`the account key must be base64 ("openssl rand -base64 64" makes one)`)
	case len(key) < minAccountKeyBytes:
		return nil, fmt.Errorf("the account key is too short: it has %d bytes once decoded, and needs at least %d", len(key), minAccountKeyBytes)
	case encodeKey(key) == tablepb.DevKey:
		return nil, errors.New("the account key is the development account's, which is published")
	}
	return key, nil
}

// chooseKey is readAccountKey without the variable, which would give every account the same key.
func chooseKey(path string) ([]byte, error) {
	if path == "" {
		return newAccountKey(), nil
	}
	return readAccountKey(path)
}

func newAccountKey() []byte {
	key := make([]byte, accountKeyBytes)
	rand.Read(key)
	return key
}

func encodeKey(key []byte) string { return base64.StdEncoding.EncodeToString(key) }
