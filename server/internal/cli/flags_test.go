package cli

import (
	"fmt"
	"testing"
)

func TestByteSize(t *testing.T) {
	for text, want := range map[string]struct {
		bytes int64
		shown string
	}{"32MiB": {32 << 20, "32MiB"}, "1536KiB": {1536 << 10, "1536KiB"}, "4096": {4096, "4KiB"}, "7B": {7, "7B"}, "2TiB": {2 << 40, "2TiB"}} {
		var size byteSize
		if err := size.Set(text); err != nil || int64(size) != want.bytes || size.String() != want.shown {
			t.Errorf("%s: got %d, shown as %s, and %v", text, size, &size, err)
		}
	}
	for _, text := range []string{"", "0", "-1MiB", "32MB", "1.5GiB", "MiB", "8388608TiB"} {
		if size := new(byteSize); size.Set(text) == nil {
			t.Errorf("%q was taken for %s", text, size)
		}
	}
}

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
