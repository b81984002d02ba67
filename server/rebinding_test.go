package server

import "testing"

func TestTheNamesThatTheUserHasChosenAreNotPublic(t *testing.T) {
	for host, want := range map[string]bool{
		"mine.example.com": false, "a.mine.example.com.": false, "laptop.example.org": false,
		"notmine.example.com": true, "example.com": true, "a.laptop.example.org": true,
	} {
		if isPublicName(host, "mine.example.com", "Laptop.example.org") != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
