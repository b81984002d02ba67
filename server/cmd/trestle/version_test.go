package main

import (
	"runtime/debug"
	"testing"
)

func TestDescribeSource(t *testing.T) {
	const hash = "0123456789abcdef0123456789abcdef01234567"
	recorded := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: hash}, {Key: "vcs.modified", Value: modified}}
	}
	for _, c := range []struct{ got, want string }{
		{describeSource("", "", nil), "commit unknown"},
		{describeSource(hash, "", nil), "commit 0123456789ab"},
		{describeSource(hash, "true", nil), "commit 0123456789ab, modified"},
		{describeSource("", "", recorded("false")), "commit 0123456789ab"},
		{describeSource("", "", recorded("true")), "commit 0123456789ab, modified"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
