//go:build clients

package clients

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"trestle/client"
	"trestle/test/harness"
	"trestle/test/must"
)

// "make clients" installs these.
const (
	python        = "../../bin/clients/sdk/bin/python"
	azPython      = "../../bin/clients/az/bin/python"
	javaLibraries = "../../bin/clients/java/*"
)

// java runs a source file. Azure's SDK heeds the proxy variables only if it is told to, and a brief run needs no optimizer.
func java(file string) []string {
	return []string{"java", "-Djava.net.useSystemProxies=true", "-Dfile.encoding=UTF-8", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", javaLibraries, file}
}

// sandbox runs clients against a node of their own.
type sandbox struct {
	harness.Endpoint
	printed
	env []string
}

// confinedEnvironment hides the user's Azure settings from clients. It also sends whatever
// they address beyond loopback to a proxy that forwards nothing, and fails the test.
func confinedEnvironment(t *testing.T) []string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a client tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "AZURE_") })
	for name, value := range map[string]string{"http_proxy": proxy.URL, "https_proxy": proxy.URL, "no_proxy": harness.Host + ",localhost"} {
		env = append(env, name+"="+value, strings.ToUpper(name)+"="+value)
	}
	return append(env, "AZURE_TELEMETRY_DISABLED=true")
}

func newSandbox(t *testing.T) *sandbox {
	t.Helper()
	dev := harness.StartDev(t, "--in-memory", "--ranges", "4")
	s := &sandbox{Endpoint: dev.Endpoint, printed: printedBy(t, dev), env: confinedEnvironment(t)}
	s.env = append(s.env, "TRESTLE_CONNECTION_STRING="+s.withKey, "TRESTLE_SAS_CONNECTION_STRING="+s.withSAS,
		"TRESTLE_ENDPOINT="+s.REST(), "TRESTLE_ACCOUNT="+s.Account, "TRESTLE_ACCOUNT_KEY="+s.Key)
	return s
}

func (s *sandbox) command(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Env = s.env
	return cmd
}

// A runner that finds no test may still succeed.
var someRan = regexp.MustCompile(`(?m)^(# pass |Ran |OK \()[1-9]`)

func TestSuites(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"JavaScript":       {"node", "--test-reporter=tap", "javascript/current.js"},
		"LegacyJavaScript": {"node", "--test-reporter=tap", "javascript/legacy.js"},
		"Python":           {python, "python/test_sdk.py", "--verbose"},
		"PythonAsyncio":    {python, "python/test_asyncio.py", "--verbose"},
		"Java":             java("java/SdkTest.java"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			output, err := newSandbox(t).command(t, command[0], command[1:]...).CombinedOutput()
			t.Logf("%s", output)
			if must.OK(t, err); !someRan.Match(output) {
				t.Error("no test ran")
			}
		})
	}
}

func TestTheFirstProgramInOtherLanguages(t *testing.T) {
	t.Parallel()
	for language, command := range map[string][]string{"js": {"node", "--input-type=module"}, "python": {python, "-"}} {
		t.Run(language, func(t *testing.T) {
			s := newSandbox(t)
			program := firstProgram(t, language, "UseDevelopmentStorage=true", s.withKey)
			expectFirstOutput(t, func() *exec.Cmd {
				cmd := s.command(t, command[0], command[1:]...)
				cmd.Stdin = strings.NewReader(program)
				return cmd
			})
		})
	}
}

func TestTheManualsOrderedQueries(t *testing.T) {
	t.Parallel()
	for language, command := range map[string][]string{"js": {"node", "--input-type=module"}, "python": {python, "-"}} {
		t.Run(language, func(t *testing.T) {
			s := newSandbox(t)
			s.Shell(t).Run("table", "create", "Orders")
			table, want := harness.Client(t, s.Endpoint).Table("Orders"), ""
			must.OK(t, table.CreateIndex(t.Context(), "Status,Placed", nil))
			for n := 50; n > 0; n-- {
				e := client.Entity{PartitionKey: fmt.Sprint(n % 7), RowKey: fmt.Sprint(n)}
				e.Set("Status", []string{"open", "done"}[n%2])
				e.Set("Placed", time.Unix(int64(n), 0))
				if must.Get(table.Insert(t.Context(), e)); n%2 == 0 && n > 10 {
					want += e.RowKey + "\n"
				}
			}
			cmd := s.command(t, command[0], command[1:]...)
			cmd.Stdin = strings.NewReader(docBlock(t, "docs/tables.md", "Queries", language))
			output, err := cmd.CombinedOutput()
			must.Equal(t, string(output), want)
			must.OK(t, err)
		})
	}
}

func TestTheManualsFollowersOfTheFeed(t *testing.T) {
	t.Parallel()
	for language, command := range map[string][]string{"js": {"node", "--input-type=module"}, "python": {python, "-"}} {
		t.Run(language, func(t *testing.T) {
			s := newSandbox(t)
			sh := s.Shell(t)
			sh.Run("table", "create", "Orders")
			sh.Run("entity", "put", "Orders", "acme", "1", "Total:Int32=10")
			must.OK(t, harness.Client(t, s.Endpoint).Table("Orders").SetHistory(t.Context(), time.Hour))
			cmd := s.command(t, command[0], command[1:]...)
			cmd.Env = append(cmd.Env, "TABLE_URL="+s.REST()+"/Orders", "SAS="+sh.Run("sas", "table", "Orders"))
			cmd.Stdin = strings.NewReader(docBlock(t, "docs/history.md", "The change feed", language))
			follower := harness.Start(t, language, cmd)
			follower.WaitForLog("insert 1 10\n")
			sh.Run("entity", "put", "Orders", "acme", "1", "Total:Int32=20", "--merge")
			sh.Run("entity", "delete", "Orders", "acme", "1", "--yes")
			follower.WaitForLog("^insert 1 10\nupdate 1 20\ndelete 1 20\n$")

			// A refusal ends it, with the cause.
			sh.Run("table", "delete", "Orders", "--yes")
			follower.WaitForLog("The table specified does not exist")
			must.Equal(t, follower.Wait(), 1)
		})
	}
}
