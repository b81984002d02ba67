package secret

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"trestle/test/must"
)

var (
	oldSecret = strings.Repeat("a", MinLength)
	newSecret = strings.Repeat("b", MinLength)
)

func TestParseAcceptsEitherSeparator(t *testing.T) {
	want := append(must.Get(Parse(oldSecret)).GossipKeys(), must.Get(Parse(newSecret)).GossipKeys()...)
	for _, text := range []string{oldSecret + "," + newSecret, oldSecret + "\r\n\r\n " + newSecret + "\n"} {
		if diff := cmp.Diff(want, must.Get(Parse(text)).GossipKeys()); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for text, want := range map[string]string{
		" \n,":                           "empty",
		oldSecret[1:]:                    "item 1 has 31 characters",
		strings.Repeat("é", MinLength/2): "item 1 has 16 characters",
		oldSecret + ",aaaa":              "item 2 has 4 characters",
		strings.Repeat(oldSecret+",", MaxItems+1): "more than 8",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "aaaa") {
			t.Errorf("Parse(%q) = %v, want %q and no secret", text, err, want)
		}
	}
}

// The expected values come from another implementation of HKDF.
func TestDerivedKeysNeverChange(t *testing.T) {
	it := must.Get(Parse(oldSecret)).list()[0]
	const want = "0e5d3ecf4bca5d6913a63d27afda5ad6b8edc701a2d7982aa12373dc5ecc7d69 c72a7afc38a96197ff2712e161930da84f759c8f960c0041a4a1e65aacf19314"
	if got := fmt.Sprintf("%x %x", it.gossipKey, it.authoritySeed); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGeneratedSecretsDiffer(t *testing.T) {
	if keys := must.Get(Parse(Generate() + "," + Generate())).GossipKeys(); bytes.Equal(keys[0], keys[1]) {
		t.Error("two generated secrets gave one key")
	}
}

func TestRingIsNeverPrinted(t *testing.T) {
	ring := must.Get(Parse(oldSecret))
	var out bytes.Buffer
	for _, value := range []any{ring, &ring, struct{ Shown, hidden Ring }{ring, ring}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d"} {
			fmt.Fprintf(&out, verb+"\n", value)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	}
	key := ring.GossipKeys()[0][:6]
	for _, leak := range []string{oldSecret, string(key), fmt.Sprintf("%x", key), strings.Trim(fmt.Sprintf("%d", key), "[]")} {
		if strings.Contains(out.String(), leak) {
			t.Errorf("the output holds %q:\n%s", leak, &out)
		}
	}
}

func handshake(t *testing.T, server, client *tls.Config) error {
	t.Helper()
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	served := make(chan error)
	go func() {
		conn := tls.Server(must.Get(listener.Accept()), server)
		defer conn.Close()
		served <- conn.Handshake()
	}()
	conn := tls.Client(must.Get(net.Dial("tcp", listener.Addr().String())), client)
	defer conn.Close()
	return errors.Join(conn.Handshake(), <-served)
}

// The certificates expired in the year 2000, so each success also shows that no clock is consulted.
func TestHandshake(t *testing.T) {
	oldFirst, newFirst := oldSecret+","+newSecret, newSecret+","+oldSecret
	for _, c := range []struct{ name, server, client, node, wantErr string }{
		{"same secret", oldSecret, oldSecret, "n1", ""},
		{"any node", oldSecret, oldSecret, "", ""},
		{"server adds a secret", oldFirst, oldSecret, "n1", ""},
		{"client adds a secret", oldSecret, oldFirst, "n1", ""},
		{"server swaps them", newFirst, oldFirst, "n1", ""},
		{"client swaps them", oldFirst, newFirst, "n1", ""},
		{"server drops the old one", newSecret, newFirst, "n1", ""},
		{"client drops the old one", newFirst, newSecret, "n1", ""},
		{"wrong node", oldSecret, oldSecret, "n2", "node n1 answered in place of node n2"},
		{"different secret", oldSecret, newSecret, "n1", "different cluster secret"},
		{"different secret, any node", oldSecret, newSecret, "", "different cluster secret"},
		{"client signs with a dropped secret", newSecret, oldFirst, "n1", "unknown authority"},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := handshake(t, must.Get(must.Get(Parse(c.server)).ServerTLS("n1")), must.Get(must.Get(Parse(c.client)).ClientTLS(c.node)))
			if (err == nil) != (c.wantErr == "") || !strings.Contains(fmt.Sprint(err), c.wantErr) {
				t.Errorf("got %v, want %q", err, c.wantErr)
			}
		})
	}
}

func TestServerRefusesWeakerClients(t *testing.T) {
	ring := must.Get(Parse(oldSecret))
	for name, weaken := range map[string]func(*tls.Config){
		"no certificate": func(c *tls.Config) { c.Certificates = nil },
		"TLS 1.2":        func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 },
	} {
		client := must.Get(ring.ClientTLS(""))
		weaken(client)
		if handshake(t, must.Get(ring.ServerTLS("n1")), client) == nil {
			t.Errorf("a client with %s was accepted", name)
		}
	}
}

func TestZeroRingMakesNoCertificate(t *testing.T) {
	if _, err := (Ring{}).ServerTLS("n1"); !errors.Is(err, errEmpty) {
		t.Errorf("got %v, want %v", err, errEmpty)
	}
}
