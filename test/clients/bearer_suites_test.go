//go:build clients

package clients

import (
	"testing"

	"trestle/test/must"
)

func TestBearerTokensInOtherLanguages(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"JavaScript": {"node", "--test-reporter=tap", "javascript/bearer.js"},
		"Python":     {python, "python/test_bearer.py", "--verbose"},
		"Java":       java("java/BearerTest.java"),
	} {
		t.Run(name, func(t *testing.T) {
			d := startTokenDev(t)
			s := &sandbox{env: append(confinedEnvironment(t),
				"TRESTLE_ENDPOINT="+d.endpoint, "TOKEN_URL="+d.tokenURL, "CERTIFICATE="+d.certFile,
				"NODE_EXTRA_CA_CERTS="+d.certFile, "REQUESTS_CA_BUNDLE="+d.certFile)}
			output, err := s.command(t, command[0], command[1:]...).CombinedOutput()
			t.Logf("%s", output)
			if must.OK(t, err); !someRan.Match(output) {
				t.Error("no test ran")
			}
		})
	}
}
