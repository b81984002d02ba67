package cli_test

import (
	"errors"
	"strings"
	"testing"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/internal/note"
	"trestle/test/must"
)

func TestASASLastsAsLongAsItsPolicy(t *testing.T) {
	t.Parallel()
	dev := harness.StartDev(t, "--in-memory")
	sh := dev.Shell(t)
	words := func(args ...string) string { return strings.Join(strings.Fields(sh.Run(args...)), " ") }
	note.Write(t, dev.ConnectionString(), nil)
	must.Equal(t, sh.Run("policy", "list", "notes", "--json"), "[]")
	must.Equal(t, words("policy", "set", "notes", "partner", "--permissions", "r", "--start", "2020-01-01T02:00:00+02:00", "--expiry", "2100-01-01"),
		"ID PERMISSIONS START EXPIRY partner r 2020-01-01T00:00:00Z 2100-01-01T00:00:00Z")
	must.Contain(t, sh.Exits(0, "policy", "set", "notes", "open").Stderr, "--permissions of its own", "--expiry of its own")
	must.Equal(t, words("policy", "list", "notes", "--json"),
		`[ { "id": "partner", "permissions": "r", "start": "2020-01-01T00:00:00Z", "expiry": "2100-01-01T00:00:00Z" }, { "id": "open" } ]`)

	partner := sh.Run("sas", "table", "notes", "--policy", "partner", "-o", "connection-string")
	open := sh.Run("sas", "table", "notes", "--policy", "open", "--permissions", "r", "--expiry", "1h", "-o", "connection-string")
	note.Want(t, partner)
	sh.Run("policy", "delete", "notes", "partner")
	if _, err := connect(t, partner).Table("notes").Get(t.Context(), "p", "r"); !errors.Is(err, client.ErrUnauthenticated) {
		t.Errorf("without its policy, the SAS got %v", err)
	}
	note.Want(t, open)

	sh.Refuses(`no access policy "partner"`, "policy", "delete", "notes", "partner")
	sh.Refuses("--expiry is empty", "policy", "set", "notes", "open", "--expiry=")
	sh.Refuses("--start must be", "policy", "set", "notes", "open", "--start", "soon")
}

func TestSettingWhichRequestsAreLogged(t *testing.T) {
	t.Parallel()
	sh := harness.StartDev(t, "--in-memory").Shell(t)
	words := func(args ...string) string { return strings.Join(strings.Fields(sh.Run(args...)), " ") }
	sh.Run("logging", "--read")
	sh.Run("logging", "--write", "--delete")
	sh.Refuses(`either "off"`, "logging", "off", "--read")
	sh.Refuses(`either "off"`, "logging", "on")
	must.Equal(t, words("logging"), "Read off Write on Delete on")
	sh.Run("logging", "off")
	must.Equal(t, words("logging", "--json"), `{ "read": false, "write": false, "delete": false }`)
}
