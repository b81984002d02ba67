package odata

import (
	"encoding/base64"
	"math/rand/v2"
	"testing"

	"trestle/proto/entity"
)

func TestShortcutsWriteWhatTheGeneralCodeWould(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for size := range 500 {
		data := make([]byte, size)
		_, _ = random.Read(data)
		if got, want := string(appendBase64([]byte("x"), data)), "x"+base64.StdEncoding.EncodeToString(data); got != want {
			t.Fatalf("%x became %s, want %s", data, got, want)
		}
		timestamp := entity.Ticks(random.Uint64() % uint64(entity.MaxTicks))
		if got, want := string(Document("x").etag(timestamp)), string(Document("x").Text("odata.etag", timestamp.ETag())); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}
