package client_test

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"trestle/client"
)

type selfStored struct{}

func (selfStored) MarshalProperty() (any, error) { return "stored", nil }
func (*selfStored) UnmarshalProperty(any) error  { return nil }

func TestAnEmbeddedMarshalerDropsNoField(t *testing.T) {
	type Audit struct {
		time.Time
		By string
	}
	type host struct {
		netip.Addr
		Port int
	}
	type noted struct {
		selfStored
		Note string
	}
	at := time.Date(2026, 5, 17, 0, 0, 0, 0, time.UTC)
	e, err := client.Marshal(struct {
		keys
		Audit
	}{Audit: Audit{at, "ann"}})
	if err != nil || len(e.Properties) != 2 || e.Get("Time") != at || e.Get("By") != "ann" {
		t.Errorf("got %v and %v", e.Properties, err)
	}

	type holder struct {
		keys
		V any
	}
	for _, value := range []any{host{}, &host{}, struct{ host }{}, noted{}} {
		if e, err := client.Marshal(holder{V: value}); !errors.Is(err, client.ErrMapping) {
			t.Errorf("%T: got %v and %v", value, e.Properties, err)
		}
	}
	if e, err := client.Marshal(struct {
		keys
		H host
	}{}); !errors.Is(err, client.ErrMapping) {
		t.Errorf("got %v and %v", e.Properties, err)
	}
	if e, err := client.Marshal(holder{V: struct{ netip.Addr }{netip.IPv6Loopback()}}); err != nil || e.Get("V") != "::1" {
		t.Errorf("a mere wrapper gives %v and %v", e.Properties, err)
	}
}
