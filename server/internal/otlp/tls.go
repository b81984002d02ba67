package otlp

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
)

// tlsConfig returns nil for an http endpoint. The SDK would read a client's certificate only once, and would
// silently do without it unless its variable and the key's had the same form.
func tlsConfig(endpoint *url.URL) (*tls.Config, error) {
	rootsName, rootsPath := exporterVariable("CERTIFICATE")
	certificateName, certificatePath := exporterVariable("CLIENT_CERTIFICATE")
	keyName, keyPath := exporterVariable("CLIENT_KEY")
	config, given := new(tls.Config), ""
	if rootsPath != "" {
		roots, err := os.ReadFile(rootsPath)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", rootsName, err)
		}
		if config.RootCAs, given = x509.NewCertPool(), rootsName; !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("%s: %s has no PEM certificate", rootsName, rootsPath)
		}
	}
	if certificatePath != "" || keyPath != "" {
		given = certificateName
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(certificatePath, keyPath)
			if err != nil {
				// The error would quote a key that was given in place of its file's name.
				return nil, fmt.Errorf("%s and %s must name readable PEM files, of a certificate and its key", certificateName, keyName)
			}
			return &pair, nil
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return nil, err
		}
	}
	switch {
	case endpoint.Scheme == "https":
		return config, nil
	case given != "":
		name, _ := exporterVariable("ENDPOINT")
		return nil, fmt.Errorf("%s is set, so %s must be an https URL", given, name)
	default:
		return nil, nil
	}
}
