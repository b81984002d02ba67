package cli_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"trestle/client"
	"trestle/server/secret"
	"trestle/test/driver"
	"trestle/test/harness"
	"trestle/test/must"
)

func TestTheClusterSecretIsReplacedWithoutAFailedRequest(t *testing.T) {
	t.Parallel()
	c, book, before := startFilled(t, harness.Options{})
	old, next := c.Secret, secret.Generate()
	for _, c.Secret = range []string{old + "," + next, next + "," + old, next} {
		for i, n := range c.Nodes {
			writer := book.StartWriter(driver.REST(t, c.Nodes[(i+1)%len(c.Nodes)].Endpoint))
			wantCleanStop(t, n.Process)
			n.Start()
			n.WaitReady()
			writer.Await(2)
			must.OK(t, writer.Stop())
		}
	}
	book.Verify(driver.GRPC(t, c.Nodes[0].Endpoint))
	operatorOf(t, c).exits(0, "verify")
	before.exits(1, "status")
}

// newCertificate returns one for loopback, which it adds to roots.
func newCertificate(t *testing.T, serial int64, roots *x509.CertPool) (certPEM, keyPEM string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.OK(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(harness.Host)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must.OK(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must.OK(t, err)
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	roots.AppendCertsFromPEM(cert)
	return string(cert), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

func TestTheCertificateIsReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	dir, trust := t.TempDir(), &tls.Config{RootCAs: x509.NewCertPool()}
	cert, key := newCertificate(t, 1, trust.RootCAs)
	nextCert, nextKey := newCertificate(t, 2, trust.RootCAs)
	node, port, connection := startAlone(t, "--tls-cert", writeFile(t, dir, "crt", cert), "--tls-key", writeFile(t, dir, "key", key))
	serves := func(serial int64) error {
		for _, port := range []int{port, port + 1} {
			config := trust.Clone()
			config.NextProtos = []string{"h2"}
			conn, err := tls.Dial("tcp", harness.Address(port), config)
			must.OK(t, err)
			got := conn.ConnectionState().PeerCertificates[0].SerialNumber
			if must.OK(t, conn.Close()); got.Int64() != serial {
				return fmt.Errorf("port %d serves certificate %v", port, got)
			}
		}
		return nil
	}
	kept, err := client.New(connection, client.WithTLS(trust), client.WithRetryTime(0))
	must.OK(t, err)
	defer kept.Close()
	must.OK(t, kept.CreateTable(t.Context(), "before"))

	writeFile(t, dir, "crt", nextCert)
	node.WaitForLog("cannot load the TLS certificate")
	must.OK(t, serves(1))
	must.OK(t, os.Rename(writeFile(t, dir, "new", nextKey), filepath.Join(dir, "key")))
	node.Eventually("the new certificate", func() error { return serves(2) })
	must.OK(t, kept.CreateTable(t.Context(), "after"))
}
