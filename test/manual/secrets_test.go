package manual

import (
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"trestle/test/must"
)

var savesASecret = regexp.MustCompile(`.*(openssl rand|operator create|standby link).* > .*`)

// The shell makes the file, so under the usual umask every user of the machine could read it.
func TestExamplesKeepTheSecretsThatTheySavePrivate(t *testing.T) {
	t.Chdir("../..")
	examples := 0
	for _, file := range slices.Concat(must.Get(filepath.Glob("docs/*.md")), must.Get(filepath.Glob("server/internal/cli/*.go"))) {
		for _, line := range savesASecret.FindAllString(must.ReadFile(t, file), -1) {
			must.Contain(t, line, "(umask 077; ")
			examples++
		}
	}
	if examples == 0 {
		t.Error("no example saves a secret")
	}
}
