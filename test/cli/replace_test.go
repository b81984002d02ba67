package cli_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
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
			n.StopCleanly()
			n.StartAndWait()
			writer.Await(2)
			must.OK(t, writer.Stop())
		}
	}
	book.Verify(driver.GRPC(t, c.Nodes[0].Endpoint))
	c.Shell().Run("cluster", "verify")
	before.Exits(1, "cluster", "status")
}

func TestTheCertificateIsReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	dir, trust := t.TempDir(), &tls.Config{RootCAs: x509.NewCertPool()}
	expires := time.Now().Add(time.Hour).Truncate(time.Second)
	nextExpires := expires.Add(time.Hour)
	cert, key := harness.NewCertificate(expires)
	nextCert, nextKey := harness.NewCertificate(nextExpires)
	trust.RootCAs.AppendCertsFromPEM([]byte(cert + nextCert))
	node, port, connection := startAlone(t, "--tls-cert", must.WriteFile(t, filepath.Join(dir, "crt"), cert), "--tls-key", must.WriteFile(t, filepath.Join(dir, "key"), key))
	serves := func(expires time.Time) error {
		for _, port := range []int{port, port + 1} {
			config := trust.Clone()
			config.NextProtos = []string{"h2"}
			conn, err := tls.Dial("tcp", harness.Address(port), config)
			must.OK(t, err)
			got := conn.ConnectionState().PeerCertificates[0].NotAfter
			if must.OK(t, conn.Close()); !got.Equal(expires) {
				return fmt.Errorf("port %d serves the certificate that expires at %v", port, got)
			}
		}
		return nil
	}
	kept := harness.Connect(t, connection, client.WithTLS(trust), client.WithRetryTime(0))
	must.OK(t, kept.CreateTable(t.Context(), "before"))

	must.WriteFile(t, filepath.Join(dir, "crt"), nextCert)
	node.WaitForLog("cannot load the TLS certificate")
	must.OK(t, serves(expires))
	must.OK(t, os.Rename(must.WriteFile(t, filepath.Join(dir, "new"), nextKey), filepath.Join(dir, "key")))
	node.Eventually("the new certificate", func() error { return serves(nextExpires) })
	must.OK(t, kept.CreateTable(t.Context(), "after"))
}
