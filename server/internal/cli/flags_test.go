package cli

import (
	"fmt"
	"testing"
)

func TestParseNetworks(t *testing.T) {
	networks, err := parseNetworks([]string{"10.1.2.3/8", " 192.0.2.1", "::1", ""})
	if got, want := fmt.Sprint(networks), "[10.0.0.0/8 192.0.2.1/32 ::1/128]"; err != nil || got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func TestIsLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.1": true, "127.0.0.2": true, "::1": true, "localhost": true,
		"": false, "0.0.0.0": false, "::": false, "192.0.2.1": false,
	} {
		if got, err := isLoopback(host); err != nil || got != want {
			t.Errorf("%q: got %v and %v", host, got, err)
		}
	}
}
