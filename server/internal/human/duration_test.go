package human

import "testing"

func TestDuration(t *testing.T) {
	for text, want := range map[string]string{
		"0": "0", "90m": "1h30m", "10m": "10m", "1d": "24h", "168h": "7d", "2d12h": "2d12h", "3d10s": "3d10s", "1.5s": "1.5s",
		"": "", "d": "", "7": "", "-1h": "", "-1d": "", "1d-1h": "", "1.5d": "", "1d1d": "", "99999d": "", "65535d2000000h": "",
	} {
		var d Duration
		if err := d.Set(text); (err != nil) != (want == "") || err == nil && d.String() != want {
			t.Errorf("%q gave %v, %v; want %q", text, d, err, want)
		}
	}
}
