package tablepb

import (
	"encoding/base64"
	"testing"

	"trestle/test/must"
)

// Clients in other languages rely on this form. The expected value, which docs/grpc.md repeats, comes from OpenSSL.
func TestSignatureIsStable(t *testing.T) {
	key := must.Get(base64.StdEncoding.DecodeString(DevKey))
	table := TableOf(&QueryRequest{Table: "Cities"})
	got := Sign(key, StringToSign(DevAccount, TableService_Query_FullMethodName, table, "2026-01-02T03:04:05Z"))
	if want := "+6lXGGeIKvKUc9KXyjNoKLRiIoGn04BVJ0AnSTHs5cs="; got != want {
		t.Errorf("signature = %s, want %s", got, want)
	}
}
